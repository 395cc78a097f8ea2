import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { getAll } from "../api/client";
import { useLoaded } from "../api/polling";
import type { Cell, Execution, Session } from "../api/types";
import { useStore } from "../lib/store";
import { Empty, Problem } from "../ui/layout";
import { ExecutionCell, NotebookCell } from "./cell";
import { RunBox } from "./run_box";
import { Timeline } from "./timeline";

const POLL_MS = 500;
const MOST_NOTEBOOK_CELLS = 200;
const NEAR_END_PX = 40;

/** The cells that this session has not run: a parent's, or those of an imported notebook. */
function Inherited({ session, executions }: { session: Session; executions: Execution[] }) {
  const { data } = useLoaded(async () => {
    const path = `sessions/${session.id}`;
    const listed = await getAll<Cell>(`${path}/cells`, "cells", {}, MOST_NOTEBOOK_CELLS);
    const own = await getAll<{ id: string }>(`${path}/timeline`, "executions", {}, 1000);
    const ids = new Set<string | null>(own.items.map(({ id }) => id));

    return { ...listed, items: listed.items.filter((cell) => !ids.has(cell.execution_id)) };
  });

  if (!data) return null;
  if (data.items.length === 0) {
    return executions.length > 0 ? null : (
      <Empty title="Nothing has run yet">
        <p>Cells appear here as they run, whichever client sends them.</p>
      </Empty>
    );
  }
  return (
    <>
      {data.items.map((cell) => (
        <NotebookCell key={cell.id} cell={cell} kernel={session.kernel ?? ""} />
      ))}
      <p class="divider">
        {session.forked_from
          ? "The cells above came with the fork"
          : "The cells above did not run here"}
        {data.isCut && ", and the notebook has more"}
      </p>
    </>
  );
}

/** Keeps the end of the cells in view as they grow, unless the user has scrolled up. */
function useFollowing(timeline: Timeline) {
  const scroller = useRef<HTMLDivElement>(null);

  useLayoutEffect(() => {
    const box = scroller.current as HTMLElement;
    let lastTop = 0;
    const observer = new ResizeObserver(() => {
      if (!timeline.keepsEarliest) box.scrollTop = box.scrollHeight;
    });

    box.addEventListener("scroll", () => {
      const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_END_PX;

      if (isAtEnd || box.scrollTop < lastTop) timeline.keepsEarliest = !isAtEnd;
      lastTop = box.scrollTop;
    });
    observer.observe(box);
    observer.observe(box.firstElementChild as Element);
    return () => observer.disconnect();
  }, [timeline]);
  return scroller;
}

export function CellsTab({ session }: { session: Session }) {
  const [timeline] = useState(() => new Timeline(session.id));
  const { error, reload } = useLoaded(() => timeline.refresh(), POLL_MS);
  const shown = useStore(timeline.shown);
  const scroller = useFollowing(timeline);

  useEffect(() => {
    const onVisibility = () => document.hidden && timeline.closeStreams();

    document.addEventListener("visibilitychange", onVisibility);
    return () => {
      document.removeEventListener("visibilitychange", onVisibility);
      timeline.close();
    };
  }, [timeline]);

  function showEarlier(): void {
    timeline.keepsEarliest = true;
    timeline.lengthen();
    reload();
  }

  function showSent(): void {
    timeline.keepsEarliest = false;
    reload();
  }

  return (
    <>
      <div class="tab" ref={scroller}>
        <div class="cells">
          {shown?.hasEarlier && (
            <p class="divider">
              {shown.canShowEarlier ? (
                <button type="button" class="small" onClick={showEarlier}>
                  Show earlier cells
                </button>
              ) : (
                "Download the notebook for the earlier cells"
              )}
            </p>
          )}
          {shown && !shown.hasEarlier && (
            <Inherited session={session} executions={shown.executions} />
          )}
          {shown?.executions.map((execution) => (
            <ExecutionCell key={execution.id} sessionId={session.id} execution={execution} />
          ))}
          {error && <Problem error={error} />}
        </div>
      </div>
      <RunBox session={session} onSent={showSent} />
    </>
  );
}
