import type { ComponentType } from "preact";
import { get, isMissing } from "../api/client";
import { useLoaded } from "../api/polling";
import type { Session } from "../api/types";
import { CellsTab } from "../cells/tab";
import { cpuRate } from "../lib/cpu";
import { bytes, shortId } from "../lib/format";
import { sessionHref, useTitle } from "../lib/route";
import { Ago, Await, Empty, Problem } from "../ui/layout";
import { sentence } from "../ui/notices";
import { Meter, RESOURCES, State } from "../ui/usage";
import { Actions } from "./actions";
import { ChangesTab } from "./changes";
import { CheckpointsTab } from "./checkpoints";
import { CommandsTab } from "./commands";
import { describeLosses, nameOf } from "./describe";
import { FilesTab } from "./files";
import { NetworkTab } from "./network";
import { PreviewsTab } from "./previews";
import { TerminalTab } from "./terminal";

const POLL_MS = 1000;

type Watched = Session & { cpu: number | null };

const TABS = new Map<string, ComponentType<{ session: Session; rest: string[] }>>([
  ["cells", CellsTab],
  ["terminal", TerminalTab],
  ["commands", CommandsTab],
  ["files", FilesTab],
  ["changes", ChangesTab],
  ["checkpoints", CheckpointsTab],
  ["network", NetworkTab],
  ["previews", PreviewsTab],
]);

function Facts({ session }: { session: Watched }) {
  const { forked_from: parent } = session;

  return (
    <dl class="session-facts">
      {Object.entries({
        Owner: session.owner,
        Profile: session.profile,
        Kernel: session.kernels.map(({ name }) => name).join(", ") || session.kernel,
        Workspace: session.workspace,
        "Fork of": parent && (
          <a class="id" href={sessionHref(parent)}>
            {shortId(parent)}
          </a>
        ),
        Started: <Ago time={session.created_at} />,
      }).map(
        ([term, value]) =>
          value && (
            <div key={term}>
              <dt>{term}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
      {RESOURCES.map((name) => (
        <div key={name} class="use">
          <dt>{name}</dt>
          <dd>
            <Meter use={session} resource={name} />
          </dd>
        </div>
      ))}
    </dl>
  );
}

function conditionOf({ state, stop_reason, saved, kernels }: Session): string | null {
  const death = kernels[0]?.last_death?.message;

  if (state === "dead" && death) return sentence(death);
  if (state !== "stopped" || !stop_reason) return null;
  return saved
    ? `Stopped: ${stop_reason}. Its variables are saved (${bytes(saved.bytes)}).${describeLosses(saved.not_carried)}`
    : `Stopped: ${stop_reason}. Its files and notebook are kept.`;
}

interface Props {
  id: string;
  tab: string;
  rest: string[];
}

export function SessionPage({ id, tab, rest }: Props) {
  const loaded = useLoaded(async (): Promise<Watched> => {
    const found = await get<Session>(`sessions/${id}`);

    return { ...found, cpu: found.usage && cpuRate(id, found.usage.cpu_s) };
  }, POLL_MS);
  const { data: session, error } = loaded;
  const Tab = TABS.get(tab) ?? CellsTab;

  useTitle(session ? nameOf(session) : "Session");
  if (isMissing(error)) {
    return (
      <Empty title="There is no such session">
        <p>It has been deleted, or it is another token's.</p>
        <a href="#/">Go to the sessions</a>
      </Empty>
    );
  }
  if (!session) return <Await loaded={loaded}>{() => null}</Await>;

  const condition = conditionOf(session);
  return (
    <div class="session-page">
      <header>
        <div class="row heading">
          <h1 title={nameOf(session)}>{nameOf(session)}</h1>
          <State state={session.state} />
          <span class="id muted full-id">{session.id}</span>
          <Actions session={session} onChange={loaded.reload} />
        </div>
        <Facts session={session} />
        {condition && <p class="condition">{condition}</p>}
        {error && <Problem error={error} />}
        <nav class="tabs" aria-label="Session">
          {[...TABS].map(([name, each]) => (
            <a
              key={name}
              href={sessionHref(id, name)}
              aria-current={each === Tab ? "page" : undefined}
            >
              {name.charAt(0).toUpperCase() + name.slice(1)}
            </a>
          ))}
        </nav>
      </header>
      <Tab session={session} rest={rest} />
    </div>
  );
}
