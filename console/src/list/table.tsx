// biome-ignore-all lint/a11y/noNoninteractiveElementToInteractiveRole: ARIA builds a treegrid on a table
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { counted, shortId } from "../lib/format";
import { go, sessionHref } from "../lib/route";
import { Icon } from "../ui/icon";
import { Ago } from "../ui/layout";
import { Meter, RESOURCES, State } from "../ui/usage";
import type { Order, Row } from "./tree";

// Only the rows in view are drawn, so each has the same height. list.css has it too.
const ROW_PX = 40;
const SPARE_ROWS = 8;
const DEEPEST_INDENT = 8;

interface Props {
  rows: Row[];
  order: Order;
  setOrder(order: Order): void;
  toggle(id: string): void;
}

function Name({ row, toggle }: { row: Row; toggle(id: string): void }) {
  const { id, name } = row.entry;

  return (
    <div class="name" style={{ paddingLeft: `${Math.min(row.depth, DEEPEST_INDENT) * 18}px` }}>
      {row.forks > 0 ? (
        <button
          type="button"
          class="plain"
          tabIndex={-1}
          aria-label={`${row.isCollapsed ? "Show" : "Hide"} its forks`}
          onClick={() => toggle(id)}
        >
          <Icon name="chevron" />
        </button>
      ) : (
        <span class="twig">{row.depth > 0 && <Icon name="fork" />}</span>
      )}
      <a href={sessionHref(id)} tabIndex={-1} title={name ?? id} class={name ? undefined : "id"}>
        {name || shortId(id)}
      </a>
      {name && <span class="id muted">{shortId(id)}</span>}
      {row.forks > 0 && <span class="chip">{counted(row.forks, "fork")}</span>}
    </div>
  );
}

function Heading(props: Props & { name: Order; class: string }) {
  return (
    <th class={props.class} aria-sort={props.order === props.name ? "descending" : undefined}>
      <button type="button" onClick={() => props.setOrder(props.name)}>
        {props.name}
      </button>
    </th>
  );
}

/** Where a key moves the cursor to, or undefined if it is not one that does. */
function moveBy(key: string, rows: Row[], at: number, page: number): number | undefined {
  const parent = () => rows.findIndex((row) => row.entry.id === rows[at]?.entry.forked_from);
  const moves: Record<string, () => number> = {
    ArrowDown: () => at + 1,
    ArrowUp: () => at - 1,
    PageDown: () => at + page,
    PageUp: () => at - page,
    Home: () => 0,
    End: () => rows.length - 1,
    ArrowLeft: () => (parent() < 0 ? at : parent()),
  };

  return moves[key]?.();
}

export function SessionTable(props: Props) {
  const { rows, toggle } = props;
  const scroller = useRef<HTMLDivElement>(null);
  const [sight, setSight] = useState({ top: 0, count: 30 });
  const [cursorId, setCursorId] = useState<string | null>(null);
  const cursor = Math.max(
    rows.findIndex((row) => row.entry.id === cursorId),
    0,
  );
  const first = Math.max(Math.min(sight.top, rows.length - sight.count) - SPARE_ROWS, 0);
  const drawn = rows.slice(first, first + sight.count + 2 * SPARE_ROWS);

  useLayoutEffect(() => {
    const box = scroller.current as HTMLElement;
    const look = () =>
      setSight({
        top: Math.floor(box.scrollTop / ROW_PX),
        count: Math.ceil(box.clientHeight / ROW_PX),
      });
    const observer = new ResizeObserver(look);

    observer.observe(box);
    box.addEventListener("scroll", look);
    return () => observer.disconnect();
  }, []);

  function moveTo(wanted: number): void {
    const index = Math.max(Math.min(wanted, rows.length - 1), 0);
    const box = scroller.current as HTMLElement;
    const lowest = (index + 2) * ROW_PX - box.clientHeight;

    setCursorId(rows[index]?.entry.id ?? null);
    box.scrollTop = Math.min(Math.max(box.scrollTop, lowest), index * ROW_PX);
  }

  function onKeyDown(event: KeyboardEvent): void {
    const row = rows[cursor];
    const folds = row?.isCollapsed ? "ArrowRight" : "ArrowLeft";
    const target = moveBy(event.key, rows, cursor, sight.count - 2);

    if (!row || event.target !== event.currentTarget || event.altKey || event.metaKey) return;
    if (event.key === "Enter") go(sessionHref(row.entry.id));
    else if (event.key === folds && row.forks > 0) toggle(row.entry.id);
    else if (target !== undefined) moveTo(target);
    else return;
    event.preventDefault();
  }

  return (
    <div class="sessions" ref={scroller} tabIndex={-1}>
      <table
        role="treegrid"
        aria-label="Sessions"
        aria-rowcount={rows.length + 1}
        aria-activedescendant={rows[cursor]?.entry.id}
        tabIndex={0}
        onKeyDown={onKeyDown}
      >
        <thead>
          <tr>
            <Heading {...props} name="Session" class="session" />
            <th class="state">State</th>
            <th class="owner">Owner</th>
            <th class="kernel">Kernel</th>
            {RESOURCES.map((name) => (
              <Heading key={name} {...props} name={name} class={`use ${name.toLowerCase()}`} />
            ))}
            <Heading {...props} name="Last active" class="when" />
          </tr>
        </thead>
        <tbody
          style={{
            paddingTop: `${first * ROW_PX}px`,
            height: `${rows.length * ROW_PX}px`,
          }}
        >
          {drawn.map((row, offset) => (
            <tr
              key={row.entry.id}
              id={row.entry.id}
              aria-rowindex={first + offset + 2}
              aria-level={row.depth + 1}
              aria-expanded={row.forks > 0 ? !row.isCollapsed : undefined}
              aria-selected={first + offset === cursor}
              onClick={(event) =>
                (event.target as Element).closest("a, button") || go(sessionHref(row.entry.id))
              }
            >
              <td class="session">
                <Name row={row} toggle={toggle} />
              </td>
              <td class="state">
                <State state={row.entry.state} />
              </td>
              <td class="owner">{row.entry.owner}</td>
              <td class="kernel muted">{row.entry.kernel}</td>
              {RESOURCES.map((name) => (
                <td key={name} class={`use ${name.toLowerCase()}`}>
                  <Meter use={row.entry} resource={name} />
                </td>
              ))}
              <td class="when muted">
                <Ago time={row.entry.last_activity_at} />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
