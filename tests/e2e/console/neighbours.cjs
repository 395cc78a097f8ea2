// Pages that are same-site with the console, and so are sent its cookie, get nothing by it.
const http = require("node:http");
const { once } = require("node:events");
const { api, assert, execute, GATEWAY, inBrowser, newSession, TOKEN } = require("./browser.cjs");

/** Runs in the other page. Says what it could read, and sends what would change things. */
async function reachForTheGateway([gateway, session, terminal]) {
  const path = `${gateway}/v1/sessions/${session}`;
  const send = { method: "POST", credentials: "include", mode: "no-cors", body: "{}" };
  const socket = new WebSocket(`${path}/commands/${terminal}/terminal`.replace("http", "ws"));
  const joined = new Promise((resolve) => {
    socket.onopen = () => resolve(true);
    socket.onerror = () => resolve(false);
  });
  const read = await fetch(path, { credentials: "include" }).then(
    (response) => response.ok,
    () => false,
  );

  await fetch(`${path}/stop`, send).catch(() => {});
  return { read, joined: await joined, stored: localStorage.length };
}

async function openPreview(tab, page, id) {
  await execute(id, "open('index.html', 'w').write('<h1>The app</h1>')");
  await api("POST", `sessions/${id}/commands`, {
    command: "python -m http.server 8123",
    mode: "detach",
  });
  await tab.open(`sessions/${id}/previews`);

  const opened = page.context().waitForEvent("page");
  await tab.button("Open port 8123").click();
  const preview = await opened;
  await preview.getByText("The app").waitFor();
  await tab.picture("previews");
  assert.equal(await preview.evaluate(() => window.opener), null);
  return preview;
}

inBrowser(async (tab, page) => {
  const id = await newSession("watched");
  const terminal = (await api("POST", `sessions/${id}/commands`, { terminal: {} })).id;
  const nothing = { read: false, joined: false, stored: 0 };
  let cookie;
  const otherPort = http.createServer((request, response) => {
    cookie ??= request.headers.cookie;
    response.writeHead(200, { "Content-Type": "text/html", Connection: "close" }).end("<p>hello");
  });

  await page.goto(`${GATEWAY}/?token=${TOKEN}`);
  await tab.see("watched");
  assert.ok(!page.url().includes(TOKEN));

  const preview = await openPreview(tab, page, id);
  assert.deepEqual(await preview.evaluate(reachForTheGateway, [GATEWAY, id, terminal]), nothing);

  await once(otherPort.listen(0, "127.0.0.1").unref(), "listening");
  await preview.goto(`http://${new URL(GATEWAY).hostname}:${otherPort.address().port}/`);
  assert.deepEqual(await preview.evaluate(reachForTheGateway, [GATEWAY, id, terminal]), nothing);
  assert.match(cookie, /^cellblock-\d+=/);
  assert.equal((await fetch(`${GATEWAY}/v1/sessions`, { headers: { cookie } })).status, 401);
  assert.equal((await api("GET", `sessions/${id}`)).state, "idle");
});
