// Works a JupyterLab page as a person would. test_jupyterlab.py runs the scripts that use this.
const { chromium } = require("playwright-core");

const { BROWSER, NOTEBOOK_URL, SCREENSHOT } = process.env;
const OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"];

class Lab {
  constructor(page) {
    this.page = page;
    this.cells = page.locator(".jp-Notebook .jp-CodeCell");
  }

  async menu(...labels) {
    await this.page.locator(".lm-MenuBar-itemLabel").getByText(labels[0], { exact: true }).click();
    for (const label of labels.slice(1)) {
      await this.page.locator(".lm-Menu-itemLabel").getByText(label, { exact: true }).last().click();
    }
  }

  status(text) {
    return this.page.locator("#jp-main-statusbar").getByText(`| ${text}`).waitFor();
  }

  output(cell, text) {
    return cell.locator(".jp-OutputArea").getByText(text).first().waitFor();
  }

  finished(cell) {
    return cell.locator(".jp-InputPrompt").getByText(/\[\d+\]/).waitFor();
  }

  toast(text) {
    return this.page.locator(".Toastify__toast").getByText(text);
  }

  // Replaces the last cell's code, and runs it.
  async run(code) {
    const cell = this.cells.last();
    await cell.locator(".cm-content").fill(code);
    await cell.locator(".cm-content").press("Control+Enter");
    return cell;
  }

  // In one step, since a page that has just loaded may yet move the focus to its notebook.
  answer(cell, text) {
    return cell.locator(".jp-Stdin-input").evaluate((box, value) => {
      box.value = value;
      box.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
    }, text);
  }

  async save() {
    const saved = this.page.waitForResponse(
      (answer) => answer.request().method() === "PUT" && answer.url().includes("/api/contents/"),
    );
    await this.page.keyboard.press("Control+s");
    await saved;
  }

  screenshot() {
    return this.page.screenshot({ path: SCREENSHOT, animations: "disabled" });
  }
}

exports.withLab = async (work) => {
  const browser = await chromium.launch({ executablePath: BROWSER, args: OFFLINE });
  const page = await browser.newPage({ viewport: { width: 1200, height: 1200 } });
  const lab = new Lab(page);
  page.setDefaultTimeout(60_000);
  page.on("dialog", (dialog) => dialog.accept());
  page.on("pageerror", (error) => console.error("In the page:", error.stack));
  try {
    await page.goto(NOTEBOOK_URL);
    await work(lab);
  } catch (error) {
    await lab.screenshot();
    console.error(`The page at the time of the failure: ${SCREENSHOT}`);
    throw error;
  } finally {
    await browser.close();
  }
};
