import { ApiError, keyedAddress, post, remove } from "../api/client";
import type { Session } from "../api/types";
import { shortId } from "../lib/format";
import { go, sessionHref } from "../lib/route";
import { Action } from "../ui/action";
import { confirm } from "../ui/confirm";
import { Icon } from "../ui/icon";
import { sentence, tell } from "../ui/notices";
import { describeLosses, nameOf } from "./describe";

async function forkOf(session: Session): Promise<Session | null> {
  const path = `sessions/${session.id}/fork`;
  const metadata = { name: `Fork of ${nameOf(session)}` };

  try {
    return await post<Session>(path, { metadata });
  } catch (error) {
    if (!(error instanceof ApiError) || ![400, 409, 501].includes(error.status)) throw error;

    const isAgreed = await confirm({
      title: "Fork without its variables?",
      text: `${sentence(error)} A fork can still have its files and notebook.`,
      verb: "Fork",
    });
    return isAgreed ? post<Session>(path, { metadata, variables: false }) : null;
  }
}

async function fork(session: Session): Promise<void> {
  const made = await forkOf(session);

  if (!made) return;
  tell(`This is the fork.${describeLosses(made.not_carried)}`);
  go(sessionHref(made.id));
}

async function deleteSession(session: Session): Promise<void> {
  const isAgreed = await confirm({
    title: `Delete ${nameOf(session)}?`,
    text: session.workspace
      ? `Its variables and notebook go for good. The workspace "${session.workspace}" stays.`
      : "Its variables, files and notebook go for good.",
    verb: "Delete",
  });

  if (!isAgreed) return;
  await remove(`sessions/${session.id}`);
  tell(`Deleted ${nameOf(session)}.`);
  go("#/");
}

export function Actions({ session, onChange }: { session: Session; onChange(): void }) {
  const path = `sessions/${session.id}`;

  async function act(verb: string): Promise<void> {
    const losses = describeLosses(
      (await post<Session | undefined>(`${path}/${verb}`).finally(onChange))?.not_carried,
    );

    if (losses) tell(losses.trim());
  }

  return (
    <div class="row actions">
      <Action run={() => act("interrupt")} disabled={session.state !== "busy"}>
        Interrupt
      </Action>
      {session.state === "paused" && <Action run={() => act("resume")}>Resume</Action>}
      <Action run={() => act(session.state === "stopped" ? "resume" : "stop")}>
        {session.state === "stopped" ? "Wake" : "Stop"}
      </Action>
      <Action run={() => fork(session)}>Fork</Action>
      <a
        class="button"
        href={keyedAddress(`${path}/notebook`)}
        download={`${shortId(session.id)}.ipynb`}
        aria-label="Download the notebook"
      >
        <Icon name="download" />
        Notebook
      </a>
      <Action class="danger" run={() => deleteSession(session)}>
        Delete
      </Action>
    </div>
  );
}
