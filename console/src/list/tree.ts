import { measure, type Resource } from "../ui/usage";
import type { Entry } from "./feed";

// Filters and orders the sessions, and sets each fork under its parent.

export const GROUPS = {
  All: () => true,
  Running: (entry: Entry) => entry.state !== "stopped",
  Busy: (entry: Entry) => entry.state === "busy",
  Stopped: (entry: Entry) => entry.state === "stopped",
};

export type Group = keyof typeof GROUPS;
export type Order = "Session" | "Last active" | Resource;

export interface View {
  words: string;
  group: Group;
  order: Order;
  collapsed: ReadonlySet<string>;
}

export interface Row {
  entry: Entry;
  depth: number;
  forks: number;
  isCollapsed: boolean;
}

interface Branch {
  entry: Entry;
  forks: Branch[];
  rank: number;
}

const RUNNING_FIRST = 1e14;

/** Higher comes first. The default depends on nothing that changes by the second, so rows stay
 * under the pointer. */
function rankOf(entry: Entry, order: Order): number {
  if (order === "Last active") return Date.parse(entry.last_activity_at);
  if (order !== "Session") return measure(entry, order)[0] ?? -1;
  return entry.state === "stopped"
    ? Date.parse(entry.last_activity_at)
    : Date.parse(entry.created_at) + RUNNING_FIRST;
}

function matches(entry: Entry, words: string[]): boolean {
  const { id, name, owner, state, kernel, profile, workspace } = entry;
  const text = [id, name, owner, state, kernel, profile, workspace].join("\n").toLowerCase();

  return words.every((word) => text.includes(word));
}

/** A family ranks as its highest member. A fork whose parent is not shown stands by itself. */
function grow(entries: Entry[], order: Order): Branch[] {
  const branches = new Map<string | null, Branch>(
    entries.map((entry) => [entry.id, { entry, forks: [], rank: rankOf(entry, order) }]),
  );
  const roots: Branch[] = [];

  for (const branch of branches.values()) {
    (branches.get(branch.entry.forked_from)?.forks ?? roots).push(branch);
  }

  // Parents come before their forks in this list, so going backwards carries ranks to the top.
  const downwards = [...roots];
  for (const branch of downwards) downwards.push(...branch.forks);
  for (const branch of downwards.reverse()) {
    const parent = branches.get(branch.entry.forked_from);
    if (parent) parent.rank = Math.max(parent.rank, branch.rank);
  }
  return roots;
}

export function arrange(entries: Entry[], view: View): Row[] {
  const words = view.words.toLowerCase().split(/\s+/).filter(Boolean);
  const shown = entries.filter(
    (entry) => GROUPS[view.group](entry) && (words.length === 0 || matches(entry, words)),
  );
  const stack: [Branch, number][] = [];
  const rows: Row[] = [];

  function stackUp(branches: Branch[], depth: number): void {
    for (const branch of branches.sort((one, other) => one.rank - other.rank)) {
      stack.push([branch, depth]);
    }
  }

  stackUp(grow(shown, view.order), 0);
  for (let top = stack.pop(); top; top = stack.pop()) {
    const [{ entry, forks }, depth] = top;
    const isCollapsed = view.collapsed.has(entry.id);

    rows.push({ entry, depth, forks: forks.length, isCollapsed });
    if (!isCollapsed) stackUp(forks, depth + 1);
  }
  return rows;
}
