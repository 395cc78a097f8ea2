import { useLayoutEffect, useRef } from "preact/hooks";
import { Store, useStore } from "../lib/store";

interface Question {
  title: string;
  text: string;
  /** On the button that agrees. */
  verb: string;
}

const asked = new Store<(Question & { answer(isAgreed: boolean): void }) | null>(null);

export function confirm(question: Question): Promise<boolean> {
  asked.value?.answer(false);
  return new Promise((answer) => asked.set({ ...question, answer }));
}

/** Cancel has the focus, and Escape chooses it. */
export function Confirmation() {
  const question = useStore(asked);
  const dialog = useRef<HTMLDialogElement>(null);

  useLayoutEffect(() => {
    if (question) dialog.current?.showModal();
  }, [question]);
  if (!question) return null;

  function answer(isAgreed: boolean): void {
    if (asked.value !== question) return;
    dialog.current?.close();
    question?.answer(isAgreed);
    asked.set(null);
  }

  return (
    <dialog key={question} ref={dialog} aria-labelledby="question" onClose={() => answer(false)}>
      <h2 id="question">{question.title}</h2>
      <p>{question.text}</p>
      <div class="row end">
        <button type="button" onClick={() => answer(false)}>
          Cancel
        </button>
        <button type="button" class="primary danger" onClick={() => answer(true)}>
          {question.verb}
        </button>
      </div>
    </dialog>
  );
}
