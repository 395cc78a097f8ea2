// Carries over a reload the ids of the cells whose end the page had not seen.

const isUnfinished = (cell) => cell.model.executionState === "running";

export class Unfinished {
  #key;
  #listening = new AbortController();

  // `owner` has `path`, `cells` and `idOf(cell)`.
  constructor(owner) {
    this.#key = () => `cellblock-unfinished:${owner.path}`;
    const keep = () => {
      const ids = owner.cells.filter(isUnfinished).map((cell) => owner.idOf(cell));
      sessionStorage.setItem(this.#key(), JSON.stringify([...this.read(), ...ids]));
    };
    window.addEventListener("pagehide", keep, { signal: this.#listening.signal });
  }

  read() {
    return new Set(JSON.parse(sessionStorage.getItem(this.#key())));
  }

  clear() {
    sessionStorage.removeItem(this.#key());
  }

  dispose() {
    this.#listening.abort();
    this.clear();
  }
}
