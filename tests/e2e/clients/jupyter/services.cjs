// Drives the gateway with the library inside JupyterLab and VS Code. Run by test_services.py.
const assert = require("node:assert/strict");
const services = require("@jupyterlab/services");

const { GATEWAY_URL, GATEWAY_TOKEN, SCENARIO } = process.env;
const serverSettings = services.ServerConnection.makeSettings({
  baseUrl: GATEWAY_URL,
  wsUrl: GATEWAY_URL.replace(/^http/, "ws"),
  token: GATEWAY_TOKEN,
  appendToken: true,
  WebSocket: require("ws"),
});
const kernels = new services.KernelManager({ serverSettings });

async function execute(kernel, code, onStream = () => {}) {
  const future = kernel.requestExecute({ code });
  let stdout = "";
  future.onIOPub = ({ content }) => {
    if (content.name !== "stdout") return;
    stdout += content.text;
    onStream();
  };
  future.onStdin = ({ header }) => kernel.sendInputReply({ status: "ok", value: "Ada" }, header);
  const reply = await future.done;
  return { ...reply.content, stdout };
}

const scenarios = {
  async specs() {
    const manager = new services.KernelSpecManager({ serverSettings });
    await manager.ready;
    const spec = manager.specs.kernelspecs[manager.specs.default];
    assert.equal(spec.language, "python");
    const url = new URL(spec.resources["logo-64x64"], GATEWAY_URL).href;
    const logo = await services.ServerConnection.makeRequest(url, {}, serverSettings);
    assert.equal(logo.headers.get("content-type"), "image/png");
  },

  async kernels() {
    const kernel = await kernels.startNew();
    assert.equal((await kernel.info).language_info.name, "python");
    assert.equal((await execute(kernel, "name = input(); print(name)")).stdout, "Ada\n");
    const completion = await kernel.requestComplete({ code: "nam", cursor_pos: 3 });
    assert.ok(completion.content.matches.includes("name"));

    const sleep = "import time; print('asleep', flush=True)\nwhile True: time.sleep(0.01)";
    let interrupted;
    const stopped = await execute(kernel, sleep, () => (interrupted ??= kernel.interrupt()));
    await interrupted;
    assert.equal(stopped.ename, "KeyboardInterrupt");
    assert.equal((await execute(kernel, "print(name)")).stdout, "Ada\n");

    await kernel.restart();
    assert.equal((await execute(kernel, "name")).ename, "NameError");

    const listed = async () =>
      (await services.KernelAPI.listRunning(serverSettings)).some(({ id }) => id === kernel.id);
    assert.ok(await listed());
    await kernel.shutdown();
    assert.ok(!(await listed()));
  },

  async comms() {
    const kernel = await kernels.startNew();
    await execute(
      kernel,
      `import comm
def reverse(channel, _):
    channel.on_msg(lambda m: channel.send({}, buffers=[bytes(b)[::-1] for b in m["buffers"]]))
comm.get_comm_manager().register_target("reverse", reverse)`,
    );
    const comm = kernel.createComm("reverse");
    const answer = new Promise((resolve) => (comm.onMsg = resolve));
    await comm.open({}).done;
    const sent = Uint8Array.from({ length: 100_000 }, (_, index) => index % 256);
    comm.send({}, {}, [sent]);
    const [view] = (await answer).buffers;
    assert.deepEqual(new Uint8Array(view.buffer, view.byteOffset, view.byteLength), sent.reverse());
    await kernel.shutdown();
  },

  async sessions() {
    const manager = new services.SessionManager({ serverSettings, kernelManager: kernels });
    const options = { path: "no/such.ipynb", name: "such", type: "notebook" };
    const session = await manager.startNew({ ...options, kernel: { name: "python3" } });
    await execute(session.kernel, "kept = 42");

    await session.setPath("moved.ipynb");
    const model = await manager.findByPath("moved.ipynb");
    const second = manager.connectTo({ model });
    assert.equal((await execute(second.kernel, "print(kept)")).stdout, "42\n");
    second.dispose();

    await session.changeKernel({ name: "python3" });
    assert.notEqual(session.kernel.id, model.kernel.id);
    assert.equal((await execute(session.kernel, "kept")).ename, "NameError");

    const hasMoved = (models) => models.some(({ path }) => path === "moved.ipynb");
    const kernelId = session.kernel.id;
    await session.shutdown();
    assert.equal(await services.SessionAPI.listRunning(serverSettings).then(hasMoved), false);
    assert.equal(await services.KernelAPI.getKernelModel(kernelId, serverSettings), undefined);
  },

  async server() {
    require("@jupyterlab/coreutils").PageConfig.setOption("terminalsAvailable", "true");
    const manager = new services.ServiceManager({ serverSettings });
    const { contents, terminals, sessions, events } = manager;
    await manager.ready;
    const user = await new services.UserAPI.UserAPIClient({ serverSettings }).get();
    assert.equal(user.identity.username, "admin");
    let saved;
    events.stream.connect((_, event) => event.action === "save" && (saved = event));

    const folder = (await contents.newUntitled({ type: "directory" })).path;
    const notebook = await contents.newUntitled({ path: folder, type: "notebook" });
    const file = `${folder}/data é.txt`;
    await contents.save(file, { type: "file", format: "text", content: "first" });
    const checkpoint = await contents.createCheckpoint(file);
    await contents.save(file, { type: "file", format: "text", content: "second" });
    await contents.restoreCheckpoint(file, checkpoint.id);
    const url = await contents.getDownloadUrl(file);
    const download = await services.ServerConnection.makeRequest(url, {}, serverSettings);
    assert.equal(await download.text(), "first");

    const session = await sessions.startNew({ path: notebook.path, name: "", type: "notebook" });
    const code = "_ = open('out.txt', 'w').write(open('data é.txt').read().upper())";
    assert.equal((await execute(session.kernel, code)).status, "ok");
    assert.equal((await contents.get(`${folder}/out.txt`)).content, "FIRST");

    const terminal = await terminals.startNew({ cwd: folder });
    let shown = "";
    await new Promise((resolve) => {
      terminal.messageReceived.connect((_, { content }) => {
        if ((shown += content[0]).includes("FIRST")) resolve();
      });
      terminal.send({ type: "stdin", content: ["cat out.txt\r"] });
    });
    await terminal.shutdown();
    await session.shutdown();
    while (!saved) await contents.save(file, { type: "file", format: "text", content: "" });
    assert.ok(saved.path.startsWith(folder));
    await contents.delete(folder);
  },
};

scenarios[SCENARIO]().then(() => {
  console.log(`passed ${SCENARIO}`);
  process.exit(0); // the managers would poll for ever
});
