import { get, getAll } from "../api/client";
import type { Summary } from "../api/types";
import { cpuRate } from "../lib/cpu";

// A stopped session's name can change without the stamp.
const STOPPED_FRESH_MS = 60_000;

export interface Entry extends Summary {
  cpu: number | null;
}

export interface Overview {
  entries: Entry[];
  silentNodes: string[];
}

const list = (state: string) => getAll<Summary>("overview", "sessions", { state });

/** Reads the running sessions each time, and the stopped ones only when they have changed. */
export class Feed {
  #stopped: Entry[] = [];
  #stamp = "";
  #stoppedAt = 0;

  async read(): Promise<Overview> {
    const { items, silentNodes } = await list("running");
    const ids = new Set(items.map((each) => each.id));
    const running = items.map((each) => ({
      ...each,
      cpu: each.usage && cpuRate(each.id, each.usage.cpu_s),
    }));

    await this.#refreshStopped();
    return { entries: running.concat(this.#stopped.filter(({ id }) => !ids.has(id))), silentNodes };
  }

  async #refreshStopped(): Promise<void> {
    const stamp = JSON.stringify(await get("overview/stopped"));

    if (stamp === this.#stamp && performance.now() - this.#stoppedAt < STOPPED_FRESH_MS) return;
    this.#stopped = (await list("stopped")).items.map((each) => ({ ...each, cpu: null }));
    this.#stamp = stamp;
    this.#stoppedAt = performance.now();
  }
}
