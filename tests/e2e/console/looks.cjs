// Real plots and tables, in light and dark, wide and narrow, and by keyboard alone.
const { api, assert, execute, inBrowser, newSession } = require("./browser.cjs");

const TABLE = `import pandas as pd, matplotlib.pyplot as plt
sales = pd.DataFrame({"north": [41, 48, 60], "south": [35, 33, 44]}, index=["Jan", "Feb", "Mar"])
sales.to_csv("sales.csv")
sales.T`;
const PLOT = `sales.plot(figsize=(7, 1.7), marker="o");`;
const PLOTLY = "import plotly.express as px\npx.bar(sales, height=260).show()";
const WORKING = `for epoch in range(1, 99):
    print(f"epoch {epoch}  loss {fit(epoch):.3f}", flush=True)`;
const FIT = `import time
def fit(epoch):
    while epoch > 2:
        sum(range(10**5)); time.sleep(0.005)
    return 1 / epoch`;
const TABS = ["Terminal", "Commands", "Files", "Changes", "Checkpoints", "Network", "Previews"];

async function makeSessions() {
  const id = await newSession("Quarterly sales");
  const fork = async (parent, name) =>
    (await api("POST", `sessions/${parent}/fork`, { metadata: { name } })).id;

  await execute(id, FIT);
  await execute(id, TABLE);
  await execute(id, PLOT);
  await api("POST", `sessions/${id}/commands`, { command: "echo three = 3 >> /project/app.py" });
  await api("POST", `sessions/${id}/checkpoints`, { name: "loaded" });
  await api("POST", `sessions/${id}/commands`, { command: "curl -s http://refused.invalid/; ls" });
  await fork(await fork(id, "Try a log scale"), "Without outliers");
  await api("POST", `sessions/${await newSession("Yesterday's report")}/stop`, {});
  return [id, await fork(id, "Fit a trend")];
}

async function walkTheTree(tab, page, id) {
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const rowCount = (count) =>
    page.waitForFunction((n) => document.querySelectorAll("tbody tr").length === n, count);

  await rowCount(5);
  await press("/", "ArrowDown", "ArrowLeft");
  await rowCount(2);
  await press("ArrowRight");
  await rowCount(5);
  await press("/");
  await page.keyboard.type("outliers");
  await rowCount(1);
  await press("Escape");
  await rowCount(5);
  await press("ArrowDown", "Home", "Enter");
  await tab.see(id);
  await page.getByLabel("Code").waitFor();
}

async function expectNoSidewaysScroll(page) {
  const wide = await page.evaluate(() =>
    [...document.querySelectorAll("html, main, .tab, .sessions")]
      .filter((element) => element.scrollWidth > element.clientWidth)
      .map((element) => `${element.tagName}.${element.className}`),
  );
  assert.deepEqual(wide, [], page.url());
}

async function visitAll(tab, page, id, label) {
  const look = async (name) => {
    await page.waitForFunction(() => !document.querySelector(".loading"));
    await expectNoSidewaysScroll(page);
    await tab.picture(`${label}-${name}`);
  };

  await tab.open("connect");
  await look("connect");
  await tab.open();
  await tab.see(/^0\.\d+ \//, tab.rows.locator(".cpu"));
  await look("list");
  await tab.open(`sessions/${id}`);
  await tab.see("epoch 2");
  await page.frameLocator("iframe").first().getByText("south").waitFor();
  await tab.cells.last().getByText("epoch 2").scrollIntoViewIfNeeded();
  await look("cells");
  for (const name of TABS) {
    await tab.follow(name);
    await page.locator(".tabs [aria-current]", { hasText: name }).waitFor();
    await look(name.toLowerCase());
  }
}

inBrowser(async (tab, page) => {
  const [id, fork] = await makeSessions();

  await page.setViewportSize({ width: 1200, height: 850 });
  await tab.open();
  await tab.signIn();
  await walkTheTree(tab, page, id);

  await tab.open(`sessions/${fork}`);
  await execute(fork, PLOTLY);
  await tab.cells.last().getByText("px.bar").waitFor();
  await tab.cells.last().frameLocator("iframe").last().locator(".bars .point").first().waitFor();
  await tab.picture("plotly");

  await execute(id, WORKING, { mode: "detach" });
  await visitAll(tab, page, id, "light");
  await tab.button("Use the dark scheme").click();
  assert.equal(
    await page.evaluate(() => getComputedStyle(document.body).backgroundColor),
    "rgb(17, 19, 23)",
  );
  await visitAll(tab, page, id, "dark");
  await page.setViewportSize({ width: 375, height: 740 });
  await visitAll(tab, page, id, "narrow");
});
