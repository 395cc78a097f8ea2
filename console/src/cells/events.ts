import { keyedAddress } from "../api/client";
import type { DisplayOutput, Execution, Output } from "../api/types";
import { textOf } from "../outputs/content";

const REDRAW_MS = 60;

interface Handlers {
  onOutputs(outputs: Output[]): void;
  /** With null, the stream broke off. */
  onEnd(execution: Execution | null): void;
}

function append(outputs: Output[], next: Output): void {
  const last = outputs.at(-1);

  if (next.output_type === "stream" && last?.output_type === "stream" && last.name === next.name) {
    outputs[outputs.length - 1] = { ...last, text: textOf(last.text) + textOf(next.text) };
  } else {
    outputs.push(next);
  }
}

function update(outputs: Output[], next: DisplayOutput): Output[] {
  const id = next.transient?.display_id;

  return outputs.map((each) =>
    "transient" in each && each.transient?.display_id === id ? { ...each, data: next.data } : each,
  );
}

/** Streams an execution's outputs from their start. Returns what stops it. */
export function followExecution(path: string, handlers: Handlers): () => void {
  const source = new EventSource(keyedAddress(`${path}/events`));
  let outputs: Output[] = [];
  let timer = 0;

  function stop(): void {
    source.close();
    clearTimeout(timer);
  }

  function end(execution: Execution | null): void {
    stop();
    handlers.onEnd(execution);
  }

  function onChange<T>(name: string, apply: (data: T) => void): void {
    source.addEventListener(name, (event) => {
      apply(JSON.parse(event.data));
      timer ||= setTimeout(() => {
        timer = 0;
        handlers.onOutputs([...outputs]);
      }, REDRAW_MS);
    });
  }

  onChange<Output>("output", (output) => append(outputs, output));
  onChange<DisplayOutput>("update_display", (display) => {
    outputs = update(outputs, display);
  });
  onChange("clear_output", () => {
    outputs = [];
  });
  source.addEventListener("done", (event) => end(JSON.parse(event.data)));
  source.addEventListener("problem", () => end(null));
  source.addEventListener("error", () => end(null));
  return stop;
}
