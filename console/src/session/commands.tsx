import { useState } from "preact/hooks";
import { get, getAll, post } from "../api/client";
import { useLoaded } from "../api/polling";
import type { Command, Session } from "../api/types";
import { duration } from "../lib/format";
import { TerminalText } from "../outputs/terminal_text";
import { Action } from "../ui/action";
import { Ago, Await, Empty, Status } from "../ui/layout";
import { sentence } from "../ui/notices";

const POLL_MS = 1000;

function lineOf({ argv }: Command): string {
  return argv.length === 3 && argv[1] === "-c" ? (argv[2] as string) : argv.join(" ");
}

function Outcome({ command: { status, exit_code: code } }: { command: Command }) {
  if (status === "exited") return <Status tone={code === 0 ? "good" : "bad"}>exit {code}</Status>;
  return <Status tone={status === "running" ? "active" : "warning"}>{status}</Status>;
}

function Details({ path, isRunning }: { path: string; isRunning: boolean }) {
  const loaded = useLoaded(() => get<Command>(path), isRunning ? POLL_MS : 0);

  return (
    <div class="outputs">
      <Await loaded={loaded}>
        {({ stdout, stderr, error }) => (
          <>
            {stdout && <TerminalText text={stdout} />}
            {stderr && <TerminalText text={stderr} kind="stderr" />}
            {!stdout && !stderr && <p class="muted">It has printed nothing.</p>}
            {error && <p class="verdict">{sentence(error)}</p>}
          </>
        )}
      </Await>
      {isRunning && (
        <Action class="small danger" run={() => post(`${path}/signal`, { signal: "SIGKILL" })}>
          Kill
        </Action>
      )}
    </div>
  );
}

function CommandRow({ path, command }: { path: string; command: Command }) {
  const [isOpen, setOpen] = useState(false);
  const isRunning = command.status === "running";

  return (
    <details class="command" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <code>{lineOf(command).slice(0, 2000)}</code>
        <span class="muted">
          <Ago time={command.created_at} />
          {!isRunning && ` · ${duration(command.duration_ms)}`}
        </span>
        <Outcome command={command} />
      </summary>
      {isOpen && <Details path={`${path}/${command.id}`} isRunning={isRunning} />}
    </details>
  );
}

export function CommandsTab({ session }: { session: Session }) {
  const path = `sessions/${session.id}/commands`;
  const loaded = useLoaded(async () => {
    const { items } = await getAll<Command>(path, "commands");

    return items.filter(({ terminal }) => !terminal).reverse();
  }, POLL_MS);

  return (
    <div class="tab">
      <Await loaded={loaded}>
        {(commands) =>
          commands.length === 0 ? (
            <Empty title="No commands have run">
              <p>Programs that a client runs beside the kernel appear here, the latest first.</p>
            </Empty>
          ) : (
            <div class="card">
              {commands.map((command) => (
                <CommandRow key={command.id} path={path} command={command} />
              ))}
            </div>
          )
        }
      </Await>
    </div>
  );
}
