// Works through examples/tour.ipynb in JupyterLab, as a person would. Run by test_jupyterlab.py.
const { chromium } = require("playwright-core");

const { BROWSER, NOTEBOOK_URL, SCREENSHOT, JAIL_PROBE } = process.env;
const OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"];

class Lab {
  constructor(page) {
    this.page = page;
    this.cells = page.locator(".jp-Notebook .jp-CodeCell");
  }

  async menu(title, command) {
    await this.page.locator(".lm-MenuBar-itemLabel").getByText(title, { exact: true }).click();
    await this.page.locator(`.lm-Menu-item[data-command="${command}"]`).click();
  }

  idle() {
    return this.page.locator("#jp-main-statusbar").getByText("| Idle").waitFor();
  }

  output(cell, text) {
    return cell.locator(".jp-OutputArea").getByText(text).first().waitFor();
  }

  // Replaces the last cell's code, and runs it.
  async run(code) {
    const cell = this.cells.last();
    await cell.locator(".cm-content").fill(code);
    await this.page.keyboard.press("Control+Enter");
    return cell;
  }
}

async function runTheTour(lab) {
  const [frame, query, plot, widget, prompt] = [0, 1, 2, 3, 4].map((n) => lab.cells.nth(n));
  await lab.menu("Run", "runmenu:run-all");

  await frame.locator("table.dataframe").getByText("Neptune").waitFor();
  await lab.output(query, /exponent[^]*1\.5/);
  await plot.locator('img[src^="data:image/png"]').waitFor();

  await prompt.locator(".jp-Stdin-input").fill("Ada");
  await lab.page.keyboard.press("Enter");
  await lab.output(prompt, "Hello, Ada");

  await lab.output(widget, "An orbit at 8 AU");
  await widget.locator(".noUi-handle").press("ArrowRight");
  await lab.output(widget, "An orbit at 9 AU takes 27 years");
  await lab.idle();
}

async function interrupt(lab) {
  const cell = await lab.run("import time; print('asleep', flush=True); time.sleep(1000)");
  await lab.output(cell, "asleep");
  await lab.menu("Kernel", "kernelmenu:interrupt");
  await lab.output(cell, "KeyboardInterrupt");
  await lab.output(await lab.run("print('planets:', len(planets))"), "planets: 4");
}

async function restart(lab) {
  await lab.menu("Kernel", "kernelmenu:restart");
  const restarted = lab.page.waitForResponse(/\/restart/);
  await lab.page.locator(".jp-Dialog button.jp-mod-accept").click();
  await restarted;
  await lab.idle();
  await lab.output(await lab.run("planets"), "NameError");
}

async function main() {
  const browser = await chromium.launch({ executablePath: BROWSER, args: OFFLINE });
  const page = await browser.newPage({ viewport: { width: 1000, height: 1200 } });
  page.setDefaultTimeout(60_000);
  try {
    const lab = new Lab(page);
    await page.goto(NOTEBOOK_URL);
    await lab.idle();
    await page.keyboard.press("Control+b"); // hides the file browser
    await runTheTour(lab);
    await page.screenshot({ path: SCREENSHOT, animations: "disabled" });

    await lab.output(await lab.run(JAIL_PROBE), "JAILED");
    await interrupt(lab);
    await restart(lab);
  } catch (error) {
    await page.screenshot({ path: SCREENSHOT });
    console.error(`The page at the time of the failure: ${SCREENSHOT}`);
    throw error;
  } finally {
    await browser.close();
  }
}

main();
