import { get, post, remove } from "../api/client";
import { useLoaded } from "../api/polling";
import type { NotCarried, Session } from "../api/types";
import { Action, Form } from "../ui/action";
import { confirm } from "../ui/confirm";
import { Icon } from "../ui/icon";
import { Ago, Await, Empty, Table } from "../ui/layout";
import { tell } from "../ui/notices";
import { describeLosses } from "./describe";

const POLL_MS = 2000;

interface Checkpoint {
  name: string;
  created_at: string;
  not_carried: NotCarried[];
}

export function CheckpointsTab({ session }: { session: Session }) {
  const path = `sessions/${session.id}/checkpoints`;
  const loaded = useLoaded(() => get<{ checkpoints: Checkpoint[] }>(path), POLL_MS);

  async function take(fields: FormData, form: HTMLFormElement): Promise<void> {
    const name = String(fields.get("name"));
    const isTaken = loaded.data?.checkpoints.some((each) => each.name === name);
    const question = { title: `Replace ${name}?`, text: "It goes for good.", verb: "Replace" };

    if (isTaken && !(await confirm(question))) return;
    await post(path, { name }).finally(loaded.reload);
    form.reset();
  }

  async function rollBack(name: string): Promise<void> {
    const isAgreed = await confirm({
      title: `Roll back to ${name}?`,
      text: "Variables and files return to what they were then, and running cells are aborted. The notebook stays.",
      verb: "Roll back",
    });

    if (!isAgreed) return;
    const { not_carried } = await post<Session>(`${path}/${name}/rollback`);
    tell(`Rolled back to ${name}.${describeLosses(not_carried)}`);
  }

  async function erase(name: string): Promise<void> {
    if (await confirm({ title: `Delete ${name}?`, text: "It goes for good.", verb: "Delete" })) {
      await remove(`${path}/${name}`).finally(loaded.reload);
    }
  }

  return (
    <div class="tab stack">
      <Form class="row" submit={take}>
        <input
          name="name"
          aria-label="Checkpoint's name"
          placeholder="Name"
          required
          pattern="[A-Za-z0-9._\-]{1,64}"
          title="Up to 64 letters, digits, dots, underscores and hyphens"
        />
        <button type="submit" class="primary">
          Take a checkpoint
        </button>
      </Form>
      <Await loaded={loaded}>
        {({ checkpoints }) =>
          checkpoints.length === 0 ? (
            <Empty title="No checkpoints">
              <p>
                A checkpoint keeps the variables and files to return to, until the session stops.
              </p>
            </Empty>
          ) : (
            <div class="card">
              <Table headings={["Name", "Taken", "Notes", ""]}>
                {checkpoints.toReversed().map(({ name, created_at, not_carried }) => (
                  <tr key={name}>
                    <td>{name}</td>
                    <td class="muted">
                      <Ago time={created_at} />
                    </td>
                    <td class="muted wide">{describeLosses(not_carried)}</td>
                    <td class="tools">
                      <Action
                        class="small"
                        label={`Roll back to ${name}`}
                        run={() => rollBack(name)}
                      >
                        Roll back
                      </Action>
                      <Action class="plain" label={`Delete ${name}`} run={() => erase(name)}>
                        <Icon name="trash" />
                      </Action>
                    </td>
                  </tr>
                ))}
              </Table>
            </div>
          )
        }
      </Await>
    </div>
  );
}
