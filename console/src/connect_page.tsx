import { identity } from "./api/client";
import { useTitle } from "./lib/route";
import { Copy } from "./ui/action";
import { Code } from "./ui/code";
import { Card } from "./ui/layout";

interface Recipe {
  title: string;
  note: string;
  language: string;
  lines: string[];
}

function recipes(url: string): Recipe[] {
  const mcp = { type: "http", url: `${url}/mcp`, headers: { Authorization: "Bearer TOKEN" } };

  return [
    {
      title: "An agent, by MCP",
      note: "Put this in the client's config, with your token in place of TOKEN.",
      language: "json",
      lines: [JSON.stringify({ mcpServers: { cellblock: mcp } }, null, 2)],
    },
    {
      title: "Python",
      note: "After pip install ./clients/python, in cellblock's source folder.",
      language: "python",
      lines: [
        "from cellblock import Client",
        "",
        `client = Client("${url}")`,
        'session = client.create_session(metadata={"name": "first"})',
        'print(session.execute("6 * 7").text)',
      ],
    },
    {
      title: "JupyterLab",
      note: "Its kernels, terminals and files are then this gateway's.",
      language: "bash",
      lines: [`cellblock lab --url '${url}'`],
    },
    {
      title: "The command line",
      note: "One cell, or a whole notebook.",
      language: "bash",
      lines: [
        `cellblock exec --url '${url}' -c '6 * 7'`,
        `cellblock run --url '${url}' report.ipynb`,
      ],
    },
    {
      title: "HTTP",
      note: "With curl and jq.",
      language: "bash",
      lines: [
        `v1() { curl -sS -H "Authorization: Bearer $CELLBLOCK_TOKEN" "${url}/v1/$1" "\${@:2}"; }`,
        "ID=$(v1 sessions -d '{}' | jq -r .id)",
        `v1 sessions/$ID/execute -d '{"code": "6 * 7"}' | jq -r .text`,
      ],
    },
    {
      title: "E2B's SDKs",
      note: "A program for E2B's code interpreter then runs unchanged.",
      language: "bash",
      lines: [
        `export E2B_API_URL='${url}'`,
        `export E2B_SANDBOX_URL='${url}'`,
        'export E2B_API_KEY="e2b_$CELLBLOCK_TOKEN"',
      ],
    },
    {
      title: "VS Code and other Jupyter clients",
      note: "Give this as an existing Jupyter server, with your token in place of TOKEN.",
      language: "text",
      lines: [`${url}/?token=TOKEN`],
    },
  ];
}

function tokenRecipe(): Recipe {
  const isOwn = identity.value?.name === "admin";

  return {
    title: "First, your token",
    note: isOwn
      ? "The clients read it from this variable. This is the gateway's own, where it is kept by default."
      : "The clients read it from this variable. Put yours in place of TOKEN.",
    language: "bash",
    lines: [
      `export CELLBLOCK_TOKEN=${isOwn ? '"$(cat ~/.local/state/cellblock/token)"' : "TOKEN"}`,
    ],
  };
}

/** The page never holds the token, so each recipe takes it from elsewhere. */
export function Recipes() {
  const url = location.origin + location.pathname.replace(/\/$/, "");
  const all = identity.value?.anonymous ? recipes(url) : [tokenRecipe(), ...recipes(url)];

  return (
    <div class="recipes">
      {all.map(({ title, note, language, lines }) => (
        <Card key={title} title={title} tools={<Copy text={lines.join("\n")} what={title} />}>
          <p class="muted">{note}</p>
          <Code text={lines.join("\n")} language={language} />
        </Card>
      ))}
    </div>
  );
}

export function ConnectPage() {
  useTitle("Connect");
  return (
    <div class="page">
      <h1>Connect a client</h1>
      <Recipes />
    </div>
  );
}
