// Drives cellblock with the official TypeScript client: at MCP_URL, or else by starting CELLBLOCK.
const assert = require("node:assert/strict");
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const { MCP_URL, TOKEN, CELLBLOCK, CONFIG, REVISION } = process.env;

function makeTransport() {
  if (!MCP_URL) {
    const args = ["mcp", "--config", CONFIG];
    return new StdioClientTransport({ command: CELLBLOCK, args, env: process.env });
  }
  const requestInit = { headers: { Authorization: `Bearer ${TOKEN}` } };
  return new StreamableHTTPClientTransport(new URL(MCP_URL), { requestInit });
}

async function main() {
  const options = REVISION === "2026-07-28" ? { versionNegotiation: { mode: "auto" } } : {};
  const client = new Client({ name: "test", version: "1" }, options);
  await client.connect(makeTransport());
  assert.equal(client.getNegotiatedProtocolVersion(), REVISION);
  assert.equal(client.getServerVersion().name, "cellblock");
  assert.equal((await client.listTools()).tools[0].name, "run_code");

  const call = (name, args, options) => client.callTool({ name, arguments: args }, options);
  const text = async (name, args) => (await call(name, args)).content[0].text;

  await call("run_code", { code: "n = 6" });
  assert.equal((await call("run_code", { code: "n * 7" })).structuredContent.text, "42");
  assert.equal((await call("run_code", { code: "1 / 0" })).isError, true);
  await assert.rejects(call("nothing", {}), { code: -32602 });

  await call("write_file", { path: "a.txt", content: "é😀" });
  assert.equal(await text("run_command", { command: "cat a.txt" }), "é😀");

  const drawn = await call("run_code", { code: "import PIL.Image as I; I.new('L', (3000, 9))" });
  assert.deepEqual(drawn.content.map((item) => item.type), ["text", "image", "resource_link"]);
  const original = (await client.readResource({ uri: drawn.content[2].uri })).contents[0];
  assert.equal(Buffer.from(original.blob, "base64").readUInt32BE(16), 3000);

  // The loop never ends, so the next cell runs only if the cancellation interrupts it.
  const abort = new AbortController();
  const onprogress = ({ message }) => message === "begun" && abort.abort();
  const code = "import time; print('begun', flush=True)\nwhile True: time.sleep(0.01)";
  await assert.rejects(call("run_code", { code }, { signal: abort.signal, onprogress }));
  assert.ok(abort.signal.aborted);
  assert.equal(await text("run_code", { code: "n" }), "6");

  assert.match(await text("close_session", {}), /^Closed/);
  await client.close();
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
