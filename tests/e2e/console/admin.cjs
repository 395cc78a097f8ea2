// An admin makes a token, its holder sees only their own, and loses the console with the token.
const fs = require("node:fs");
const { api, assert, Console, inBrowser, newSession } = require("./browser.cjs");

async function lookAfterTheGateway(tab, page) {
  await tab.follow("Gateway");
  await tab.see("Sessions can start");
  await tab.see("1 of 1", page.getByRole("region", { name: "Pools" }));
  await tab.see("strict", page.getByRole("region", { name: "Profiles" }));
  await tab.picture("gateway");
  await tab.button("Show all").click();
  await tab.see("seccomp");
  await tab.button("Drain").click();
  await tab.agree("Drain");
  await tab.see(/^draining$/);
  assert.equal((await api("GET", "drain")).draining, true);
  await tab.button("Take sessions again").click();
  await tab.see(/^ready$/);
}

/** The test then runs them. */
async function copyRecipes(tab, page) {
  const copied = {};

  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  for (const title of ["Python", "The command line", "HTTP"]) {
    await tab.button(`Copy ${title}`).click();
    await tab.button("Dismiss").click();
    copied[title] = await page.evaluate(() => navigator.clipboard.readText());
  }
  fs.writeFileSync(process.env.RECIPES, JSON.stringify(copied));
}

inBrowser(async (tab, page) => {
  await tab.open();
  await page.getByLabel("Token").fill("not the token");
  await page.keyboard.press("Enter");
  await tab.see("The token is wrong");
  await tab.picture("sign-in");
  await tab.signIn();
  await copyRecipes(tab, page);
  await lookAfterTheGateway(tab, page);

  await tab.follow("Tokens");
  await page.getByLabel("Name").fill("ada");
  await page.getByLabel("Most sessions").fill("2");
  await page.keyboard.press("Enter");
  const secret = await page.locator(".secret").textContent();
  assert.equal((await api("GET", "profiles", undefined, secret)).max_sessions, 2);
  await tab.button("Revoke ada").waitFor();
  await tab.picture("tokens");

  const admins = await newSession("the admin's");
  await newSession("Ada's", secret);
  const ada = new Console(await page.context().browser().newPage());
  await ada.open();
  await ada.signIn(secret);
  await ada.see("Ada's");
  assert.equal(await ada.rows.count(), 1);
  assert.equal(await ada.page.getByRole("link", { name: "Tokens" }).count(), 0);
  await ada.open(`sessions/${admins}`);
  await ada.see("There is no such session");

  await tab.button("Revoke ada").click();
  await tab.agree("Revoke");
  await ada.button("Sign in").waitFor();

  await tab.button("Sign out").click();
  await tab.button("Sign in").waitFor();
  assert.deepEqual(await page.context().cookies(), []);
});
