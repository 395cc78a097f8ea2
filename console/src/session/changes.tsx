import { useState } from "preact/hooks";
import { get, identity, keyedAddress, post, request } from "../api/client";
import { useLoaded } from "../api/polling";
import type { Mount, Session } from "../api/types";
import { count, counted, shortId } from "../lib/format";
import { Action } from "../ui/action";
import { confirm } from "../ui/confirm";
import { Icon } from "../ui/icon";
import { Await, Empty, Status } from "../ui/layout";
import { tell } from "../ui/notices";
import { Diff } from "./diff";
import { useLatestWork } from "./latest_work";

const OPEN_AT_FIRST = 8;
const MOST_LISTED = 1000;
const TONES = { added: "good", modified: "warning", deleted: "bad" } as const;

interface Change {
  path: string;
  kind: keyof typeof TONES;
}

interface Props {
  session: Session;
  change: Change;
  /** Changes when the list is read again. */
  version: unknown;
}

function Patch({ session, change, version }: Props) {
  const query = { format: "diff", path: change.path };
  const loaded = useLoaded(
    async () => (await request("GET", `sessions/${session.id}/changes`, { query })).text(),
    0,
    version,
  );

  return <Await loaded={loaded}>{(patch) => <Diff patch={patch} />}</Await>;
}

function ChangedFile(props: Props & { startsOpen: boolean }) {
  const [isOpen, setOpen] = useState(props.startsOpen);

  return (
    <details
      class="card change"
      open={isOpen}
      onToggle={(event) => setOpen(event.currentTarget.open)}
    >
      <summary>
        <code>{props.change.path}</code>
        <Status tone={TONES[props.change.kind]}>{props.change.kind}</Status>
      </summary>
      {isOpen && <Patch {...props} />}
    </details>
  );
}

function MountChanges({ session, mount }: { session: Session; mount: Mount }) {
  const path = `sessions/${session.id}/changes`;
  const loaded = useLoaded(
    async () => (await get<{ changes: Change[] }>(path, { path: mount.path })).changes,
    0,
    useLatestWork(session),
  );
  const { data: listed = [], reload } = loaded;
  const mayApply = identity.value?.admin && !identity.value.anonymous;

  async function apply(): Promise<void> {
    const isAgreed = await confirm({
      title: `Apply ${counted(listed.length, "change")}?`,
      text: `The listed files of ${mount.path} are written to the host, as they are now.`,
      verb: "Apply",
    });

    if (!isAgreed) return;
    await post(`${path}/apply`, { paths: listed.map((each) => each.path) }).finally(reload);
    tell(`Applied ${counted(listed.length, "change")}.`);
  }

  return (
    <section class="stack">
      <div class="row">
        <h2 class="grow">
          {mount.path} <span class="muted">{loaded.data && counted(listed.length, "change")}</span>
        </h2>
        <button type="button" onClick={reload}>
          Refresh
        </button>
        {listed.length > 0 && (
          <a
            class="button"
            href={keyedAddress(path, { format: "diff", path: mount.path })}
            download={`${shortId(session.id)}.patch`}
            aria-label="Download the patch"
          >
            <Icon name="download" />
            Patch
          </a>
        )}
        {mayApply && listed.length > 0 && listed.length <= MOST_LISTED && (
          <Action run={apply}>Apply to the host</Action>
        )}
      </div>
      <Await loaded={loaded}>
        {(changes) =>
          changes
            .slice(0, MOST_LISTED)
            .map((change, index) => (
              <ChangedFile
                key={change.path}
                session={session}
                change={change}
                version={changes}
                startsOpen={index < OPEN_AT_FIRST}
              />
            ))
        }
      </Await>
      {listed.length > MOST_LISTED && (
        <p class="muted">These are the first {count(MOST_LISTED)}.</p>
      )}
    </section>
  );
}

export function ChangesTab({ session }: { session: Session }) {
  const loaded = useLoaded(async () => {
    const { mounts } = await get<{ mounts: Mount[] }>(`sessions/${session.id}/mounts`);

    return mounts.filter(({ access }) => access === "cow");
  });

  return (
    <div class="tab stack">
      <Await loaded={loaded}>
        {(mounts) =>
          mounts.length > 0 ? (
            mounts.map((mount) => <MountChanges key={mount.path} session={session} mount={mount} />)
          ) : (
            <Empty title="This session has no project to compare">
              <p>
                With <code>--mount ~/src/app:/project:cow</code> each session gets a private copy of
                a folder, and what it changes there appears here as a diff.
              </p>
            </Empty>
          )
        }
      </Await>
    </div>
  );
}
