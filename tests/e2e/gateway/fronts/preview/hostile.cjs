// What a preview's scripts can and cannot do. Run by test_access.py.
const assert = require("node:assert/strict");
const browse = require("./browser.cjs");

const { LINKS, SESSION_URL, TOKEN } = process.env;
const [first, second] = JSON.parse(LINKS).map((link) => new URL(link));

const greeting = (url) =>
  new Promise((resolve) => {
    const socket = new WebSocket(url);
    socket.onmessage = (event) => resolve(event.data);
    socket.onerror = () => resolve("refused");
  });
const status = (url) =>
  fetch(url, { credentials: "include" }).then(
    (response) => response.status,
    () => "refused",
  );

browse(async (page, context) => {
  // The path route leads to the port's own origin, and leaves the token behind.
  await page.goto(`${SESSION_URL}/ports/8000/page?token=${TOKEN}`);
  const view = () => [location.href, document.cookie, document.referrer];
  assert.deepEqual(await page.evaluate(view), [`${first.origin}/page`, "", ""]);
  assert.equal(await page.evaluate(status, "/echo"), 200);
  assert.equal(await page.evaluate(greeting, `ws://${first.host}/socket`), "hello");
  assert.equal(await page.evaluate(status, `${SESSION_URL}?token=${TOKEN}`), "refused");
  assert.equal(await page.evaluate(greeting, `ws://${second.host}/socket`), "refused");

  await page.evaluate(() => {
    document.cookie = "own=1";
    document.cookie = "tossed=1; Domain=localhost";
  });
  const cookies = await context.cookies();
  assert.deepEqual(new Set(cookies.map((cookie) => cookie.domain)), new Set([first.hostname]));

  // A link also works in a frame of another site's page.
  second.pathname = "/page";
  await page.evaluate((url) => {
    document.body.append(Object.assign(document.createElement("iframe"), { src: url }));
  }, second.href);
  const frame = await (await page.waitForSelector("iframe")).contentFrame();
  await frame.waitForURL(`${second.origin}/page`);
  assert.equal(await frame.evaluate(status, "/echo"), 200);
  assert.equal(await frame.evaluate(greeting, `ws://${second.host}/socket`), "hello");
});
