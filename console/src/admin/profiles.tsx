import { get } from "../api/client";
import { useLoaded } from "../api/polling";
import type { Limits, Profile } from "../api/types";
import { cores, megabytes } from "../lib/format";
import { Await, Card, Status, Table } from "../ui/layout";

const POLL_MS = 2000;

interface Pool {
  profile: string;
  kernel: string | null;
  limits: Limits;
  size: number;
  ready: number;
  starting: number;
}

export function Pools({ node }: { node: string | null }) {
  const loaded = useLoaded(() => get<{ pools: Pool[] }>("pools", { node }), POLL_MS, node);

  return (
    <Card title="Pools">
      <Await loaded={loaded}>
        {({ pools }) =>
          pools.length === 0 ? (
            <p class="muted">No sessions are kept ready.</p>
          ) : (
            <Table headings={["Profile", "Kernel", "Memory", "Ready", "Starting"]}>
              {pools.map((pool, index) => (
                <tr key={index}>
                  <td>{pool.profile}</td>
                  <td>{pool.kernel ?? <span class="muted">only the jail</span>}</td>
                  <td>{megabytes(pool.limits.memory_mb)}</td>
                  <td>
                    <Status tone={pool.ready > 0 ? "good" : "warning"}>
                      {pool.ready} of {pool.size}
                    </Status>
                  </td>
                  <td class="wide">{pool.starting}</td>
                </tr>
              ))}
            </Table>
          )
        }
      </Await>
    </Card>
  );
}

function Limit(props: { profile: Profile; name: keyof Limits }) {
  const format = props.name === "cpus" ? cores : megabytes;
  const usual = props.profile.limits[props.name];
  const ceiling = props.profile.ceilings[props.name];

  return (
    <td>
      {format(usual)} {ceiling > usual && <span class="muted">up to {format(ceiling)}</span>}
    </td>
  );
}

export function ProfileTable({ profiles }: { profiles: Profile[] }) {
  return (
    <Card title="Profiles">
      <Table
        headings={["Name", "CPUs", "Memory", "Disk", "Forks", "Packages", "Kernels", "Network"]}
      >
        {profiles.map((profile) => (
          <tr key={profile.name}>
            <td>{profile.name}</td>
            <Limit profile={profile} name="cpus" />
            <Limit profile={profile} name="memory_mb" />
            <Limit profile={profile} name="disk_mb" />
            <td>{profile.fork ? "yes" : "no"}</td>
            <td>{profile.packages.may_ask ? "on request" : "no"}</td>
            <td>{profile.kernels?.join(", ") ?? "its image's"}</td>
            <td class="wide">
              {profile.network.allow.join(", ") || "none"}{" "}
              {profile.network.may_allow.length > 0 && (
                <span class="muted">on request: {profile.network.may_allow.join(", ")}</span>
              )}
            </td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}
