const { Sandbox, Secret, assert, run, until } = require("./sdk.cjs");

const ids = async (options) => (await Sandbox.list(options).nextItems()).map((s) => s.sandboxId);
const secondsLeft = async (sandbox) => ((await sandbox.getInfo()).endAt - Date.now()) / 1000;

run({
  async lifecycle() {
    const metadata = { suite: "lifecycle", "a&b=c": "50% + é" };
    const first = await Sandbox.create({ metadata, envs: { COLOUR: "red" }, timeoutMs: 900_000 });
    const second = await Sandbox.create("small", { metadata: { suite: "lifecycle" } });
    const info = await first.getInfo();
    assert.deepEqual([info.state, info.templateId], ["running", "code-interpreter-v1"]);
    assert.deepEqual([info.metadata, info.memoryMB], [metadata, 2048]);
    assert.equal((await second.getInfo()).memoryMB, 700);

    const query = { metadata: { suite: "lifecycle" } };
    assert.deepEqual(await ids({ query }), [second.sandboxId, first.sandboxId]);
    assert.deepEqual(await ids({ query: { metadata } }), [first.sandboxId]);
    assert.deepEqual(await ids({ query: { ...query, state: ["paused"] } }), []);
    assert.deepEqual(await ids({ query: { ...query, template: "small" } }), [second.sandboxId]);
    const startedAfter = new Date(info.startedAt.getTime() + 1);
    assert.deepEqual(await ids({ query: { ...query, startedAfter } }), [second.sandboxId]);
    const pages = Sandbox.list({ query, limit: 1, order: "asc" });
    assert.equal((await pages.nextItems())[0].sandboxId, first.sandboxId);
    assert.equal((await pages.nextItems())[0].sandboxId, second.sandboxId);
    assert.equal(pages.hasNext, false);

    await first.runCode("import os; colour = os.environ['COLOUR']; held = b'x' * 20_000_000");
    const again = await Sandbox.connect(first.sandboxId);
    assert.equal((await again.runCode("colour")).text, "red");
    assert.equal((await again.commands.run("echo $COLOUR")).stdout, "red\n");
    assert.ok((await secondsLeft(first)) > 600, "connecting does not shorten its time");

    await until(async () => (await first.getMetrics()).at(-1).memUsed > 10e6);
    const sample = (await first.getMetrics()).at(-1);
    assert.deepEqual([sample.memTotal, sample.cpuCount], [2048 * 2 ** 20, 2]);
    assert.deepEqual(await first.getMetrics({ end: new Date(1000) }), []);

    let killing;
    const onStdout = () => (killing = first.kill());
    const command = await first.commands.run("sleep 600", { background: true });
    const sleep = "print('asleep', flush=True); import time; time.sleep(600)";
    await assert.rejects(first.runCode(sleep, { onStdout }), /sandbox was killed/);
    await assert.rejects(command.wait(), /sandbox has ended/);
    assert.deepEqual([await killing, await first.kill()], [true, false]);
    assert.equal(await first.isRunning(), false);
    await assert.rejects(Sandbox.connect(first.sandboxId), { name: "SandboxNotFoundError" });

    assert.equal(await second.isRunning(), true);
    await second.setTimeout(1000);
    await until(async () => !(await second.isRunning()));
    assert.deepEqual(await ids({ query }), []);
  },

  async pausing(sandbox) {
    await sandbox.runCode("n = 7");
    const cat = await sandbox.commands.run("cat", { background: true, stdin: true });
    assert.deepEqual([await sandbox.pause(), await sandbox.pause()], [true, false]);
    assert.ok((await ids({ query: { state: ["paused"] } })).includes(sandbox.sandboxId));
    assert.equal(await sandbox.isRunning(), false);
    await assert.rejects(sandbox.runCode("n"), /is paused/);
    await assert.rejects(sandbox.fork(), /is paused/);

    const again = await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 900_000 });
    assert.equal((await again.runCode("n")).text, "7");
    assert.ok((await secondsLeft(again)) > 600);
    await again.commands.sendStdin(cat.pid, "still here");
    await until(() => cat.stdout === "still here");

    const napper = await Sandbox.create({ lifecycle: { onTimeout: "pause", autoResume: true } });
    await napper.runCode("n = 8");
    await napper.setTimeout(1000);
    await until(async () => (await napper.getInfo()).state === "paused");
    assert.equal((await napper.runCode("n")).text, "8");
    await napper.pause();
    assert.equal(await napper.kill(), true);
  },

  async forking() {
    const parent = await Sandbox.create({ metadata: { suite: "forking" } });
    await parent.runCode("numbers = iter(range(7, 10)); open('a', 'w').write('parent')");
    const forks = await parent.fork({ count: 2, timeoutMs: 900_000 });
    await parent.files.write("a", "changed");
    assert.equal(await parent.kill(), true);
    assert.equal((await ids({ query: { metadata: { suite: "forking" } } })).length, 2);
    for (const fork of forks) {
      assert.ifError(fork instanceof Error ? fork : null);
      assert.notEqual(fork.trafficAccessToken, parent.trafficAccessToken);
      assert.deepEqual((await fork.runCode("[next(numbers)]")).results[0].json, [7]);
      assert.equal(await fork.files.read("a"), "parent");
      assert.ok((await secondsLeft(fork)) > 600);
      await fork.kill();
    }
  },

  async snapshots() {
    const first = await Sandbox.create();
    await first.runCode("n = 7; open('kept', 'w').write('yes')");
    const named = await first.createSnapshot({ name: "lunch" });
    const unnamed = await first.createSnapshot();
    const pages = first.listSnapshots({ limit: 1 });
    assert.deepEqual([await pages.nextItems(), await pages.nextItems()], [[named], [unnamed]]);
    assert.equal(pages.hasNext, false);
    await first.kill();

    const second = await Sandbox.create(named.snapshotId, { envs: { COLOUR: "red" } });
    const code = "import os; n, open('kept').read(), os.environ['COLOUR']";
    assert.equal((await second.runCode(code)).text, "(7, 'yes', 'red')");
    await second.kill();
    for (const { snapshotId } of [named, unnamed]) {
      assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
      assert.equal(await Sandbox.deleteSnapshot(snapshotId), false);
    }
    await assert.rejects(Sandbox.create(named.snapshotId), /404/);
  },

  async pausingFiles() {
    const lifecycle = { onTimeout: { action: "pause", keepMemory: false } };
    const sandbox = await Sandbox.create({ lifecycle, envs: { COLOUR: "red" } });
    await sandbox.runCode("n = 7; open('kept', 'w').write('y'); open('/tmp/kept', 'w').write('e')");
    await sandbox.files.write("/app/kept", "s");
    assert.equal(await sandbox.pause({ keepMemory: false }), true);
    assert.equal(await sandbox.pause({ keepMemory: false }), false);
    assert.equal((await sandbox.getInfo()).state, "paused");
    await assert.rejects(sandbox.runCode("n"), /is paused/);

    await sandbox.connect();
    assert.equal((await sandbox.runCode("n")).error.name, "NameError");
    const text = "cat {.,/tmp,/app}/kept; echo $COLOUR";
    const read = async () => (await sandbox.commands.run(text)).stdout;
    assert.equal(await read(), "yesred\n");
    await sandbox.setTimeout(1000);
    await until(async () => (await sandbox.getInfo()).state === "paused");
    await sandbox.connect();
    assert.equal(await read(), "yesred\n");
    await sandbox.pause({ keepMemory: false });
    assert.equal(await sandbox.kill(), true);
  },

  async network() {
    const reach = async (sandbox) => (await sandbox.getInfo()).network.allowOut;
    const closed = await Sandbox.create({ allowInternetAccess: true });
    assert.deepEqual(await reach(closed), []);
    assert.equal((await closed.getInfo()).allowInternetAccess, false);
    await assert.rejects(closed.updateNetwork({ allowOut: ["a.invalid"] }), /403.*may_allow/);

    const open = await Sandbox.create("online", { allowInternetAccess: false });
    assert.deepEqual(await reach(open), []);
    await open.updateNetwork({ allowInternetAccess: true });
    assert.deepEqual(await reach(open), ["a.invalid"]);
    await open.updateNetwork({ allowOut: ["b.invalid"], denyOut: ["0.0.0.0/0"] });
    assert.deepEqual(await reach(open), ["b.invalid"]);
    const network = { allowOut: ["c.invalid"] };
    await assert.rejects(Sandbox.create("online", { network }), /403.*may_allow/);
    await Promise.all([open.kill(), closed.kill()]);
  },

  async unsupported(sandbox) {
    const attempts = [
      () => Secret.exists("key"),
      () => Sandbox.create({ template: "small", mcp: { search: {} } }),
      () => Sandbox.create({ network: { denyOut: ["a.invalid"] } }),
      () => sandbox.runCode("1", { language: "cobol" }),
      () => sandbox.commands.run("true", { user: "postgres" }),
    ];
    for (const attempt of attempts) await assert.rejects(attempt, /not supported/, `${attempt}`);
    await assert.rejects(Sandbox.create("absent"), /404.*no profile "absent"/);
    await assert.rejects(Sandbox.create({ apiKey: "e2b_00" }), { name: "AuthenticationError" });
  },

  async elsewhere() {
    await Sandbox.create({ apiUrl: process.env.OTHER_URL });
  },
});
