// Widgets, uploads, large outputs, the debugger, a terminal and the limits, on a local folder.
const assert = require("node:assert");
const { writeFileSync } = require("node:fs");
const { withLab } = require("./lab.cjs");

const { FOLDER } = process.env;
const LARGE = { name: "large.bin", mimeType: "text/plain", buffer: Buffer.alloc(17e6, 1) };

async function reloadMidCount(lab) {
  const cell = await lab.run(
    "import os, time\nfor n in range(30):\n    print(n, flush=True)\n" +
      "    while n == 14 and not os.path.exists('go'): time.sleep(0.05)",
  );
  await lab.output(cell, "14");
  await lab.save();
  await lab.page.reload();
  await cell.locator(".jp-InputPrompt").getByText("[*]").waitFor();
  writeFileSync(`${FOLDER}/go`, "");
  await lab.finished(cell);
  await lab.output(cell, "29");
  const count = (await cell.locator(".jp-OutputArea-output").allInnerTexts()).join("\n");
  assert.deepEqual(count.trim().split(/\s+/), [...Array(30).keys()]);
}

async function uploadToAWidget(lab) {
  const cell = await lab.run(
    "import ipywidgets as w; up, size = w.FileUpload(), w.Label()\n" +
      "up.observe(lambda _: setattr(size, 'value', f'got {len(up.value[0].content)}'), 'value')\n" +
      "w.VBox([up, size])",
  );
  const chooser = lab.page.waitForEvent("filechooser");
  await cell.locator("button.widget-upload").click();
  await (await chooser).setFiles(LARGE);
  await lab.output(cell, "got 17000000");
  await cell.locator(".cm-content").click();
  await lab.save();
  await lab.page.reload();
  await lab.output(cell, "got 17000000");
}

async function uploadToTheFolder(lab) {
  const chooser = lab.page.waitForEvent("filechooser");
  await lab.page.locator('[title="Upload Files"]').first().click();
  await (await chooser).setFiles(LARGE);
  await lab.page.locator(".jp-Dialog button.jp-mod-accept").click();
  await lab.page.locator(".jp-DirListing-item").getByText(LARGE.name).waitFor();
  await lab.output(await lab.run("os.path.getsize('large.bin')"), "17000000");

  const page = "'<b>large page</b><!--' + 'x' * 12_000_000 + '-->'";
  await lab.output(await lab.run(`display({'text/html': ${page}}, raw=True)`), "large page");
}

async function debug(lab) {
  const cell = await lab.run("marker = 42\nprint('past', marker)");
  await lab.output(cell, "past 42");
  await lab.page.locator(".jp-DebuggerBugButton").click();
  const gutter = cell.locator("div.cm-breakpoint-gutter");
  const line = await cell.locator(".cm-lineNumbers").getByText("2", { exact: true }).boundingBox();
  await lab.page.mouse.click((await gutter.boundingBox()).x + 5, line.y + line.height / 2);
  await lab.page.locator(".jp-DebuggerBreakpoint").waitFor();
  await cell.locator(".cm-content").click();
  await lab.page.keyboard.press("Control+Enter");
  await cell.locator(".jp-DebuggerEditor-highlight").waitFor();
  await lab.page.keyboard.press("F9");
  await lab.output(cell, "past 42");
  await lab.page.locator(".jp-DebuggerBugButton").click();
}

async function meetTheLimits(lab) {
  const cell = await lab.run("%pip install not-installed");
  await lab.output(cell, /may not reach[^]*--allow-host/);
  await lab.finished(cell);
  assert.doesNotMatch(await cell.innerText(), /Retrying/);

  await lab.run("hoard = b'x' * 2**30");
  await lab.output(cell, /variables are gone; the files are kept[^]*--limit memory_mb=N/);
  await lab.screenshot();
  await lab.page.locator(".jp-Dialog button").last().click();
}

async function useATerminal(lab) {
  await lab.menu("File", "New", "Terminal");
  await lab.page.locator(".xterm-screen").click();
  await lab.page.keyboard.type("touch made-in-$(basename $HOME)\n");
  await lab.page.locator(".jp-DirListing-item").getByText("made-in-user").waitFor();
}

withLab(async (lab) => {
  await lab.status("Idle");
  for (const step of [reloadMidCount, uploadToAWidget, uploadToTheFolder, debug, meetTheLimits]) {
    console.log(step.name);
    await step(lab);
  }
  await useATerminal(lab);
});
