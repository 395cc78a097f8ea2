const { createHash, randomBytes } = require("node:crypto");
const { Sandbox, assert, run, until } = require("./sdk.cjs");

run({
  async root(sandbox) {
    const root = { user: "root" };
    const sh = async (box, text, options) => (await box.commands.run(text, options)).stdout;
    assert.equal(await sh(sandbox, "id -u; whoami; pwd; echo ~", root), "0\nroot\n/root\n/root\n");
    assert.equal(await sh(sandbox, "id -un; sudo -E A=1 sh -c 'id -un; echo $A'"), "user\nroot\n1\n");
    await sandbox.files.write("note", "root's", root);
    await sh(
      sandbox,
      `set -e; mkdir /app; chown -R nobody: /app; echo '127.0.0.9 db' >> /etc/hosts
      printf '#!/bin/sh\\necho tool' > /usr/local/bin/tool; chmod +x /usr/local/bin/tool
      echo 'value = 7' > /app/mine.py; echo kept > /tmp/kept; rm /usr/bin/tac`,
      root,
    );
    await sandbox.runCode("import sys; sys.path.append('/app'); import mine");

    const check = async (box) => {
      assert.equal(
        await sh(box, "tool; cat /tmp/kept /root/note; grep -c db /etc/hosts; ls /usr/bin/tac ||:"),
        "tool\nkept\nroot's1\n",
      );
      assert.equal((await box.runCode("mine.value")).text, "7");
      await until(async () => !(await sh(box, "ls -A")).includes(".cellblock"));
    };
    await check(sandbox);
    const [fork] = await sandbox.fork();
    await check(fork);
    await fork.kill();
    await sandbox.pause();
    await check(await sandbox.connect());

    const other = await Sandbox.create();
    assert.equal(await sh(other, "ls /app /usr/local/bin/tool /usr/bin/tac ||:"), "/usr/bin/tac\n");
    assert.equal((await other.createCodeContext({ cwd: "/root" })).cwd, "/root");
    await other.kill();
  },

  async foreground(sandbox) {
    const { commands } = sandbox;
    const python = (await sandbox.runCode("import sys; sys.prefix")).text;
    const done = await commands.run(
      "python -c 'import sys; print(sys.prefix)'; pwd; echo $A >&2; cat",
      {
        cwd: "/tmp",
        envs: { A: "é" },
      },
    );
    assert.deepEqual([done.stdout, done.stderr, done.exitCode], [`${python}\n/tmp\n`, "é\n", 0]);
    assert.equal((await commands.run("seq 300000")).stdout.split("\n").length, 300_001);

    await assert.rejects(commands.run("echo no; exit 3"), { exitCode: 3, stdout: "no\n" });
    await assert.rejects(commands.run("true", { cwd: "absent" }), { name: "InvalidArgumentError" });
    await assert.rejects(commands.run("sleep 600", { timeoutMs: 300 }), { name: "TimeoutError" });
    await until(async () => (await commands.list()).length === 0);
  },

  async background({ commands }) {
    const cat = await commands.run("cat", { background: true, stdin: true, envs: { A: "1" } });
    const config = { cmd: "/bin/bash", args: ["-l", "-c", "cat"], envs: { A: "1" } };
    assert.deepEqual(await commands.list(), [{ pid: cat.pid, ...config }]);
    await commands.sendStdin(cat.pid, "one\n");
    await until(() => cat.stdout === "one\n");
    await cat.disconnect();

    const again = await commands.connect(cat.pid);
    await commands.sendStdin(cat.pid, "two\n");
    await commands.closeStdin(cat.pid);
    assert.equal((await again.wait()).stdout, "two\n");
    await assert.rejects(commands.connect(cat.pid), { name: "NotFoundError" });

    const data = randomBytes(5_000_000);
    const sum = await commands.run("sha256sum", { background: true, stdin: true });
    await commands.sendStdin(sum.pid, data);
    await commands.closeStdin(sum.pid);
    assert.equal(
      (await sum.wait()).stdout,
      `${createHash("sha256").update(data).digest("hex")}  -\n`,
    );

    await commands.run("mkfifo in; nohup sh -c 'cat in; echo alive > out' &");
    await commands.run("echo logged > in; until grep -qs alive out; do sleep 0.02; done");

    const sleep = await commands.run("sleep 600", { background: true, timeoutMs: 0 });
    await assert.rejects(commands.sendStdin(sleep.pid, "a"), /input is closed/);
    assert.equal(await sleep.kill(), true);
    await assert.rejects(sleep.wait(), { exitCode: -1 });
    assert.equal(await sleep.kill(), false);
  },

  async terminal({ pty }) {
    let screen = "";
    const onData = (data) => (screen += Buffer.from(data));
    const shell = await pty.create({ cols: 100, rows: 30, onData });
    const type = (text) => pty.sendInput(shell.pid, Buffer.from(text));
    // As it prompts, readline reads the size and sets it again, which can undo a resize.
    await type("stty size; read\n");
    await until(() => screen.includes("30 100"));
    await pty.resize(shell.pid, { cols: 50, rows: 10 });
    await shell.disconnect();

    const again = await pty.connect(shell.pid, { onData });
    await type("\nstty size; exit\n");
    assert.equal((await again.wait()).exitCode, 0);
    assert.match(screen, /10 50/);
  },
});
