import { get, put, remove } from "../api/client";
import { useLoaded } from "../api/polling";
import { count } from "../lib/format";
import { Action } from "../ui/action";
import { confirm } from "../ui/confirm";
import { Card, Status, Table } from "../ui/layout";

const POLL_MS = 2000;

export interface ClusterNode {
  name: string | null;
  address: string | null;
  answers: boolean;
  has_room: boolean;
  draining: boolean;
  sessions: number | null;
  max_sessions: number | null;
  trouble: string | null;
}

interface Drain {
  move?: { moved: number; left: number; trouble: string | null };
}

const labelOf = (node: ClusterNode) => node.name ?? node.address ?? "This gateway";

function Condition({ node }: { node: ClusterNode }) {
  if (!node.answers) return <Status tone="bad">no answer</Status>;
  if (node.draining) return <Status tone="warning">draining</Status>;
  return (
    <Status tone={node.has_room ? "good" : "warning"}>{node.has_room ? "ready" : "full"}</Status>
  );
}

function Moving({ node }: { node: ClusterNode }) {
  const move = useLoaded(() => get<Drain>("drain", { node: node.name }), POLL_MS).data?.move;

  return move && `${move.moved} moved, ${move.left} left. ${move.trouble ?? ""}`;
}

export function Nodes({ nodes, onChange }: { nodes: ClusterNode[]; onChange(): void }) {
  async function drain(node: ClusterNode, move: boolean): Promise<void> {
    const isAgreed = await confirm({
      title: `Drain ${node.name ?? "this gateway"}?`,
      text: move
        ? "It starts no more sessions, and hands those that it has to the other nodes."
        : "It starts no more sessions, and goes on serving those that run.",
      verb: "Drain",
    });

    if (isAgreed) await put("drain", { move }, { node: node.name }).finally(onChange);
  }

  return (
    <Card title="Nodes">
      <Table headings={["Node", "State", "Sessions", "Notes", ""]}>
        {nodes
          .toSorted((one, other) => labelOf(one).localeCompare(labelOf(other)))
          .map((node) => (
            <tr key={labelOf(node)}>
              <td>
                {labelOf(node)} {node.name && <span class="muted">{node.address}</span>}
              </td>
              <td>
                <Condition node={node} />
              </td>
              <td>
                {node.sessions === null ? "–" : count(node.sessions)}
                {node.max_sessions !== null && (
                  <span class="muted"> / {count(node.max_sessions)}</span>
                )}
              </td>
              <td class="muted wide">
                {node.trouble} {node.answers && node.draining && <Moving node={node} />}
              </td>
              <td class="tools">
                {node.answers && nodes.length > 1 && (
                  <Action class="small" run={() => drain(node, true)}>
                    Drain and move
                  </Action>
                )}
                {node.answers && (
                  <Action
                    class="small"
                    run={() =>
                      node.draining
                        ? remove("drain", { node: node.name }).finally(onChange)
                        : drain(node, false)
                    }
                  >
                    {node.draining ? "Take sessions again" : "Drain"}
                  </Action>
                )}
              </td>
            </tr>
          ))}
      </Table>
    </Card>
  );
}
