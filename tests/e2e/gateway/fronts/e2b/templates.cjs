const fs = require("node:fs");
const { Sandbox, Template, assert, run, waitForFile } = require("./sdk.cjs");

const sh = async (sandbox, text) => (await sandbox.commands.run(text)).stdout;

async function build(template, name, options) {
  const lines = [];
  const onBuildLogs = ({ message }) => lines.push(message);
  return { ...(await Template.build(template, name, { onBuildLogs, ...options })), lines };
}

run({
  async steps() {
    const fileContextPath = fs.mkdtempSync(`${process.env.HOME}/context`);
    fs.mkdirSync(`${fileContextPath}/src/sub`, { recursive: true });
    for (const name of ["src/sub/a.txt", "b.txt", "c.txt"])
      fs.writeFileSync(`${fileContextPath}/${name}`, name);

    const template = Template({ fileContextPath })
      .fromTemplate("code-interpreter-v1")
      .setEnvs({ GREETING: 'say "hi"', PATH: "/app/bin:$PATH" })
      .setWorkdir("/app")
      .copy("src", "lib")
      .copy("*.txt", "/home/user/texts")
      .copy("b.txt", "/usr/local/bin/b", { mode: 0o755 })
      .runCmd('echo "$GREETING from $(id -un) in $PWD"; touch ~/built', { user: "root" })
      // biome-ignore lint/suspicious/noTemplateCurlyInString: it is for the shell
      .setStartCmd("echo ${PATH%%:*} > /tmp/up; mv /tmp/up .; sleep 600", waitForFile("/app/up"));
    assert.equal(await Template.exists("app"), false);
    const built = await build(template, "app", { memoryMB: 600 });
    assert.ok(built.lines.includes('say "hi" from root in /app'), built.lines.join("\n"));
    assert.equal((await Template.getBuildStatus(built)).status, "ready");

    const assigned = await Template.assignTags("app", "v1");
    assert.equal(assigned.buildId, built.buildId);
    const tags = await Template.getTags(built.templateId);
    assert.deepEqual(
      tags.map(({ tag }) => tag),
      ["default", "v1"],
    );
    await Template.removeTags("app", "default");
    await assert.rejects(Sandbox.create("app"), /404/);

    const sandbox = await Sandbox.create("app:v1");
    assert.equal(
      await sh(sandbox, 'cat up lib/sub/a.txt; echo; ls ~/texts /root/*; which b; echo "$GREETING"'),
      "/app/bin\nsrc/sub/a.txt\n/root/built\n\n/home/user/texts:\nb.txt\nc.txt\n" +
        '/usr/local/bin/b\nsay "hi"\n',
    );
    const { memoryMB, metadata, volumeMounts } = await sandbox.getInfo();
    assert.deepEqual([memoryMB, metadata, volumeMounts], [600, {}, []]);
    await sandbox.kill();
    assert.equal(await Sandbox.deleteSnapshot("app"), true);
    assert.equal(await Template.exists("app"), false);
  },

  async failures() {
    const base = () => Template().fromBaseImage();
    const attempts = [
      [base().runCmd("echo oh no >&2; exit 3"), /exit status 3: oh no/],
      [base().aptInstall("ffmpeg"), /step 1: .*not supported.*conda install/],
      [Template().fromPythonImage("3.12"), /"images"/],
      [Template().fromImage("a", { username: "u", password: "p" }), /not supported.*"registries"/],
      [Template().fromTemplate("absent"), /no profile "absent"/],
    ];
    for (const [template, reason] of attempts)
      await assert.rejects(build(template, "failing"), { name: "BuildError", message: reason });
    assert.deepEqual([await Template.exists("failing"), await Template.exists("small")], [false, true]);
    await assert.rejects(build(base(), "small"), /names a profile/);
    await assert.rejects(build(base(), "a b"), /letters/);
  },

  async packages() {
    const { IMAGE } = process.env;
    const base = IMAGE ? Template().fromImage(IMAGE) : Template().fromBaseImage();
    let template = base.pipInstall(["templated>=1"]);
    if (IMAGE) template = template.runCmd("echo more >> /etc/motd", { user: "root" });
    const { lines, templateId } = await build(template, "stocked");
    assert.ok(lines.includes("Resolving packages"), lines.join("\n"));

    const sandbox = await Sandbox.create(templateId);
    assert.equal(await sh(sandbox, "python3 -c 'import templated; print(1)'"), "1\n");
    if (IMAGE) assert.equal(await sandbox.files.read("/etc/motd"), "hello\nmore\n");
    else assert.equal((await sandbox.runCode("import templated")).error, undefined);
    await sandbox.kill();
    await assert.rejects(build(base.pipInstall("absent"), "stocked"), /absent/);
  },
});
