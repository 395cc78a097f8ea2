// A Jupyter client's cell is followed through a crash, and code that is sent meanwhile runs once.
const { api, assert, inBrowser, order } = require("./browser.cjs");

inBrowser(async (tab, page) => {
  const [{ id }] = (await api("GET", "sessions")).sessions;

  await tab.open(`sessions/${id}`);
  await tab.signIn();
  await tab.see("before", tab.cells.locator(".outputs"));
  await order("crash");
  await tab.see("The gateway does not answer");
  await page.getByLabel("Code").fill("print('sent', 'meanwhile')");
  await page.keyboard.press("Shift+Enter");
  await order("start");
  await page.locator(".cell.queued").waitFor();
  await api("POST", `sessions/${id}/commands`, { command: "touch go" });
  await tab.see("sent meanwhile");
  await page.locator(".cell.running").waitFor({ state: "detached" });
  assert.deepEqual(await tab.cells.locator(".outputs").allTextContents(), [
    "before\nafter\n",
    "sent meanwhile\n",
  ]);
});
