import { ask, pause } from "./record.js";

const POLL_MS = 200;
const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";

// Shows an execution in a cell, from its first output to its end, by reading the gateway's record.
// To the cell's output area it is the future of a request, so running the cell again disposes it.
class Replay {
  isDisposed = false;
  onIOPub; // the output area sets these two
  onStdin;
  #cell;
  #kernel;
  #finish;
  #prompt = null;

  constructor(cell, kernel) {
    this.#cell = cell;
    this.#kernel = kernel;
    this.msg = { header: {} };
    this.done = new Promise((resolve) => {
      this.#finish = resolve;
    });
    cell.outputArea.future = this;
    cell.model.trusted = true; // as for any output that comes from the kernel
  }

  dispose() {
    this.isDisposed = true;
    this.#finish();
  }

  sendInputReply(content, parent) {
    this.#kernel.sendInputReply(content, parent);
  }

  // `key` names the execution, or is null if its request never arrived. Nothing is asked until
  // `turn` resolves.
  async show(key, turn) {
    const { model } = this.#cell;
    const isWanted = () => !this.isDisposed && !model.isDisposed;
    await pause(0); // lets the cell finish with the future that this replaced
    if (!isWanted()) return turn;
    model.executionState = "running";
    await turn;

    let page = null;
    for (let after = 0; key !== null; after = page.after) {
      page = await ask(this.#kernel, "cellblock_outputs_request", { key, after }, isWanted);
      if (!page) break;
      for (const output of page.outputs) this.#add(output.msg_type, output.content);
      if (page.has_more) continue;
      if (page.is_finished) break;
      this.#showPrompt(page.prompt);
      await pause(POLL_MS);
    }
    if (isWanted()) this.#end(page, key);
  }

  #add(type, content) {
    // The record follows a widget's text, and a live widget follows its own state.
    if (type === "update_display_data" && content.data?.[WIDGET_VIEW]) return;
    this.onIOPub({ header: { msg_type: type }, content });
  }

  #showPrompt(prompt) {
    if (!prompt || prompt.header.msg_id === this.#prompt) return;
    this.#prompt = prompt.header.msg_id;
    this.onStdin(prompt);
  }

  #end(page, key) {
    const { model } = this.#cell;
    if (!page) {
      const text =
        key === null
          ? "The connection was lost as this cell was sent, and it never arrived. Run it again."
          : "The rest of this cell's output could not be fetched.";
      this.#add("stream", { name: "stderr", text: `[cellblock] ${text}\n` });
    }
    this.#add("status", { execution_state: "idle" });
    this.#kernel.removeInputGuard();
    model.executionCount = page?.execution_count ?? null;
    model.executionState = "idle";
    this.#finish();
  }
}

// Takes pairs of a cell and a key. Cells run in order, so one at a time is enough to ask about.
export function replayAll(kernel, pairs) {
  let turn = null;
  for (const [cell, key] of pairs.sort((one, other) => one[1] - other[1])) {
    turn = new Replay(cell, kernel).show(key, turn);
  }
}
