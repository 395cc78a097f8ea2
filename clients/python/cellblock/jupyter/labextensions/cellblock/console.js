// Gives a console back the cells that were running at a reload, and their output after an outage.
import { Outages } from "./outages.js";
import { listExecutions } from "./record.js";
import { replayAll } from "./replay.js";
import { Unfinished } from "./unfinished.js";

export class ConsoleRecovery {
  #panel;
  #unfinished;
  #earlierIds = new WeakMap(); // of the cells that this has put back

  constructor(panel, onDisconnect) {
    this.#panel = panel;
    this.onDisconnect = onDisconnect;
    this.#unfinished = new Unfinished(this);
    new Outages(panel.sessionContext, this);
    panel.disposed.connect(() => this.#unfinished.dispose());
    panel.sessionContext.ready.then(() => this.#afterLoad());
  }

  get isDisposed() {
    return this.#panel.isDisposed;
  }

  get path() {
    return this.#panel.sessionContext.path;
  }

  get cells() {
    return [...this.#panel.console.cells].filter((cell) => cell.model?.type === "code");
  }

  idOf(cell) {
    return this.#earlierIds.get(cell) ?? cell.model.id;
  }

  async #afterLoad() {
    const kernel = this.#panel.sessionContext.session?.kernel;
    const ids = this.#unfinished.read();
    if (!kernel || ids.size === 0) return;

    const executions = await listExecutions(kernel, () => !this.isDisposed);
    const wanted = executions.filter((each) => ids.has(each.cell_id));
    this.#unfinished.clear();
    replayAll(
      kernel,
      wanted.map((each) => [this.#addCell(each), each.key]),
    );
  }

  #addCell({ cell_id, code }) {
    const cell = this.#panel.console.createCodeCell();
    cell.model.sharedModel.setSource(code ?? "");
    this.#panel.console.addCell(cell);
    this.#earlierIds.set(cell, cell_id);
    return cell;
  }
}
