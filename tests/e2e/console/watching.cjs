// With no sign-in to make, a watcher neither keeps a session awake nor wakes it.
const { api, assert, inBrowser } = require("./browser.cjs");

const QUIET_TABS = ["Cells", "Terminal", "Commands", "Checkpoints", "Network", "Previews"];

inBrowser(async (tab, page) => {
  const { id } = await api("POST", "sessions", { limits: { idle_s: 3 } });
  const isStopped = async () => (await api("GET", `sessions/${id}`)).state === "stopped";
  const visit = async (names) => {
    for (const name of names) {
      await tab.follow(name);
      await page.locator(".tabs [aria-current]", { hasText: name }).waitFor();
      await page.locator(".empty, .card").first().waitFor();
      assert.deepEqual(await page.locator(".problem").allTextContents(), []);
    }
  };

  await tab.open(`sessions/${id}`);
  await tab.see("anonymous");
  while (!(await isStopped())) await visit(QUIET_TABS);
  await visit([...QUIET_TABS, "Files", "Changes"]);
  assert.ok(await isStopped());

  await tab.button("Fork").click();
  await tab.see("This is the fork");
});
