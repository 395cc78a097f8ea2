import { useMemo, useRef, useState } from "preact/hooks";
import { post } from "../api/client";
import { useLoaded } from "../api/polling";
import type { Session } from "../api/types";
import { Recipes } from "../connect_page";
import { cores, count, megabytes } from "../lib/format";
import { go, sessionHref, useTitle } from "../lib/route";
import { Store, useStore } from "../lib/store";
import { Action } from "../ui/action";
import { Await, Empty } from "../ui/layout";
import { useShortcut } from "../ui/shortcut";
import { type Entry, Feed, type Overview } from "./feed";
import { SessionTable } from "./table";
import { arrange, GROUPS, type Group, type View } from "./tree";

const POLL_MS = 1000;

// It outlasts a visit to a session.
const chosenView = new Store<View>({
  words: "",
  group: "All",
  order: "Session",
  collapsed: new Set(),
});
const change = (part: Partial<View>) => chosenView.set({ ...chosenView.value, ...part });

function toggle(id: string): void {
  const collapsed = new Set(chosenView.value.collapsed);

  if (!collapsed.delete(id)) collapsed.add(id);
  change({ collapsed });
}

function NewSession() {
  return (
    <Action class="primary" run={async () => go(sessionHref((await post<Session>("sessions")).id))}>
      New session
    </Action>
  );
}

function Totals({ entries }: { entries: Entry[] }) {
  const sum = (of: (entry: Entry) => number | null | undefined) =>
    entries.reduce((total, entry) => total + (of(entry) ?? 0), 0);

  return (
    <span class="muted totals">
      {cores(sum((entry) => entry.cpu))} cores and{" "}
      {megabytes(sum((entry) => entry.usage?.memory_mb))} of memory in use
    </span>
  );
}

function Sessions({ entries, silentNodes }: Overview) {
  const view = useStore(chosenView);
  const filter = useRef<HTMLInputElement>(null);
  const rows = useMemo(() => arrange(entries, view), [entries, view]);

  useShortcut("/", () => filter.current?.select());
  return (
    <div class="page filled">
      <div class="row heading">
        <h1>Sessions</h1>
        <Totals entries={entries} />
        <NewSession />
      </div>
      <div class="row">
        <fieldset class="segments" aria-label="Which sessions">
          {(Object.keys(GROUPS) as Group[]).map((group) => (
            <button
              key={group}
              type="button"
              aria-pressed={group === view.group}
              onClick={() => change({ group })}
            >
              {group} <span class="muted">{count(entries.filter(GROUPS[group]).length)}</span>
            </button>
          ))}
        </fieldset>
        <input
          ref={filter}
          class="filter"
          type="search"
          aria-label="Filter"
          placeholder="Filter by name, owner or id ( / )"
          value={view.words}
          onInput={(event) => change({ words: event.currentTarget.value })}
          onKeyDown={(event) => {
            if (event.key !== "ArrowDown" && event.key !== "Enter") return;
            event.preventDefault();
            document.querySelector<HTMLElement>("[role=treegrid]")?.focus();
          }}
        />
      </div>
      {silentNodes.length > 0 && (
        <p class="problem">The sessions of {silentNodes.join(", ")} are missing: no answer.</p>
      )}
      {rows.length > 0 ? (
        <SessionTable
          rows={rows}
          order={view.order}
          setOrder={(order) => change({ order })}
          toggle={toggle}
        />
      ) : (
        <Empty title="No session matches" />
      )}
    </div>
  );
}

function Welcome() {
  return (
    <div class="page">
      <div class="row heading">
        <h1>No sessions yet</h1>
        <span class="muted totals">
          Connect a client, and its sessions appear here as they start.
        </span>
        <NewSession />
      </div>
      <Recipes />
    </div>
  );
}

export function ListPage() {
  const [feed] = useState(() => new Feed());
  const loaded = useLoaded(() => feed.read(), POLL_MS);

  useTitle("Sessions");
  return (
    <Await loaded={loaded}>
      {(overview) =>
        overview.entries.length + overview.silentNodes.length > 0 ? (
          <Sessions {...overview} />
        ) : (
          <Welcome />
        )
      }
    </Await>
  );
}
