import { get } from "../api/client";
import type { Execution, TimelineEntry } from "../api/types";
import { Store } from "../lib/store";
import { followExecution } from "./events";

const PAGE = 40;
const LONGEST = 999;

// A browser has six connections to a host, for all its tabs. Other running cells are polled.
const MOST_STREAMS = 1;
const READ_AT_ONCE = 4;

export interface Shown {
  executions: Execution[];
  hasEarlier: boolean;
  canShowEarlier: boolean;
}

export const isUnfinished = ({ status }: { status: string }) =>
  status === "queued" || status === "running";

const versionOf = (entry: TimelineEntry) => `${entry.status} ${entry.last_event}`;

/** A session's latest executions, whichever client ran them. Each refresh compares the gateway's
 * brief list with what is held, so it also mends whatever an outage or a hidden tab has missed. */
export class Timeline {
  readonly shown = new Store<Shown | null>(null);

  /** While the user reads earlier cells, new ones should not push those out. */
  keepsEarliest = false;

  readonly #path: string;
  readonly #executions = new Map<string, Execution>();
  readonly #versions = new Map<string, string>();
  readonly #streams = new Map<string, () => void>();
  #entries: TimelineEntry[] = [];
  #length = PAGE;
  #hasEarlier = false;
  #isClosed = false;

  constructor(sessionId: string) {
    this.#path = `sessions/${sessionId}`;
  }

  lengthen(): void {
    this.#length = Math.min(this.#length + PAGE, LONGEST);
  }

  async refresh(): Promise<void> {
    const before = this.#entries;

    await this.#readEntries();
    const stale = this.#findStale(before).reverse();
    while (stale.length > 0 && !this.#isClosed) {
      await Promise.all(stale.splice(0, READ_AT_ONCE).map((entry) => this.#read(entry)));
    }
    for (const entry of this.#entries) {
      if (entry.status === "running") this.#stream(entry.id);
    }
    this.#publish();
  }

  closeStreams(): void {
    for (const stop of this.#streams.values()) stop();
    this.#streams.clear();
  }

  close(): void {
    this.#isClosed = true;
    this.closeStreams();
  }

  async #readEntries(): Promise<void> {
    const { executions: newestFirst } = await get<{ executions: TimelineEntry[] }>(
      `${this.#path}/timeline`,
      { limit: Math.min(this.#length + PAGE, LONGEST + 1) },
    );
    const earliest = newestFirst.findIndex(({ id }) => id === this.#entries[0]?.id);

    // A long queue should not hide the cell that it waits for.
    const queued = newestFirst.filter(({ status }) => status === "queued").length;
    const wanted = Math.max(this.#length, this.keepsEarliest ? earliest + 1 : 0, queued + 2);

    this.#length = Math.min(wanted, LONGEST);
    this.#hasEarlier = newestFirst.length > this.#length;
    this.#entries = newestFirst.slice(0, this.#length).reverse();

    const ids = new Set(this.#entries.map(({ id }) => id));
    for (const id of this.#executions.keys()) {
      if (ids.has(id)) continue;
      this.#executions.delete(id);
      this.#versions.delete(id);
    }
  }

  /** A cell that updates a display changes the earlier ones that show it. */
  #findStale(before: TimelineEntry[]): TimelineEntry[] {
    const seen = new Map(before.map((entry) => [entry.id, versionOf(entry)]));
    const updater = this.#entries.findLastIndex(
      (entry) => entry.named_displays && seen.get(entry.id) !== versionOf(entry),
    );

    for (const entry of this.#entries.slice(0, Math.max(updater, 0))) {
      if (entry.named_displays) this.#versions.delete(entry.id);
    }
    return this.#entries.filter(
      (entry) => this.#versions.get(entry.id) !== versionOf(entry) && !this.#streams.has(entry.id),
    );
  }

  async #read(entry: TimelineEntry): Promise<void> {
    this.#executions.set(entry.id, await get(`${this.#path}/executions/${entry.id}`));
    this.#versions.set(entry.id, versionOf(entry));
  }

  #stream(id: string): void {
    const held = this.#executions.get(id);
    const isFull = this.#streams.size >= MOST_STREAMS;

    if (!held || !isUnfinished(held) || isFull || this.#isClosed || document.hidden) return;

    const take = (execution: Execution) => {
      this.#executions.set(id, execution);
      this.#publish();
    };
    const stop = followExecution(`${this.#path}/executions/${id}`, {
      onOutputs: (outputs) => take({ ...held, outputs }),
      onEnd: (execution) => {
        this.#streams.delete(id);
        if (execution) take(execution);
      },
    });
    this.#streams.set(id, stop);
  }

  #publish(): void {
    const executions = this.#entries.flatMap(({ id }) => this.#executions.get(id) ?? []);

    this.shown.set({
      executions,
      hasEarlier: this.#hasEarlier,
      canShowEarlier: this.#length < LONGEST,
    });
  }
}
