import { useState } from "preact/hooks";
import { get, post, remove } from "../api/client";
import { useLoaded } from "../api/polling";
import type { Session } from "../api/types";
import { fullTime } from "../lib/format";
import { Action, Copy } from "../ui/action";
import { confirm } from "../ui/confirm";
import { Await, Empty, Table } from "../ui/layout";
import { tell } from "../ui/notices";

const POLL_MS = 2000;

interface Link {
  url: string;
  expires_at: string;
}

/** An app opens in a tab of its own, at its own origin, and never within the console. */
export function PreviewsTab({ session }: { session: Session }) {
  const path = `sessions/${session.id}`;
  const loaded = useLoaded(() => get<{ ports: { port: number }[] }>(`${path}/ports`), POLL_MS);
  const [links, setLinks] = useState<Record<number, Link>>({});

  async function open(port: number): Promise<void> {
    const link = await post<Link>(`${path}/previews`, { port });

    setLinks((others) => ({ ...others, [port]: link }));
    window.open(link.url, "_blank", "noopener,noreferrer");
  }

  async function revoke(): Promise<void> {
    const isAgreed = await confirm({
      title: "Revoke all links?",
      text: "Every link to this session's apps stops working, whoever made it.",
      verb: "Revoke",
    });

    if (!isAgreed) return;
    await remove(`${path}/previews`);
    setLinks({});
    tell("Revoked the links.");
  }

  return (
    <div class="tab stack">
      <div class="row">
        <p class="muted grow">Whoever has a link can use the app until the link expires.</p>
        <Action run={revoke}>Revoke all links</Action>
      </div>
      <Await loaded={loaded}>
        {({ ports }) =>
          ports.length === 0 ? (
            <Empty title="Nothing is listening">
              <p>
                A web app that the session starts, such as <code>python -m http.server</code>,
                appears here with its port.
              </p>
            </Empty>
          ) : (
            <div class="card">
              <Table headings={["Port", "Link", ""]}>
                {ports.map(({ port }) => {
                  const link = links[port];

                  return (
                    <tr key={port}>
                      <td>{port}</td>
                      <td class="wide">
                        {link && (
                          <>
                            <a href={link.url} target="_blank" rel="noopener noreferrer">
                              {new URL(link.url).host}
                            </a>{" "}
                            <span class="muted">until {fullTime(link.expires_at)}</span>
                          </>
                        )}
                      </td>
                      <td class="tools">
                        {link && <Copy text={link.url} what={`the link to port ${port}`} />}
                        <Action class="small" label={`Open port ${port}`} run={() => open(port)}>
                          Open
                        </Action>
                      </td>
                    </tr>
                  );
                })}
              </Table>
            </div>
          )
        }
      </Await>
    </div>
  );
}
