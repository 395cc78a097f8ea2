// Uses an app as a person would, and then edits its source in the jail. Run by apps.py.
const assert = require("node:assert/strict");
const browse = require("./browser.cjs");

const { APP, FILES, LINK, SESSION_URL, TOKEN } = process.env;

async function edit(path, before, after) {
  const body = JSON.parse(FILES)[path].replace(before, after);
  const headers = { Authorization: `token ${TOKEN}` };
  assert((await fetch(`${SESSION_URL}/files/${path}`, { method: "PUT", headers, body })).ok);
}

const apps = {
  async streamlit(page) {
    await page.goto(LINK);
    await page.getByLabel("Name").fill("Ada");
    await page.keyboard.press("Enter");
    await page.getByText("Hello, Ada!").waitFor();
    const file = { name: "a.txt", mimeType: "text/plain", buffer: Buffer.alloc(3_000_000) };
    await page.locator("input[type=file]").setInputFiles(file);
    await page.getByText("3000000 bytes").waitFor();
    await edit("app.py", "First", "Second");
    await page.getByRole("heading", { name: "Second" }).waitFor();
    await page.getByText("Hello, Ada!").waitFor();
  },

  async vite(page) {
    const connected = page.waitForEvent("console", (line) => line.text() === "[vite] connected.");
    await page.goto(LINK);
    await page.getByText("First note").waitFor();
    await connected;
    await page.locator("input").fill("kept");
    await edit("main.js", "First", "Second");
    await page.getByText("Second note").waitFor();
    await edit("style.css", "1, 1, 1", "2, 2, 2");
    await page.waitForFunction(
      () => getComputedStyle(document.querySelector("h1")).color === "rgb(2, 2, 2)",
    );
    assert.equal(await page.locator("input").inputValue(), "kept", "the whole page was reloaded");
  },
};

browse(apps[APP]);
