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
    await commands.run("mkdir l; cd l; ln -s ../link file; ln -s /tmp dir; ln -s ../no nowhere");
    const links = await files.list("l");
    assert.deepEqual(
      links.map(({ symlinkTarget, mode, permissions }) => [symlinkTarget, mode, permissions]),
      [
        ["/tmp", 0o777, "Lrwxrwxrwx"],
        ["/home/user/a/b/c", 0o640, "Lrwxrwxrwx"],
        ["/home/user/no", 0o777, "Lrwxrwxrwx"],
      ],
    );
    assert.deepEqual(await files.getInfo("l/file"), links[1]);

    const metadata = { "content-kind": "a, b", empty: "" };
    for (const path of ["noted", "/tmp/noted"]) {
      const given = { "Content-Kind": "a, b", empty: "" };
      assert.deepEqual((await files.write(path, "", { metadata: given })).metadata, metadata);
      assert.deepEqual((await files.rename(path, `${path}2`)).metadata, metadata);
      await files.write(`${path}2`, "again");
      assert.equal((await files.getInfo(`${path}2`)).metadata, undefined);
    }
    await files.write([{ path: "l/z", data: "" }], { metadata });
    assert.deepEqual((await files.list("l")).at(-1).metadata, metadata);
    await assert.rejects(files.write("a", "", { metadata: { a: "x".repeat(5000) } }), /4096/);

    assert.equal((await files.rename("a/b/c", "a.txt")).size, 3);
    await files.remove("a");
    await files.remove("a");
    const exist = await Promise.all(["a", "a.txt", "a.txt/b"].map((path) => files.exists(path)));
    assert.deepEqual(exist, [false, true, false]);

    await commands.run("mkdir many && cd many && touch $(seq 4500)");
    assert.equal((await files.list("many")).length, 4500);
  },

  async outside({ files, commands }) {
    const sh = async (text) => (await commands.run(text)).stdout;
    const seen = [];
    await files.watchDir("/tmp", (event) => seen.push(event), { includeEntry: true });
    await files.write("/tmp/a.txt", "one", { metadata: { k: "v" } });
    await until(() => seen.some(({ name, type }) => `${type} ${name}` === "write a.txt"));
    const { entry } = seen.find(({ name }) => name === "a.txt");
    assert.deepEqual([entry.path, entry.size, entry.metadata], ["/tmp/a.txt", 3, { k: "v" }]);
    assert.ok(!seen.some(({ name }) => name.startsWith(".cellblock")));

    await files.write("/tmp/deep/b.txt", "two");
    assert.equal(await sh("echo 3 >> /tmp/deep/b.txt; cat /tmp/deep/b.txt"), "two3\n");
    assert.equal((await files.rename("/tmp/deep", "new/kept")).path, "/home/user/new/kept");
    assert.equal(await files.read("new/kept/b.txt"), "two3\n");
    await files.remove("/tmp/a.txt");
    assert.equal(await files.exists("/tmp/a.txt"), false);
    await until(() => seen.some(({ type, entry }) => type === "remove" && !entry));

    assert.ok(names(await files.list("../..")).includes("/usr"));
    assert.match(await files.read("/etc/passwd"), /^user:x:1000/m);
    assert.equal((await files.getInfo("/usr/bin/env")).owner, "root");
    await assert.rejects(files.read("/proc/1/status"), /403/);
    await assert.rejects(files.read("/dev/zero"), /not a regular file/);
    await assert.rejects(files.write("/run/cellblock-python/filter", ""), /read-only/);

    // So far the jail is as any other. At E2B a file may be written anywhere.
    await assert.rejects(commands.run("mkdir /app"), { name: "CommandExitError" });
    await files.write([{ path: "/app/main.sh", data: "echo run" }]);
    assert.equal(await sh("sh /app/main.sh"), "run\n");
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
