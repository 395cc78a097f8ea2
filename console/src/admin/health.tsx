import { useState } from "preact/hooks";
import { get } from "../api/client";
import { useLoaded } from "../api/polling";
import type { Profiles } from "../api/types";
import { Await, Card, Status, Table } from "../ui/layout";

interface Report {
  ok: boolean;
  findings: { name: string; on: boolean; detail: string }[];
  advice: string[];
}

/** What is on is only counted, until it is asked for. */
function Summary({ ok, findings, advice }: Report) {
  const [showsAll, setShowsAll] = useState(false);
  const off = findings.filter(({ on }) => !on);
  const shown = showsAll ? findings : off;

  return (
    <>
      <p class="row">
        <Status tone={ok ? "good" : "bad"}>
          {ok ? "Sessions can start" : "Sessions cannot start"}
        </Status>
        <span class="muted">
          {findings.length - off.length} of {findings.length} checks are on
        </span>
        <button type="button" class="small" onClick={() => setShowsAll(!showsAll)}>
          {showsAll ? "Hide those" : "Show all"}
        </button>
      </p>
      {shown.length > 0 && (
        <Table headings={["Check", "State", "Detail"]}>
          {shown.map(({ name, on, detail }, index) => (
            <tr key={index}>
              <td>{name}</td>
              <td>
                <Status tone={on ? "good" : "warning"}>{on ? "on" : "off"}</Status>
              </td>
              <td class="muted wide">{detail}</td>
            </tr>
          ))}
        </Table>
      )}
      {advice.map((text) => (
        <pre key={text} class="code">
          {text.trim()}
        </pre>
      ))}
    </>
  );
}

/** A check starts a real jail, so it is made once, and again only on request. */
function Findings({ node, profile }: { node: string | null; profile: string }) {
  const loaded = useLoaded(() => get<Report>("health", { node, profile }));

  return <Await loaded={loaded}>{(report) => <Summary {...report} />}</Await>;
}

export function Health({ node, profiles }: { node: string | null; profiles: Profiles }) {
  const [profile, setProfile] = useState(profiles.default);
  const [round, setRound] = useState(0);
  const tools = (
    <>
      <select
        aria-label="Profile to check"
        value={profile}
        onChange={(event) => setProfile(event.currentTarget.value)}
      >
        {profiles.profiles.map(({ name }) => (
          <option key={name}>{name}</option>
        ))}
      </select>
      <button type="button" onClick={() => setRound(round + 1)}>
        Check again
      </button>
    </>
  );

  return (
    <Card title="Health" tools={tools}>
      <Findings key={`${node} ${profile} ${round}`} node={node} profile={profile} />
    </Card>
  );
}
