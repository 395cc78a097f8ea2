// Through the node a, an admin watches a session on b, and drains b.
const { inBrowser } = require("./browser.cjs");

inBrowser(async (tab, page) => {
  const node = page.getByRole("row", { name: /^b / });

  await tab.open();
  await tab.signIn();
  await tab.rows.first().click();
  await tab.run("kept = 42; print('kept', kept)", "kept 42");
  await tab.follow("Terminal");
  await tab.button("New terminal").click();
  await tab.see(/^open$/);
  await tab.button("Close").click();
  await tab.see("No terminal is open");

  await tab.follow("Gateway");
  await page.getByLabel("Health and pools of").selectOption("b");
  await tab.see("Sessions can start");
  await tab.button("Drain and move", node).click();
  await tab.agree("Drain");
  await tab.see("1 moved, 0 left", node);
  await tab.picture("nodes");

  await tab.follow("Sessions");
  await tab.rows.first().click();
  await tab.run("print('moved', kept)", "moved 42");
});
