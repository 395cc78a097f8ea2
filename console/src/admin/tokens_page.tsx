import { useState } from "preact/hooks";
import { get, post, remove } from "../api/client";
import { useLoaded } from "../api/polling";
import type { Identity, Profiles } from "../api/types";
import { count, megabytes } from "../lib/format";
import { useTitle } from "../lib/route";
import { Action, Copy, Form } from "../ui/action";
import { confirm } from "../ui/confirm";
import { Ago, Await, Card, Table } from "../ui/layout";

const POLL_MS = 3000;

interface Token {
  name: string;
  source: "config" | "api";
  admin: boolean;
  metrics_only: boolean;
  profiles: string[] | null;
  max_sessions: number | null;
  max_memory_mb: number | null;
  created_at: string | null;
  created_by: string | null;
}

interface Made {
  name: string;
  token: string;
}

function NewToken({ onMade }: { onMade(made: Made): void }) {
  const profiles = useLoaded(() => get<Profiles>("profiles")).data?.profiles ?? [];

  async function make(fields: FormData, form: HTMLFormElement): Promise<void> {
    const profile = fields.get("profile");

    onMade(
      await post("tokens", {
        name: fields.get("name"),
        admin: fields.get("role") === "admin",
        metrics_only: fields.get("role") === "metrics",
        profiles: profile ? [profile] : undefined,
        max_sessions: Number(fields.get("sessions")) || undefined,
        max_memory_mb: Number(fields.get("memory")) || undefined,
      }),
    );
    form.reset();
  }

  return (
    <Card title="Make a token">
      <Form class="row fields" submit={make}>
        <label class="field">
          Name
          <input name="name" required maxLength={64} autocomplete="off" />
        </label>
        <label class="field">
          Role
          <select name="role">
            <option value="user">Its own sessions</option>
            <option value="admin">Admin</option>
            <option value="metrics">Metrics only</option>
          </select>
        </label>
        <label class="field">
          Profile
          <select name="profile">
            <option value="">All</option>
            {profiles.map(({ name }) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        </label>
        <label class="field">
          Most sessions
          <input name="sessions" type="number" min={1} placeholder="No cap" />
        </label>
        <label class="field">
          Most memory (MB)
          <input name="memory" type="number" min={1} placeholder="No cap" />
        </label>
        <button type="submit" class="primary">
          Make token
        </button>
      </Form>
    </Card>
  );
}

function TokenRow({ token, revoke }: { token: Token; revoke(): Promise<void> }) {
  return (
    <tr>
      <td>{token.name}</td>
      <td>{token.admin ? "admin" : token.metrics_only ? "metrics only" : "its own sessions"}</td>
      <td>{token.profiles?.join(", ") ?? "all"}</td>
      <td>{token.max_sessions === null ? "–" : count(token.max_sessions)}</td>
      <td>{token.max_memory_mb === null ? "–" : megabytes(token.max_memory_mb)}</td>
      <td class="muted wide">
        {token.created_at && <Ago time={token.created_at} />}
        {!token.created_at && (token.name === "admin" ? "the gateway's own" : "in the config")}
        {token.created_by && `, by ${token.created_by}`}
      </td>
      <td class="tools">
        {token.source === "api" && (
          <Action class="small danger" label={`Revoke ${token.name}`} run={revoke}>
            Revoke
          </Action>
        )}
      </td>
    </tr>
  );
}

export function TokensPage({ me }: { me: Identity }) {
  const loaded = useLoaded(() => get<{ tokens: Token[] }>("tokens"), POLL_MS);
  const [made, setMade] = useState<Made | null>(null);

  async function revoke(name: string): Promise<void> {
    const isAgreed = await confirm({
      title: `Revoke ${name}?`,
      text: `${name === me.name ? "You are signed in with it. " : ""}Its clients are cut off at once. Its sessions stay.`,
      verb: "Revoke",
    });

    if (!isAgreed) return;
    await remove(`tokens/${encodeURIComponent(name)}`).finally(loaded.reload);
    setMade((shown) => (shown?.name === name ? null : shown));
  }

  function showMade(token: Made): void {
    setMade(token);
    loaded.reload();
  }

  useTitle("Tokens");
  return (
    <div class="page">
      <h1>Tokens</h1>
      <Await loaded={loaded}>
        {({ tokens }) => (
          <div class="card">
            <Table
              headings={["Name", "Role", "Profiles", "Most sessions", "Most memory", "Made", ""]}
            >
              {tokens.map((token) => (
                <TokenRow key={token.name} token={token} revoke={() => revoke(token.name)} />
              ))}
            </Table>
          </div>
        )}
      </Await>
      <NewToken onMade={showMade} />
      <div role="status">
        {made && (
          <Card
            title={`The token of ${made.name}`}
            tools={<Copy text={made.token} what="the token" />}
          >
            <p class="muted">Copy it now. It is not shown again.</p>
            <pre class="code secret">{made.token}</pre>
          </Card>
        )}
      </div>
    </div>
  );
}
