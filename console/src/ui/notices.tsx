import { Store, useStore } from "../lib/store";
import { Icon } from "./icon";

const SHOWN_MS = 6000;
const MOST_SHOWN = 4;

interface Notice {
  text: string;
  isFailure: boolean;
}

const notices = new Store<Notice[]>([]);
const dismiss = (notice: Notice) => notices.set(notices.value.filter((each) => each !== notice));

/** The gateway's messages begin in lower case, and have no full stop. */
export function sentence(error: unknown): string {
  const text = error instanceof Error ? error.message : String(error);

  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
}

function show(notice: Notice): void {
  const others = notices.value.filter((each) => each.text !== notice.text);

  notices.set([...others, notice].slice(-MOST_SHOWN));
}

export function tell(text: string): void {
  const notice = { text, isFailure: false };

  show(notice);
  setTimeout(() => dismiss(notice), Math.max(SHOWN_MS, text.length * 80));
}

/** It stays until it is dismissed. */
export function tellFailure(error: unknown): void {
  show({ text: sentence(error), isFailure: true });
}

export function Notices() {
  return (
    <div class="notices" aria-live="polite">
      {useStore(notices).map((notice) => (
        <div key={notice.text} class={notice.isFailure ? "notice failure" : "notice"}>
          <span>{notice.text}</span>
          <button type="button" class="plain" aria-label="Dismiss" onClick={() => dismiss(notice)}>
            <Icon name="close" />
          </button>
        </div>
      ))}
    </div>
  );
}
