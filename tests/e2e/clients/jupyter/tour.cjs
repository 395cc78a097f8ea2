// examples/tour.ipynb, and then what else a first visit meets.
const { withLab } = require("./lab.cjs");

const { JAIL_PROBE, RELOADS } = process.env;

async function runTheTour(lab) {
  const [frame, query, plot, widget, prompt] = [0, 1, 2, 3, 4].map((n) => lab.cells.nth(n));
  await lab.menu("Run", "Run All Cells");

  await frame.locator("table.dataframe").getByText("Neptune").waitFor();
  await lab.output(query, /exponent[^]*1\.5/);
  await plot.locator('img[src^="data:image/png"]').waitFor();
  await lab.answer(prompt, "Ada");
  await lab.output(prompt, "Hello, Ada");

  await lab.output(widget, "An orbit at 8 AU");
  await widget.locator(".noUi-handle").press("ArrowRight");
  await lab.output(widget, "An orbit at 9 AU takes 27 years");
  await lab.status("Idle");
}

// Nothing has been saved, so the page also has to get back the cell's code, and the plot.
async function reloadAtAPrompt(lab) {
  const cell = await lab.run("print(*range(15)); print(*range(15, int(input('Up to: '))))");
  await cell.locator(".jp-Stdin-input").waitFor();
  await lab.page.reload();
  await lab.answer(cell, "30");
  await lab.output(cell, /0 1 2 .* 14/);
  await lab.output(cell, /15 16 .* 29/);
  await lab.finished(cell);
  await lab.cells.nth(2).locator('img[src^="data:image/png"]').waitFor();
}

async function interrupt(lab) {
  const cell = await lab.run("import time; print('asleep', flush=True); time.sleep(1000)");
  await lab.output(cell, "asleep");
  await lab.status("Busy");
  await lab.menu("Kernel", "Interrupt Kernel");
  await lab.output(cell, "KeyboardInterrupt");
  await lab.status("Idle"); // until then, the kernel aborts what it is sent
  await lab.output(await lab.run("print('planets:', len(planets))"), "planets: 4");
}

async function restart(lab) {
  await lab.menu("Kernel", "Restart Kernel…");
  const restarted = lab.page.waitForResponse(/\/restart/);
  await lab.page.locator(".jp-Dialog button.jp-mod-accept").click();
  await restarted;
  await lab.status("Idle");
  await lab.output(await lab.run("planets"), "NameError");
}

withLab(async (lab) => {
  await lab.status("Idle");
  await runTheTour(lab);
  await lab.screenshot();
  if (RELOADS) await reloadAtAPrompt(lab);
  await lab.output(await lab.run(JAIL_PROBE), /^JAILED/);
  await interrupt(lab);
  await restart(lab);
});
