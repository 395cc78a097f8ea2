// The list, with SESSIONS sleeping sessions. It prints how long things take, and judges no time.
const { assert, inBrowser, newSession } = require("./browser.cjs");

const SESSIONS = Number(process.env.SESSIONS);
const POLLS = 5;

/** The milliseconds from what `act` does in the page until `selector` matches in a painted frame. */
function time(page, act, selector) {
  return page.evaluate(`(async () => {
    const frame = () => new Promise(requestAnimationFrame);
    const start = performance.now();
    ${act};
    while (!document.querySelector(${JSON.stringify(selector)})) {
      if (performance.now() - start > ${process.env.TIMEOUT_S}e3) throw new Error("it never matched");
      await frame();
    }
    await frame();
    return Math.round(performance.now() - start);
  })()`);
}

inBrowser(async (tab, page) => {
  const filter = (text) => `Object.assign(document.querySelector(".filter"), { value: "${text}" })
    .dispatchEvent(new Event("input"))`;
  const rows = (count) => `[aria-rowcount="${count + 1}"]`;
  const scroll = `document.querySelector(".sessions").scrollTop = 1e6`;

  await tab.open("connect");
  await tab.signIn();
  const figures = {
    open_ms: await time(page, `location.hash = "#/"`, rows(SESSIONS)),
    filter_ms: await time(page, filter("job-1234"), rows(1)),
    unfilter_ms: await time(page, filter(""), rows(SESSIONS)),
    scroll_ms: await time(page, scroll, `[aria-rowindex="${SESSIONS + 1}"]`),
  };
  assert.ok((await tab.rows.count()) < 50);
  await tab.picture("crowd");

  const devtools = await page.context().newCDPSession(page);
  const busyMs = async () => {
    const { metrics } = await devtools.send("Performance.getMetrics");
    return metrics.find(({ name }) => name === "TaskDuration").value * 1000;
  };
  const asked = [];
  await devtools.send("Performance.enable", { timeDomain: "threadTicks" });
  page.on("request", (request) => asked.push(request.url()));
  const before = await busyMs();
  for (let poll = 0; poll < POLLS; poll++) await page.waitForResponse(/overview\/stopped/);
  figures.refresh_cpu_ms = Math.round(((await busyMs()) - before) / POLLS);
  assert.ok(asked.filter((url) => url.includes("state=stopped")).length <= SESSIONS / 1000);

  await newSession("new");
  await page.locator(rows(SESSIONS + 1)).waitFor();
  console.log(JSON.stringify(figures));
});
