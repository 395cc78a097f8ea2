const http = require("node:http");
const { Sandbox, assert, run, until } = require("./sdk.cjs");

const gateway = new URL(process.env.E2B_API_URL);

// As fetch(`http://${host}/...`) would, but with no name to look up.
const get = (host, headers = {}) =>
  new Promise((resolve, reject) => {
    const options = { headers: { ...headers, host }, agent: false };
    const request = http.get(new URL("/hello.txt", gateway), options, async (response) =>
      resolve([response.statusCode, Buffer.concat(await response.toArray()).toString()]),
    );
    request.on("error", reject);
  });

run({
  async hosts() {
    const open = await Sandbox.create({ lifecycle: { onTimeout: "pause", autoResume: true } });
    const host = open.getHost(3000);
    const key = host.split(".")[1];
    assert.match(key, /^[0-9a-f]{32}$/);
    assert.equal(host, `3000-${open.sandboxId}.${key}.localhost:${gateway.port}`);
    assert.equal((await Sandbox.connect(open.sandboxId)).getHost(3000), host);
    await open.files.write("hello.txt", "hello");
    await open.commands.run("python -m http.server 3000", { background: true, timeoutMs: 0 });
    await until(async () => (await get(host))[0] !== 502);
    assert.deepEqual(await get(host), [200, "hello"]);
    assert.match((await get(open.getHost(49983)))[1], /E2B_SANDBOX_URL/);
    await open.pause();

    // What lists and logs hold opens nothing, and wakes nothing.
    const listed = [await open.getInfo(), await Sandbox.list().nextItems()];
    assert.ok(!JSON.stringify(listed).includes(key));
    for (const guess of ["", `${"0".repeat(32)}.`]) {
      const [status, text] = await get(host.replace(`${key}.`, guess));
      assert.deepEqual([status, /getHost/.test(text)], [401, true]);
    }
    assert.equal((await open.getInfo()).state, "paused");
    assert.deepEqual(await get(host), [200, "hello"]);

    const closed = await Sandbox.create({ network: { allowPublicTraffic: false } });
    const status = async (token) =>
      (await get(closed.getHost(3000), token && { "e2b-traffic-access-token": token }))[0];
    assert.equal(await status(), 401);
    assert.equal((await get(host.replace(open.sandboxId, closed.sandboxId)))[0], 401);
    assert.equal(await status(open.trafficAccessToken), 401);
    assert.equal(await status(closed.trafficAccessToken), 502);
    assert.equal((await closed.getInfo()).network.allowPublicTraffic, false);
    await Promise.all([open.kill(), closed.kill()]);
    assert.equal((await get(host))[0], 401);
  },
});
