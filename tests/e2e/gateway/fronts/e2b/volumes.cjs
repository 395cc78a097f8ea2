const { Sandbox, Volume, assert, run } = require("./sdk.cjs");

run({
  async volumes() {
    const volume = await Volume.create("data");
    const other = await Volume.create("other");
    await assert.rejects(Volume.create("data"), /exists/);
    assert.deepEqual(
      (await Volume.list()).map(({ name }) => name).filter((name) => !name.startsWith("e2b-")),
      ["data", "other"],
    );

    const made = await volume.makeDir("/a/b", { force: true, mode: 0o750 });
    assert.deepEqual([made.path, made.type, made.mode], ["/a/b", "directory", 0o750]);
    const written = await volume.writeFile("/a/b/c.txt", "één", { mode: 0o600 });
    assert.deepEqual([written.name, written.size, written.mode], ["c.txt", 5, 0o600]);
    await assert.rejects(volume.writeFile("/a/b/c.txt", "lost"), /force/);
    assert.equal((await volume.updateMetadata("a/b/c.txt", { mode: 0o640 })).mode, 0o640);
    await volume.writeFile("/../~", "", { force: true });
    const paths = (await volume.list("/", { depth: 3 })).map(({ path }) => path);
    assert.deepEqual(paths, ["/a", "/a/b", "/a/b/c.txt", "/~"]);
    await assert.rejects(new Volume("data", "data", other.token).readFile("/~"), /Unauthorized/);

    const volumeMounts = { "/mnt/data": volume, "/home/user/other": "other" };
    const sandbox = await Sandbox.create({ volumeMounts });
    const sh = async (text) => (await sandbox.commands.run(text)).stdout;
    assert.equal(await sh("cd /mnt/data; cat a/b/c.txt; echo code > d; ln -s d link"), "één");
    await sandbox.files.write("other/e", "client");
    assert.equal(await sh("echo ! >> other/e; cat other/e"), "client!\n");
    assert.deepEqual((await sandbox.getInfo()).volumeMounts[0], { name: "data", path: "/mnt/data" });
    await assert.rejects(Volume.destroy("data"), /running session/);
    await sandbox.pause();
    await sandbox.connect();
    assert.equal(await sandbox.files.read("/mnt/data/link"), "code\n");
    await sandbox.kill();

    const again = await Volume.connect(volume.volumeId);
    assert.equal(await again.readFile("/d"), "code\n");
    assert.equal((await again.getInfo("/link")).target, "d");
    assert.equal(await other.readFile("/e"), "client!\n");
    await again.remove("/a");
    assert.equal(await again.exists("/a"), false);

    for (const path of ["/", "/home", "/usr/share/x", "/run/x", "/a/../etc", "relative"])
      await assert.rejects(Sandbox.create({ volumeMounts: { [path]: "data" } }), /400/, path);
    await assert.rejects(Sandbox.create({ volumeMounts: { "/a": "absent" } }), /no volume/);
    const destroyed = [];
    for (const name of ["data", "other", "data"]) destroyed.push(await Volume.destroy(name));
    assert.deepEqual(destroyed, [true, true, false]);
  },

  // In a cluster, these names fall to several nodes.
  async spread() {
    const names = ["a", "b", "c", "d", "e", "f"];
    for (const name of names) {
      await (await Volume.create(name)).writeFile("/name", name);
      const sandbox = await Sandbox.create({ volumeMounts: { "/mnt/one": name } });
      assert.equal(await sandbox.files.read("/mnt/one/name"), name);
      await sandbox.kill();
    }
    assert.deepEqual((await Volume.list()).map(({ name }) => name).sort(), names);
  },
});
