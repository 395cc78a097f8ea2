const { randomBytes } = require("node:crypto");
const { assert, run, until } = require("./sdk.cjs");

const names = (entries) => entries.map(({ path }) => path.replace("/home/user/", ""));

run({
  async transfers({ files, commands }) {
    const written = await files.write("sub/a b.txt", "é\r\n--");
    assert.deepEqual(
      [written.name, written.path, written.type],
      ["a b.txt", "/home/user/sub/a b.txt", "file"],
    );
    assert.equal((await commands.run("cat sub/*")).stdout, "é\r\n--");
    assert.equal(await files.read("~/sub/../sub/a b.txt"), "é\r\n--");
    await assert.rejects(files.read("absent"), { name: "FileNotFoundError" });
    await assert.rejects(files.read("sub"), { name: "InvalidArgumentError" });

    const data = randomBytes(3_000_000);
    const blob = new Blob([data]);
    const ways = {
      form: [blob],
      gzip: [blob, { gzip: true }],
      stream: [blob.stream(), { useOctetStream: true }],
    };
    for (const [name, [content, options]] of Object.entries(ways)) {
      await files.write(name, content, options);
      assert.ok(data.equals(await files.read(name, { format: "bytes" })), name);
    }

    const several = [
      ["empty", ""],
      ['say "é";.txt', "1"],
      ["/home/user/x/y\\z", blob],
    ];
    const entries = await files.write(several.map(([path, data]) => ({ path, data })));
    assert.deepEqual(names(entries), ["empty", 'say "é";.txt', "x/y\\z"]);
    assert.equal(await files.read("empty"), "");
    assert.ok(data.equals(await files.read("x/y\\z", { format: "bytes" })));
  },

  async names({ files, commands }) {
    assert.deepEqual([await files.makeDir("a/b"), await files.makeDir("a/b")], [true, false]);
    await commands.run("echo hi > a/b/c; chmod 640 a/b/c; touch a.txt; ln -s a/b/c link");
    assert.deepEqual(names(await files.list(".")), ["a", "a.txt", "link"]);
    assert.deepEqual(names(await files.list("~", { depth: 2 })), ["a", "a/b", "a.txt", "link"]);
    await assert.rejects(files.list("absent"), { name: "FileNotFoundError" });

    const { modifiedTime, ...info } = await files.getInfo("a/b/c");
    assert.ok(Math.abs(modifiedTime - Date.now()) < 6e5);
    assert.deepEqual(
      [info.name, info.type, info.size, info.mode, info.permissions, info.owner],
      ["c", "file", 3, 0o640, "-rw-r-----", "user"],
    );
    assert.equal((await files.getInfo("link")).symlinkTarget, "a/b/c");
    assert.equal((await files.list(".")).at(-1).symlinkTarget, "a/b/c");

    assert.equal((await files.rename("a/b/c", "a.txt")).size, 3);
    await files.remove("a");
    await files.remove("a");
    const exist = await Promise.all(["a", "a.txt", "a.txt/b"].map((path) => files.exists(path)));
    assert.deepEqual(exist, [false, true, false]);

    await commands.run("mkdir many && cd many && touch $(seq 4500)");
    assert.equal((await files.list("many")).length, 4500);
  },

  async signedUrls(sandbox) {
    const body = new FormData();
    body.append("file", new Blob(["signed"]), "ignored");
    const upload = await sandbox.uploadUrl("a.txt", { useSignatureExpiration: 600 });
    assert.equal((await fetch(upload, { method: "POST", body })).status, 200);
    const download = await sandbox.downloadUrl("a.txt");
    assert.equal(await (await fetch(download)).text(), "signed");

    const expired = await sandbox.downloadUrl("a.txt", { useSignatureExpiration: -5 });
    for (const url of [upload, expired, download.replace("a.txt", "b.txt")])
      assert.equal((await fetch(url)).status, 401, url);
    assert.equal((await fetch(download, { method: "POST", body })).status, 401);
  },

  async watching(sandbox) {
    const { files, commands } = sandbox;
    const watch = async (options) => {
      const seen = [];
      const handle = await files.watchDir(
        ".",
        ({ type, name }) => seen.push(`${type} ${name}`),
        options,
      );
      return { seen, handle };
    };
    const exits = [];
    await files.makeDir("old");
    const flat = await watch();
    const deep = await watch({ recursive: true, onExit: (error) => exits.push(error) });

    await files.write("a", "text");
    await commands.run(
      "chmod 600 a; mv a b; rm b; mkdir -p new/deep; echo > new/deep/c; touch end",
    );
    await until(() => flat.seen.includes("chmod end") && deep.seen.includes("write new/deep/c"));
    assert.deepEqual(flat.seen, [
      ...["create a", "write a", "chmod a", "rename a", "create b", "remove b"],
      ...["create new", "create end", "chmod end"],
    ]);
    await flat.handle.stop();

    await files.rename("old", "new/moved");
    await until(() => deep.seen.includes("create new/moved"));
    await commands.run("echo > new/moved/d");
    await until(() => deep.seen.includes("write new/moved/d"));

    await assert.rejects(
      files.watchDir("absent", () => {}),
      { name: "FileNotFoundError" },
    );
    await sandbox.kill();
    await until(() => exits.length > 0);
    assert.match(exits[0].message, /sandbox has ended/);
  },
});
