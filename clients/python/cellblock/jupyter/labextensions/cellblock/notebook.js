// Gives a notebook's cells the output that was sent while no page, or no connection, was there.
import { Outages } from "./outages.js";
import { listExecutions } from "./record.js";
import { replayAll } from "./replay.js";
import { Unfinished } from "./unfinished.js";

// The cells that this tab has run in a notebook, each with the id of the cell above it. A reload
// keeps them, and closing the notebook does not, so changes that were discarded stay so.
class RanHere {
  #context;

  constructor(context) {
    this.#context = context;
  }

  get #key() {
    return `cellblock:${this.#context.path}`;
  }

  read() {
    return new Map(JSON.parse(sessionStorage.getItem(this.#key)));
  }

  add(id, above) {
    sessionStorage.setItem(this.#key, JSON.stringify([...this.read().set(id, above)]));
  }

  clear() {
    sessionStorage.removeItem(this.#key);
  }
}

export class NotebookRecovery {
  isDisposed = false;
  #panel;
  #ranHere;
  #unfinished;

  constructor(panel, onDisconnect) {
    this.#panel = panel;
    this.onDisconnect = onDisconnect;
    this.#ranHere = new RanHere(panel.context);
    this.#unfinished = new Unfinished(this);
    new Outages(panel.sessionContext, this);
    if (panel.context.isReady) return; // a second view, whose cells are the first's
    Promise.all([panel.context.ready, panel.sessionContext.ready]).then(() => this.#afterLoad());
  }

  dispose() {
    this.isDisposed = true;
    this.#ranHere.clear();
    this.#unfinished.dispose();
  }

  get path() {
    return this.#panel.context.path;
  }

  get cells() {
    return this.#panel.content.widgets.filter((cell) => cell.model.type === "code");
  }

  idOf(cell) {
    return cell.model.id;
  }

  onRun(cell) {
    const all = this.#panel.content.widgets;
    this.#ranHere.add(cell.model.id, all[all.indexOf(cell) - 1]?.model.id ?? null);
  }

  async #afterLoad() {
    const { context, sessionContext } = this.#panel;
    const kernel = sessionContext.session?.kernel;
    if (!kernel) return;

    const saved_ms = Date.parse(context.contentsModel.last_modified);
    const ranHere = this.#ranHere.read();
    const executions = await listExecutions(kernel, () => !this.isDisposed);
    const latest = new Map(executions.map((each) => [each.cell_id, each]));
    const unfinished = this.#unfinished.read();
    const pairs = [];

    for (const execution of latest.values()) {
      const isUnsaved = execution.created_ms > saved_ms && ranHere.has(execution.cell_id);
      const cell = this.#cellOf(execution, latest, isUnsaved, ranHere.get(execution.cell_id));
      if (!cell || cell.outputArea.future) continue;

      const source = cell.model.sharedModel;
      const isEdited = isUnsaved && execution.code !== null;
      if (isEdited && source.getSource() !== execution.code) source.setSource(execution.code);
      const isCurrent = !execution.is_finished || source.getSource() === execution.code;
      // A page that was behind the kernel may have saved the cell after its end, and without it.
      const isMissed = execution.ended_ms > saved_ms || unfinished.has(execution.cell_id);
      if (isCurrent && isMissed) pairs.push([cell, execution.key]);
    }
    this.#unfinished.clear();
    replayAll(kernel, pairs);
  }

  #cellOf(execution, latest, isUnsaved, above) {
    const { cell_id: id, code } = execution;
    const withId = () => this.cells.find((cell) => cell.model.id === id);
    // Cells of a file from before nbformat 4.5 get new ids at each load.
    const alike = this.cells.filter(
      (cell) => !latest.has(cell.model.id) && cell.model.sharedModel.getSource() === code,
    );
    const found = withId() ?? (alike.length === 1 ? alike[0] : null);
    if (found || !isUnsaved || code === null) return found;

    const notebook = this.#panel.context.model.sharedModel;
    if (notebook.cells.some((cell) => cell.getId() === id)) return null; // saved as Markdown
    const index = notebook.cells.findIndex((cell) => cell.getId() === above) + 1;
    const place = index > 0 || above === null ? index : notebook.cells.length;
    notebook.insertCell(place, { id, cell_type: "code", source: code, metadata: {} });
    return withId();
  }
}
