import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { tell, tellFailure } from "./notices";

/** Runs one task at a time, and shows its failure. */
export function useAction(): [boolean, (task: () => Promise<unknown>) => Promise<void>] {
  const [isBusy, setBusy] = useState(false);
  const isRunning = useRef(false);

  async function run(task: () => Promise<unknown>): Promise<void> {
    if (isRunning.current) return;
    isRunning.current = true;
    setBusy(true);
    await task().catch(tellFailure);
    isRunning.current = false;
    setBusy(false);
  }
  return [isBusy, run];
}

interface Props {
  run: () => Promise<unknown>;
  class?: string;
  label?: string;
  disabled?: boolean;
  children: ComponentChildren;
}

/** A button for something that takes time. It keeps the focus while it is busy or disabled. */
export function Action(props: Props) {
  const [isBusy, run] = useAction();

  return (
    <button
      type="button"
      class={props.class}
      title={props.label}
      aria-label={props.label}
      aria-busy={isBusy}
      aria-disabled={props.disabled || isBusy}
      onClick={() => props.disabled || run(props.run)}
    >
      {props.children}
    </button>
  );
}

interface FormProps {
  submit: (fields: FormData, form: HTMLFormElement) => Promise<unknown>;
  class?: string;
  children: ComponentChildren;
}

export function Form(props: FormProps) {
  const [isBusy, run] = useAction();

  return (
    <form
      class={props.class}
      aria-busy={isBusy}
      onSubmit={(event) => {
        const form = event.currentTarget;

        event.preventDefault();
        void run(() => props.submit(new FormData(form), form));
      }}
    >
      {props.children}
    </form>
  );
}

/** Over plain HTTP to another host, a page has no navigator.clipboard. */
async function copy(text: string): Promise<void> {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);

  const onCopy = (event: ClipboardEvent) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", onCopy);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", onCopy);
  if (!isCopied) throw new Error("the browser would not copy it: select the text instead");
}

export function Copy({ text, what }: { text: string; what: string }) {
  return (
    <Action class="small" label={`Copy ${what}`} run={() => copy(text).then(() => tell("Copied."))}>
      Copy
    </Action>
  );
}
