import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { getAll, postOnce, remove } from "../api/client";
import { useLoaded } from "../api/polling";
import type { Command, Session } from "../api/types";
import { shortId } from "../lib/format";
import { go, sessionHref } from "../lib/route";
import { Action } from "../ui/action";
import { Empty, Problem, Status } from "../ui/layout";
import { joinTerminal, type LinkState } from "./terminal_link";

const POLL_MS = 2000;
const TONES = { connecting: "warning", open: "good", ended: "quiet" } as const;

function Screen({ path, onState }: { path: string; onState(state: LinkState): void }) {
  const element = useRef<HTMLDivElement>(null);

  useLayoutEffect(() => {
    onState("connecting");
    return joinTerminal(element.current as HTMLElement, path, {
      onState,
      onLeave: () => document.querySelector<HTMLElement>(".tabs [aria-current]")?.focus(),
    });
  }, [path, onState]);
  return (
    <div class="screen">
      <div ref={element} />
    </div>
  );
}

/** A terminal opens only when it is asked for, since that wakes the session. */
export function TerminalTab({ session, rest: [chosen] }: { session: Session; rest: string[] }) {
  const path = `sessions/${session.id}/commands`;
  const [state, setState] = useState<LinkState>("connecting");
  const { data, error, reload } = useLoaded(() => getAll<Command>(path, "commands"), POLL_MS);
  const terminals = (data?.items ?? []).filter(
    ({ id, terminal, status }) => terminal && (status === "running" || id === chosen),
  );

  async function open(): Promise<void> {
    const { id } = await postOnce<Command>(path, { terminal: {} });

    go(sessionHref(session.id, "terminal", id));
    reload();
  }

  async function close(): Promise<void> {
    await remove(`${path}/${chosen}`);
    go(sessionHref(session.id, "terminal"));
    reload();
  }

  return (
    <div class="tab filled">
      <div class="row">
        <Action class={chosen ? undefined : "primary"} run={open}>
          New terminal
        </Action>
        {terminals.map(({ id, argv }) => (
          <a
            key={id}
            class="button"
            href={sessionHref(session.id, "terminal", id)}
            aria-current={id === chosen ? "page" : undefined}
          >
            {argv[0]?.split("/").pop()?.slice(0, 20)} <span class="id muted">{shortId(id)}</span>
          </a>
        ))}
        {chosen && (
          <div class="row end grow">
            <span class="muted">Shift+Esc leaves the terminal</span>
            <Status tone={TONES[state]}>{state}</Status>
            <Action run={close}>Close</Action>
          </div>
        )}
      </div>
      {error && <Problem error={error} />}
      {chosen ? (
        <Screen key={chosen} path={`${path}/${chosen}`} onState={setState} />
      ) : (
        <Empty
          title={terminals.length > 0 ? "Join a terminal, or open one" : "No terminal is open"}
        >
          <p>A terminal is a shell in the session's jail. It runs on when you leave this page.</p>
        </Empty>
      )}
    </div>
  );
}
