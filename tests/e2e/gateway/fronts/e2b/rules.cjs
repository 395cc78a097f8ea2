// Run by sessions/sandbox/test_secrets.py, whose host at URL echoes the Authorization header.
const { Sandbox, assert, run } = require("./sdk.cjs");

const { URL: url, VALUE } = process.env;

run({
  async rules() {
    const headers = { Authorization: `Bearer ${VALUE}`, "X-Access": `Bearer ${VALUE}` };
    const rules = { [new URL(url).hostname]: [{ transform: { headers } }] };
    const sandbox = await Sandbox.create({ network: { rules } });
    const { text } = await sandbox.runCode(`import requests; requests.get("${url}").text`);
    assert.ok(text.includes(`Bearer ${"*".repeat(VALUE.length)}`), text);
    assert.ok(!JSON.stringify(await sandbox.getInfo()).includes(VALUE));
    await sandbox.kill();
  },
});
