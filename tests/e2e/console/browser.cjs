// What the console's scripts share. test_in_browser.py runs them, and sets the variables.
const assert = require("node:assert/strict");
const { chromium } = require("playwright-core");

const { BROWSER, URL: GATEWAY, TOKEN, PICTURES, ORDERS } = process.env;
const OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"];

/** A request of another client's. */
async function api(method, path, json, token = TOKEN) {
  const response = await fetch(`${GATEWAY}/v1/${path}`, {
    method,
    headers: { Authorization: `Bearer ${token}`, Connection: "close" },
    body: json && JSON.stringify(json),
  });
  const text = await response.text();

  assert.ok(response.ok, `${method} ${path}: ${text}`);
  return text && JSON.parse(text);
}

async function newSession(name, token) {
  return (await api("POST", "sessions", { metadata: { name } }, token)).id;
}

async function execute(id, code, more = {}) {
  const execution = await api("POST", `sessions/${id}/execute`, { code, ...more });

  assert.ok(more.mode || execution.status === "ok", execution.text);
  return execution;
}

/** Has the test crash or start the gateway. */
async function order(what) {
  assert.equal((await fetch(`${ORDERS}/${what}`)).status, 204);
}

/** The console in one tab, as a person sees it. */
class Console {
  constructor(page) {
    this.page = page;
    this.rows = page.getByRole("treegrid").locator("tbody tr");
    this.cells = page.locator("article.cell");
  }

  async signIn(token = TOKEN) {
    await this.page.getByLabel("Token").fill(token);
    await this.page.keyboard.press("Enter");
    await this.button("Sign out").waitFor();
  }

  async open(place = "") {
    await this.page.goto(`${GATEWAY}/#/${place}`);
  }

  button(name, within = this.page) {
    return within.getByRole("button", { name, exact: true });
  }

  follow(name) {
    return this.page.getByRole("link", { name, exact: true }).click();
  }

  agree(verb) {
    return this.button(verb, this.page.getByRole("dialog")).click();
  }

  /** Waits until no question is open, and no button's task is under way. */
  settle() {
    return this.page.locator("dialog, [aria-busy=true]").first().waitFor({ state: "detached" });
  }

  see(text, within = this.page) {
    return within.getByText(text).first().waitFor();
  }

  state(state) {
    return this.see(new RegExp(`^${state}$`), this.page.locator(".heading"));
  }

  /** Runs code from the box, and waits for `expected` among its outputs. */
  async run(code, expected) {
    const box = this.page.getByLabel("Code");

    await box.fill(code);
    await box.press("Shift+Enter");
    await this.see(expected, this.cells.filter({ hasText: code }).last().locator(".outputs"));
  }

  picture(name) {
    return this.page.screenshot({ path: `${PICTURES}/${name}.png`, animations: "disabled" });
  }
}

/** Runs `script` on a new tab. An exception in the page, or a breach of its policy, fails it. */
async function inBrowser(script, options = {}) {
  const browser = await chromium.launch({ executablePath: BROWSER, args: OFFLINE });
  const context = await browser.newContext({ viewport: { width: 1200, height: 800 }, ...options });
  const page = await context.newPage();
  const tab = new Console(page);
  const faults = [];

  context.setDefaultTimeout(Number(process.env.TIMEOUT_S) * 1000);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => {
    const isPages = message.location().url.endsWith("/page.js");

    if (isPages && /Content Security Policy|Trusted/.test(message.text())) {
      faults.push(message.text());
    }
  });
  try {
    await script(tab, page);
    assert.deepEqual(faults, []);
  } catch (error) {
    await tab.picture("failure").catch(() => {});
    console.error(`The page at the time of the failure: ${PICTURES}/failure.png`, faults);
    throw error;
  } finally {
    await browser.close();
  }
}

module.exports = { api, assert, Console, execute, GATEWAY, inBrowser, newSession, order, TOKEN };
