import { get, put } from "../api/client";
import { useLoaded } from "../api/polling";
import type { Profiles, Session } from "../api/types";
import { count } from "../lib/format";
import { Action } from "../ui/action";
import { Icon } from "../ui/icon";
import { Ago, Await, Card, Table } from "../ui/layout";
import { sentence } from "../ui/notices";

const POLL_MS = 2000;

interface Refusal {
  host: string;
  port: number;
  reason: string;
  count: number;
  last_at: string;
}

function ruleFor({ host, port }: Refusal): string {
  return `${host.includes(":") && !host.startsWith("[") ? `[${host}]` : host}:${port}`;
}

export function NetworkTab({ session }: { session: Session }) {
  const path = `sessions/${session.id}/network`;
  const loaded = useLoaded(() => get<{ refused: Refusal[] }>(`${path}/refused`), POLL_MS);
  const allowed = session.network?.allow;
  const profile = useLoaded(() => get<Profiles>("profiles")).data?.profiles.find(
    ({ name }) => name === session.profile,
  );
  const isClosed = profile?.network.may_allow.length === 0;

  /** From the rules as they are now, so that another client's change is not undone. */
  async function changeRules(change: (rules: string[]) => string[]): Promise<void> {
    await put(path, { allow: change((await get<{ allow: string[] }>(path)).allow) });
  }

  // The host is a jail's word, and must not turn into a wildcard.
  const canAllow = (refusal: Refusal) =>
    /^[\w.:[\]-]+$/.test(refusal.host) &&
    !isClosed &&
    allowed &&
    !allowed.includes(ruleFor(refusal));

  return (
    <div class="tab stack">
      <Card title="Refused requests">
        <Await loaded={loaded}>
          {({ refused }) =>
            refused.length === 0 ? (
              <p class="muted">The proxy has refused nothing.</p>
            ) : (
              <Table headings={["Host", "Times", "Last", ""]}>
                {refused.map((refusal) => (
                  <tr key={ruleFor(refusal)}>
                    <td class="wide">
                      <code>{refusal.host ? ruleFor(refusal) : "(malformed)"}</code>
                      <p class="muted">{sentence(refusal.reason)}</p>
                    </td>
                    <td>{count(refusal.count)}</td>
                    <td class="muted">
                      <Ago time={refusal.last_at} />
                    </td>
                    <td class="tools">
                      {canAllow(refusal) && (
                        <Action
                          class="small"
                          label={`Allow ${ruleFor(refusal)}`}
                          run={() => changeRules((rules) => [...rules, ruleFor(refusal)])}
                        >
                          Allow
                        </Action>
                      )}
                    </td>
                  </tr>
                ))}
              </Table>
            )
          }
        </Await>
      </Card>
      {allowed && (
        <Card title="Allowed hosts">
          {allowed.length === 0 ? (
            <p class="muted">
              None: this session has no network.
              {isClosed && (
                <>
                  {" "}
                  To allow hosts here, list them in <code>network.may_allow</code> of the profile{" "}
                  <code>{session.profile}</code>, in the gateway's config.
                </>
              )}
            </p>
          ) : (
            <Table headings={["Rule", ""]}>
              {allowed.map((rule) => (
                <tr key={rule}>
                  <td class="wide">
                    <code>{rule}</code>
                  </td>
                  <td class="tools">
                    <Action
                      class="plain"
                      label={`Withdraw ${rule}`}
                      run={() => changeRules((rules) => rules.filter((each) => each !== rule))}
                    >
                      <Icon name="close" />
                    </Action>
                  </td>
                </tr>
              ))}
            </Table>
          )}
        </Card>
      )}
    </div>
  );
}
