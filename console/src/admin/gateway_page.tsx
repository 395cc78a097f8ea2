import { useState } from "preact/hooks";
import { get } from "../api/client";
import { useLoaded } from "../api/polling";
import type { Profiles } from "../api/types";
import { useTitle } from "../lib/route";
import { Await } from "../ui/layout";
import { Health } from "./health";
import { type ClusterNode, Nodes } from "./nodes";
import { Pools, ProfileTable } from "./profiles";

const NODES_MS = 2000;
const PROFILES_MS = 10_000;

export function GatewayPage() {
  const nodes = useLoaded(() => get<{ nodes: ClusterNode[] }>("nodes"), NODES_MS);
  const profiles = useLoaded(() => get<Profiles>("profiles"), PROFILES_MS);
  const names = nodes.data?.nodes.flatMap(({ name }) => name ?? []).sort() ?? [];

  // Behind a load balancer each request may reach another node, so one is always named.
  const [chosen, setChosen] = useState<string | null>(null);
  const node = names.length > 1 ? (chosen ?? (names[0] as string)) : null;

  useTitle("Gateway");
  return (
    <div class="page">
      <h1>Gateway</h1>
      <Await loaded={nodes}>{(data) => <Nodes nodes={data.nodes} onChange={nodes.reload} />}</Await>
      {node && (
        <label class="row">
          Health and pools of
          <select value={node} onChange={(event) => setChosen(event.currentTarget.value)}>
            {names.map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        </label>
      )}
      {nodes.data && (
        <Await loaded={profiles}>
          {(data) => (
            <>
              <Health node={node} profiles={data} />
              <Pools node={node} />
              <ProfileTable profiles={data.profiles} />
            </>
          )}
        </Await>
      )}
    </div>
  );
}
