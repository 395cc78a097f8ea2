// Gives a notebook's cells the output that was sent while no page, or no connection, was there.
import { ask, listExecutions } from "./record.js";
import { replayAll } from "./replay.js";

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

export class Recovery {
  isDisposed = false;
  #panel;
  #onDisconnect;
  #ranHere;
  #running = new Set(); // the ids of this page's requests that have yet to end
  #doubtful = new Set(); // of those, the ones whose connection was lost

  constructor(panel, onDisconnect) {
    this.#panel = panel;
    this.#onDisconnect = onDisconnect;
    this.#ranHere = new RanHere(panel.context);
    panel.sessionContext.kernelChanged.connect((_, { newValue }) => this.#watch(newValue));
    this.#watch(panel.sessionContext.session?.kernel);
    if (panel.context.isReady) return; // a second view, whose cells are the first's
    Promise.all([panel.context.ready, panel.sessionContext.ready]).then(() => this.#afterLoad());
  }

  dispose() {
    this.isDisposed = true;
    this.#ranHere.clear();
  }

  get #cells() {
    return this.#panel.content.widgets.filter((cell) => cell.model.type === "code");
  }

  #watch(kernel) {
    kernel?.anyMessage.connect((_, { msg, direction }) => {
      if (direction === "send" && msg.header.msg_type === "execute_request") this.#note(msg);
    });
    kernel?.connectionStatusChanged.connect((_, status) => {
      if (this.isDisposed) return;
      if (status === "connected") {
        this.#afterOutage(kernel);
      } else {
        this.#running.forEach((id) => this.#doubtful.add(id));
        this.#onDisconnect();
      }
    });
  }

  async #note({ header, metadata }) {
    await null; // the cell is given its future once the request has been sent
    const all = this.#panel.content.widgets;
    const index = all.findIndex((cell) => cell.model.id === metadata.cellId);
    const future = all[index]?.outputArea?.future;
    if (future?.msg.header.msg_id !== header.msg_id) return;

    this.#running.add(header.msg_id);
    future.done.catch(() => {}).then(() => this.#running.delete(header.msg_id));
    this.#ranHere.add(metadata.cellId, all[index - 1]?.model.id ?? null);
  }

  // Whatever was on its way when the connection broke is lost: output, a reply, or the request.
  async #afterOutage(kernel) {
    const headerOf = (cell) => cell.outputArea?.future?.msg.header;
    const cells = this.#cells.filter((cell) => this.#doubtful.has(headerOf(cell)?.msg_id));
    const requests = cells.map(headerOf);
    this.#doubtful.clear();
    if (cells.length === 0) return;

    const answer = await ask(kernel, "cellblock_find_request", { requests }, () => true);
    if (!answer || kernel.status === "restarting") return;
    const pairs = cells.map((cell, index) => [cell, answer.keys[index]]);
    const isSame = ([cell], index) => !cell.isDisposed && headerOf(cell) === requests[index];
    replayAll(kernel, pairs.filter(isSame));
  }

  async #afterLoad() {
    const { context, sessionContext } = this.#panel;
    const kernel = sessionContext.session?.kernel;
    if (!kernel) return;

    const saved_ms = Date.parse(context.contentsModel.last_modified);
    const ranHere = this.#ranHere.read();
    const executions = await listExecutions(kernel, () => !this.isDisposed);
    const latest = new Map(executions.map((each) => [each.cell_id, each]));
    const pairs = [];

    for (const execution of latest.values()) {
      const isUnsaved = execution.created_ms > saved_ms && ranHere.has(execution.cell_id);
      const cell = this.#cellOf(execution, latest, isUnsaved, ranHere.get(execution.cell_id));
      if (!cell || cell.outputArea.future) continue;

      const source = cell.model.sharedModel;
      const isEdited = isUnsaved && execution.code !== null;
      if (isEdited && source.getSource() !== execution.code) source.setSource(execution.code);
      const isCurrent = !execution.is_finished || source.getSource() === execution.code;
      if (isCurrent && execution.ended_ms > saved_ms) pairs.push([cell, execution.key]);
    }
    replayAll(kernel, pairs);
  }

  #cellOf(execution, latest, isUnsaved, above) {
    const { cell_id: id, code } = execution;
    const withId = () => this.#cells.find((cell) => cell.model.id === id);
    // Cells of a file from before nbformat 4.5 get new ids at each load.
    const alike = this.#cells.filter(
      (cell) => !latest.has(cell.model.id) && cell.model.sharedModel.getSource() === code,
    );
    const found = withId() ?? (alike.length === 1 ? alike[0] : null);
    if (found || !isUnsaved || code === null) return found;

    const notebook = this.#panel.context.model.sharedModel;
    const index = notebook.cells.findIndex((cell) => cell.getId() === above) + 1;
    const place = index > 0 || above === null ? index : notebook.cells.length;
    notebook.insertCell(place, { id, cell_type: "code", source: code, metadata: {} });
    return withId();
  }
}
