// A gateway that goes away, and a link that loses what is on it. CONTROL is the test's own server.
const assert = require("node:assert");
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

withLab(async (lab) => {
  await lab.status("Idle");
  for (const step of [runDuringAnOutage, outlastACrash, loseOutput, loseARequest]) {
    console.log(step.name);
    await step(lab);
  }
  await order("change-token");
  await lab.page.reload();
  await lab.toast("refuses the token").waitFor();
  await lab.screenshot();
});
