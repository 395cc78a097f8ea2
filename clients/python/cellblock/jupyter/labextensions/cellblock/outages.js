// Gives running cells what was lost with a kernel's connection: output, a reply, or the request.
import { ask } from "./record.js";
import { replayAll } from "./replay.js";

const headerOf = (cell) => cell.outputArea?.future?.msg.header;

export class Outages {
  #owner;
  #running = new Set(); // the ids of this page's requests that have yet to end
  #doubtful = new Set(); // of those, the ones whose connection was lost

  // `owner` has `cells`, `isDisposed`, `onDisconnect()` and, if it wants, `onRun(cell)`.
  constructor(sessionContext, owner) {
    this.#owner = owner;
    sessionContext.kernelChanged.connect((_, { newValue }) => this.#watch(newValue));
    this.#watch(sessionContext.session?.kernel);
  }

  #watch(kernel) {
    kernel?.anyMessage.connect((_, { msg, direction }) => {
      if (direction === "send" && msg.header.msg_type === "execute_request") this.#note(msg.header);
    });
    kernel?.connectionStatusChanged.connect((_, status) => {
      if (this.#owner.isDisposed) return;
      if (status === "connected") {
        this.#recover(kernel);
      } else {
        for (const id of this.#running) this.#doubtful.add(id);
        this.#owner.onDisconnect();
      }
    });
  }

  async #note({ msg_id }) {
    await null; // the cell is given its future once the request has been sent
    const cell = this.#owner.cells.find((each) => headerOf(each)?.msg_id === msg_id);
    if (!cell) return;

    this.#running.add(msg_id);
    cell.outputArea.future.done.catch(() => {}).then(() => this.#running.delete(msg_id));
    this.#owner.onRun?.(cell);
  }

  async #recover(kernel) {
    const cells = this.#owner.cells.filter((cell) => this.#doubtful.has(headerOf(cell)?.msg_id));
    const requests = cells.map(headerOf);
    this.#doubtful.clear();
    if (cells.length === 0) return;

    const answer = await ask(kernel, "cellblock_find_request", { requests }, () => true);
    if (!answer || kernel.status === "restarting") return;
    const pairs = cells.map((cell, index) => [cell, answer.keys[index]]);
    const isSame = ([cell], index) => !cell.isDisposed && headerOf(cell) === requests[index];
    replayAll(kernel, pairs.filter(isSame));
  }
}
