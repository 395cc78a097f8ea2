// E2B's SDK through the proxy, whose requests land on each node in turn.
const { Sandbox, assert, run } = require("../e2e/gateway/fronts/e2b/sdk.cjs");

run({
  async everywhere() {
    const sandboxes = [];
    for (let n = 0; n < 3; n++) sandboxes.push(await Sandbox.create({ metadata: { n: `${n}` } }));
    const ids = sandboxes.map((sandbox) => sandbox.sandboxId);
    assert.ok(new Set(ids.map((id) => id.slice(0, 8))).size > 1, "they are on several nodes");

    for (const sandbox of sandboxes) {
      await sandbox.runCode("count = 0");
      for (const count of ["1", "2", "3"]) {
        assert.equal((await sandbox.runCode("count += 1; count")).text, count);
      }
      await sandbox.files.write("id", sandbox.sandboxId);
      assert.equal((await sandbox.commands.run("cat id")).stdout, sandbox.sandboxId);
      const signed = await fetch(await sandbox.downloadUrl("id"));
      assert.equal(await signed.text(), sandbox.sandboxId);
    }

    const listed = [];
    for (const pages = Sandbox.list({ limit: 2 }); pages.hasNext; ) {
      listed.push(...(await pages.nextItems()).map((each) => each.sandboxId));
    }
    assert.deepEqual(listed.sort(), ids.sort());
    for (const sandbox of sandboxes) assert.equal(await sandbox.kill(), true);
  },

  async quickAnswers() {
    const sandbox = await Sandbox.create();
    for (let n = 0; n < 600; n++) assert.equal((await sandbox.runCode(`${n}`)).text, `${n}`);
    await sandbox.kill();
  },
});
