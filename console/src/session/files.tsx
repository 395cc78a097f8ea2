import { useRef } from "preact/hooks";
import { call, get, getAll, isMissing, keyedAddress, remove } from "../api/client";
import { useLoaded } from "../api/polling";
import type { FileEntry, Mount, Session } from "../api/types";
import { bytes, count } from "../lib/format";
import { encodePath, sessionHref } from "../lib/route";
import { Action, useAction } from "../ui/action";
import { confirm } from "../ui/confirm";
import { Icon } from "../ui/icon";
import { Ago, Await, Empty, Table } from "../ui/layout";
import { FileView } from "./file_view";
import { useLatestWork } from "./latest_work";

// A place is percent-encoded segments. It starts from the workspace, or after this first segment,
// which encodes no name, from the jail's root.
const ROOT = "%2F";
const MOST_LISTED = 2000;

function placeOf({ path, url_path }: { path: string; url_path?: string }): string[] {
  const segments = (url_path ?? encodePath(path)).split("/").filter(Boolean);

  return path.startsWith("/") ? [ROOT, ...segments] : segments;
}

function apiPath(session: Session, place: string[]): string {
  const files = `sessions/${session.id}/files`;

  return place[0] === ROOT
    ? `${files}/${place.slice(1).join("/")}?absolute=true`
    : `${files}/${place.join("/")}`;
}

function readable(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function Trail({ session, place, mounts }: { session: Session; place: string[]; mounts: Mount[] }) {
  const href = (to: string[]) => sessionHref(session.id, "files", ...to);
  const isWithin = (top: string[]) => top.every((segment, index) => segment === place[index]);
  const mount = mounts.find((each) => isWithin(placeOf(each)));
  const top = mount ? placeOf(mount) : [];

  return (
    <nav class="trail" aria-label="Folder">
      <a href={href([])}>Workspace</a>
      {mount && <a href={href(top)}>{mount.path.slice(1)}</a>}
      {place.slice(top.length).map((segment, index) => (
        <a key={index} href={href(place.slice(0, top.length + index + 1))}>
          {readable(segment)}
        </a>
      ))}
    </nav>
  );
}

function Upload({ session, place, onDone }: { session: Session; place: string[]; onDone(): void }) {
  const input = useRef<HTMLInputElement>(null);
  const [isBusy, run] = useAction();

  async function upload(file: File): Promise<void> {
    const path = apiPath(session, [...place, encodeURIComponent(file.name)]);
    const isThere = await get(path, { stat: true }).catch((error) =>
      isMissing(error) ? null : Promise.reject(error),
    );
    const question = {
      title: `Replace ${file.name}?`,
      text: "It is already here.",
      verb: "Replace",
    };

    if (!isThere || (await confirm(question))) await call("PUT", path, { body: file });
  }

  async function uploadAll(field: HTMLInputElement): Promise<void> {
    const files = [...(field.files ?? [])];

    field.value = "";
    for (const file of files) await upload(file).finally(onDone);
  }

  return (
    <>
      <button type="button" aria-busy={isBusy} onClick={() => input.current?.click()}>
        Upload
      </button>
      <input
        ref={input}
        type="file"
        multiple
        hidden
        onChange={({ currentTarget }) => run(() => uploadAll(currentTarget))}
      />
    </>
  );
}

function Download({ path, name, isPlain }: { path: string; name: string; isPlain?: boolean }) {
  return (
    <a
      class={isPlain ? "button plain" : "button"}
      href={keyedAddress(path)}
      download={name}
      aria-label={`Download ${name}`}
    >
      <Icon name="download" />
      {!isPlain && "Download"}
    </a>
  );
}

function EntryRow(props: { session: Session; entry: FileEntry; onChange(): void }) {
  const { session, entry } = props;
  const path = apiPath(session, placeOf(entry));
  const isFolder = entry.type === "directory";

  async function erase(): Promise<void> {
    const text = isFolder
      ? "The folder goes for good, with all that it holds."
      : "It goes for good.";

    if (await confirm({ title: `Delete ${entry.name}?`, text, verb: "Delete" })) {
      await remove(path, { recursive: isFolder }).finally(props.onChange);
    }
  }

  return (
    <tr>
      <td class="wide">
        <a class="entry" href={sessionHref(session.id, "files", ...placeOf(entry))}>
          <Icon name={isFolder ? "folder" : "file"} />
          {entry.name}
        </a>
      </td>
      <td class="muted">{entry.type === "file" ? bytes(entry.size) : !isFolder && entry.type}</td>
      <td class="muted">
        <Ago time={entry.modified_at} />
      </td>
      <td class="tools">
        {entry.type === "file" && <Download path={path} name={entry.name} isPlain />}
        <Action class="plain" label={`Delete ${entry.name}`} run={erase}>
          <Icon name="trash" />
        </Action>
      </td>
    </tr>
  );
}

async function look(path: string) {
  const entry = await get<FileEntry>(path, { stat: true });
  const listed =
    entry.type === "directory" ? await getAll<FileEntry>(path, "files", {}, MOST_LISTED) : null;
  const rank = ({ type }: FileEntry) => Number(type !== "directory");

  listed?.items.sort((one, other) => rank(one) - rank(other));
  return { entry, listed };
}

function Place({ session, place, mounts }: { session: Session; place: string[]; mounts: Mount[] }) {
  const path = apiPath(session, place);
  const loaded = useLoaded(() => look(path), 0, useLatestWork(session));
  const { data, reload } = loaded;
  const outside = place.length === 0 ? mounts : [];

  return (
    <div class="tab stack">
      <div class="row">
        <Trail session={session} place={place} mounts={mounts} />
        <button type="button" onClick={reload}>
          Refresh
        </button>
        {data?.listed && <Upload session={session} place={place} onDone={reload} />}
        {data?.entry.type === "file" && <Download path={path} name={data.entry.name} />}
      </div>
      <Await loaded={loaded}>
        {({ entry, listed }) => {
          if (entry.type === "file") return <FileView path={path} entry={entry} />;
          if (!listed) return <Empty title="This is neither a file nor a folder" />;
          if (listed.items.length + outside.length === 0) return <Empty title="An empty folder" />;
          return (
            <div class="card">
              <Table headings={["Name", "Size", "Modified", ""]}>
                {outside.map((mount) => (
                  <tr key={mount.path}>
                    <td class="wide" colSpan={4}>
                      <a class="entry" href={sessionHref(session.id, "files", ...placeOf(mount))}>
                        <Icon name="folder" />
                        {mount.path} <span class="chip">{mount.access} mount</span>
                      </a>
                    </td>
                  </tr>
                ))}
                {listed.items.map((each) => (
                  <EntryRow key={each.path} session={session} entry={each} onChange={reload} />
                ))}
              </Table>
              {listed.isCut && <p class="muted">These are the first {count(MOST_LISTED)}.</p>}
            </div>
          );
        }}
      </Await>
    </div>
  );
}

export function FilesTab({ session, rest }: { session: Session; rest: string[] }) {
  const { data } = useLoaded(() => get<{ mounts: Mount[] }>(`sessions/${session.id}/mounts`));

  return <Place key={rest.join("/")} session={session} place={rest} mounts={data?.mounts ?? []} />;
}
