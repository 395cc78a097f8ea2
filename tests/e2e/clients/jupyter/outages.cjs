// A gateway that goes away, and a link that loses what is on it. CONTROL is the test's own server.
const assert = require("node:assert");
const { EventEmitter, once } = require("node:events");
const { withLab } = require("./lab.cjs");

const { CONTROL, OUTAGE_S } = process.env;

const order = async (action) => assert((await fetch(`${CONTROL}/${action}`)).ok, action);

async function runDuringAnOutage(lab) {
  await lab.output(await lab.run("kept = 42; print('set')"), "set");
  await order("stop");
  await lab.toast("Cannot reach the gateway").waitFor();
  const cell = await lab.run("print('kept', kept)");
  await order("start");
  await lab.output(cell, "kept 42");
  await lab.toast("Cannot reach the gateway").waitFor({ state: "hidden" });
}

async function outlastACrash(lab) {
  const cell = await lab.run("print('first', input()); print('after', input('Again'))");
  await cell.locator(".jp-Stdin-input").waitFor();
  await order("crash");
  await lab.page.waitForTimeout(OUTAGE_S * 1000); // the length of the outage is what is tested
  await lab.toast("Cannot reach the gateway").waitFor();
  await order("start");
  await lab.toast("Cannot reach the gateway").waitFor({ state: "hidden" });
  await lab.answer(cell, "one");
  await lab.output(cell, "first one");
  await cell.locator(".jp-Stdin-prompt").getByText("Again").waitFor();
  await order("crash");
  await order("start");
  await lab.page.reload();
  await lab.answer(cell, "all");
  await lab.output(cell, "first one");
  await lab.output(cell, "after all");
}

async function loseOutput(lab) {
  await order("cut-output");
  const cell = await lab.run("print('one', flush=True); print('LO' + 'ST'); print('three')");
  await lab.output(cell, /^one\s+LOST\s+three\s*$/);
  await lab.finished(cell);
}

async function loseARequest(lab) {
  await order("cut-request");
  await lab.output(await lab.run("print('UNSENT')"), "it never arrived");
  await lab.output(await lab.run("print('kept', kept)"), "kept 42");
}

// The page saves a cell as running after the kernel has ended it, and is reloaded before it knows.
async function saveWhileBehind(lab) {
  const kernel = new EventEmitter();
  let state = "passing";
  await lab.page.routeWebSocket(/\/channels/, (page) => {
    page.connectToServer().onMessage((message) => {
      if (state === "watching" && message.includes("TAIL")) state = "behind";
      if (state !== "behind") page.send(message);
      else if (message.includes('"idle"')) kernel.emit("idle");
    });
  });
  await lab.save();
  await lab.page.reload();
  await lab.status("Idle");
  state = "watching";
  const ended = once(kernel, "idle");
  const cell = await lab.run("print('TA' + 'IL')");
  await ended;
  await lab.save();
  await lab.page.reload({ waitUntil: "commit" });
  state = "passing";
  await lab.output(cell, "TAIL");
}

async function useAConsole(lab) {
  await lab.page.goto(new URL("/lab/workspaces/console", lab.page.url()).href);
  const isInLayout = lab.page.waitForResponse((answer) =>
    /"current":"console:/.test(answer.request().postData()),
  );
  await lab.page.locator('.jp-LauncherCard[data-category="Console"]').getByText("Python 3").click();
  await isInLayout;
  await lab.page.locator(".jp-CodeConsole-banner").getByText("IPython").waitFor();
  const prompt = lab.page.locator(".jp-CodeConsole-promptCell .cm-content");
  const cell = lab.page.locator(".jp-CodeConsole-content .jp-CodeCell").last();
  const run = async (code) => {
    await prompt.fill(code);
    await prompt.press("Shift+Enter");
  };

  await order("cut-output");
  await run("print('one', flush=True); print('LO' + 'ST'); print('three')");
  await lab.output(cell, /^one\s+LOST\s+three\s*$/);
  await run("print('first'); print('got', input())");
  for (let reloads = 0; reloads < 2; reloads++) {
    await cell.locator(".jp-Stdin-input").waitFor();
    await lab.page.reload();
  }
  await lab.answer(cell, "it");
  await lab.output(cell, "first");
  await lab.output(cell, "got it");
}

withLab(async (lab) => {
  await lab.status("Idle");
  const steps = [runDuringAnOutage, outlastACrash, loseOutput, loseARequest];
  for (const step of [...steps, saveWhileBehind, useAConsole]) {
    console.log(step.name);
    await step(lab);
  }
  await order("change-token");
  await lab.page.reload();
  await lab.toast("refuses the token").waitFor();
  await lab.screenshot();
});
