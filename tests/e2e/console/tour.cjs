// Watches an agent's session, and steps in.
const fs = require("node:fs");
const { api, assert, execute, inBrowser, newSession, order, TOKEN } = require("./browser.cjs");

const { LINK, OUTSIDE, PROJECT } = process.env;
const NAME = "<img src=x onerror=alert(1)> & co";

async function arrive(tab, page) {
  await page.goto(LINK);
  await tab.see("No sessions yet");
  await tab.see(`${new URL(LINK).origin}/mcp`);
  assert.ok(!page.url().includes("code="));

  const held = await page.evaluate(() => JSON.stringify([document.cookie, localStorage]));
  assert.ok(!JSON.stringify([held, await page.context().cookies()]).includes(TOKEN));

  const id = await newSession(NAME);
  await tab.see(NAME, tab.rows);
  await tab.see(/\d+ MB \/ 2 GB/, tab.rows);
  await page.getByRole("treegrid").press("Enter");
  await tab.see("Nothing has run yet");
  return id;
}

async function watch(tab, id) {
  const code = "import time; print('\\x1b[31m<b>first</b>\\x1b[0m', flush=True); time.sleep(999)";

  await execute(id, code, { mode: "detach" });
  await tab.see("<b>first</b>", tab.cells.locator(".ansi-red"));
  await tab.state("busy");
  await tab.button("Interrupt").click();
  await tab.see("KeyboardInterrupt", tab.cells.locator(".traceback"));
  await tab.cells.and(tab.page.locator(".running")).waitFor({ state: "detached" });

  await execute(id, "shown = display('old' + '!', display_id=True)");
  await tab.see("'old!'");
  await execute(id, "shown.update('new' + '!')");
  await tab.see("'new!'", tab.cells.nth(1));
}

/** Each way in which markup might run, or reach OUTSIDE, whose log the test then reads. */
async function showMarkup(tab, page, id) {
  const call = `parent.document.title = 'RAN'; fetch('${OUTSIDE}/script')`;
  const svg = `<svg width="30" height="20" onload="${call}"><image href="${OUTSIDE}/svg"/></svg>`;
  const bundles = [
    { "application/javascript": call },
    { "image/svg+xml": svg },
    {
      "text/html": `<style>@import "${OUTSIDE}/css"; td { background: url(${OUTSIDE}/url) }</style>
        <link rel=preconnect href="${OUTSIDE}"><meta http-equiv=refresh content="0;${OUTSIDE}/meta">
        <script>${call}</script><img src="${OUTSIDE}/img" onerror="${call}">
        <iframe src="${OUTSIDE}/frame"></iframe>${svg}
        <table><tr><td><a href="${OUTSIDE}/link">Neptune</a></td></tr></table>`,
    },
  ];

  await execute(id, `for each in ${JSON.stringify(bundles)}: display(each, raw=True)`);
  const frame = page.locator(".cell.ok", { hasText: "for each in" }).frameLocator("iframe");
  await frame.getByText("Neptune").click();
  assert.equal(await frame.locator("body").evaluate(() => window.origin), "null");
  await page.waitForFunction(() => document.querySelector("img.picture")?.naturalWidth === 30);
  await tab.see("a kernel's scripts never run");
  assert.equal(await page.title(), `${NAME} · cellblock`);

  await execute(id, `open('page.html', 'w').write(${JSON.stringify(`<script>${call}</script>`)})`);
  await tab.follow("page.html");
  await tab.see("<script>parent.document.title", page.locator(".card.file"));
}

async function useFiles(tab, page, id) {
  await tab.follow("Workspace");
  await page.getByRole("link", { name: "Download page.html" }).waitFor();
  await page
    .locator("[type=file]")
    .setInputFiles({ name: "a #1?.csv", mimeType: "text/csv", buffer: Buffer.from("n\n42\n") });
  await tab.follow("a #1?.csv");
  await tab.see("n 42");

  await tab.follow("Changes");
  await tab.see("0 changes");
  await execute(id, "open('/project/app.py', 'w').write('one = 1\\ntwo = 22\\n')");
  await tab.see("-two = 2", page.locator(".removed"));
  await tab.see("+two = 22", page.locator(".added"));
  await tab.button("Apply to the host").click();
  await tab.agree("Apply");
  await tab.see("0 changes");
  assert.equal(fs.readFileSync(`${PROJECT}/app.py`, "utf8"), "one = 1\ntwo = 22\n");
}

async function rollBack(tab, page, id) {
  await execute(id, "kept = 6 * 7");
  await tab.follow("Checkpoints");
  await page.getByLabel("Checkpoint's name").fill("good");
  await page.keyboard.press("Enter");
  await tab.button("Roll back to good").waitFor();
  await tab.settle();
  await execute(id, "kept = 0");
  await tab.button("Roll back to good").click();
  await tab.agree("Roll back");
  await tab.settle();
  await tab.follow("Cells");
  await tab.run("print('kept', kept)", "kept 42");
}

async function allowHost(tab, id) {
  await api("POST", `sessions/${id}/commands`, { command: "curl -s http://refused.invalid/" });
  await tab.follow("Commands");
  await tab.see("curl -s http://refused.invalid/");
  await tab.follow("Network");
  await tab.button("Allow refused.invalid:80").click();
  await tab.button("Withdraw refused.invalid:80").waitFor();
}

async function outliveTheGateway(tab, page) {
  const type = async (line, expected) => {
    await tab.see(/^open$/);
    await page.locator(".xterm-helper-textarea").focus();
    await page.keyboard.type(`${line}\n`);
    await tab.see(expected, page.locator(".xterm-rows"));
  };

  await tab.follow("Terminal");
  await tab.button("New terminal").click();
  await type("n=7; echo is-$n", "is-7");
  await order("crash");
  await tab.see("The gateway does not answer");
  await tab.see(/^connecting$/);
  await order("start");
  await page.locator(".outage").waitFor({ state: "detached" });
  await type("echo still-$n", "still-7");
  await page.keyboard.press("Shift+Escape");
  assert.equal(await page.evaluate(() => document.activeElement.textContent), "Terminal");
}

async function forkAndEnd(tab, page, id) {
  await execute(id, "kept");
  await tab.button("Fork").click();
  await tab.see("The cells above came with the fork");
  await tab.button("Stop").click();
  await tab.see("Its variables are saved");
  await tab.button("Wake").click();
  await tab.state("idle");
  await tab.run("print('forked', kept)", "forked 42");

  const [download] = await Promise.all([
    page.waitForEvent("download"),
    tab.follow("Download the notebook"),
  ]);
  const { cells } = JSON.parse(fs.readFileSync(await download.path()));
  assert.deepEqual(cells.at(-1).source, ["print('forked', kept)"]);

  await tab.follow("Sessions");
  await tab.rows.and(page.locator("[aria-level='2']")).getByText("Fork of").click();
  await tab.button("Delete").click();
  await page.getByRole("dialog").press("Escape");
  await tab.settle();
  await tab.button("Delete").click();
  await tab.agree("Delete");
  await tab.see(NAME, tab.rows);
  const { sessions } = await api("GET", "sessions");
  assert.deepEqual(
    sessions.map((each) => each.id),
    [id],
  );
}

inBrowser(async (tab, page) => {
  const id = await arrive(tab, page);

  await watch(tab, id);
  await showMarkup(tab, page, id);
  await useFiles(tab, page, id);
  await rollBack(tab, page, id);
  await allowHost(tab, id);
  await outliveTheGateway(tab, page);
  await forkAndEnd(tab, page, id);
});
