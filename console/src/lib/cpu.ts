// The gateway gives CPU time. A rate is its growth over the last few seconds.

const WINDOW_MS = 3000;
const SHORTEST_MS = 800;
const FORGET_MS = 30_000;

export class CpuRates {
  readonly #samples = new Map<string, { at: number; seconds: number }[]>();

  /** The cores in use, or null until a session has been seen twice. */
  add(id: string, seconds: number): number | null {
    const at = performance.now();
    const samples = (this.#samples.get(id) ?? []).filter(
      (each) => each.seconds <= seconds && at - each.at < FORGET_MS,
    );

    while (samples[1] && at - samples[1].at >= WINDOW_MS) samples.shift();
    const first = samples[0];
    this.#samples.set(id, [...samples, { at, seconds }]);
    if (!first || at - first.at < SHORTEST_MS) return null;
    return ((seconds - first.seconds) * 1000) / (at - first.at);
  }

  keepOnly(ids: ReadonlySet<string>): void {
    for (const id of this.#samples.keys()) if (!ids.has(id)) this.#samples.delete(id);
  }
}
