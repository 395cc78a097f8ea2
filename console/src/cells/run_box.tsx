import { useRef, useState } from "preact/hooks";
import { get, postOnce } from "../api/client";
import { useLoaded } from "../api/polling";
import type { Session } from "../api/types";
import { Form } from "../ui/action";
import { useShortcut } from "../ui/shortcut";

const MOST_ROWS = 12;

// What has been typed outlasts a look at another tab.
const drafts = new Map<string, string>();

async function listKernels(session: Session): Promise<string[]> {
  // To list an image's kernels the gateway may have to pull it.
  if (session.image) return session.kernels.map(({ name }) => name);

  const { kernels } = await get<{ kernels: { name: string }[] }>("kernels", {
    profile: session.profile,
  });
  return kernels.map(({ name }) => name);
}

export function RunBox({ session, onSent }: { session: Session; onSent(): void }) {
  const [code, showCode] = useState(drafts.get(session.id) ?? "");
  const field = useRef<HTMLTextAreaElement>(null);
  const listed = useLoaded(() => listKernels(session)).data ?? [];
  const kernels = [...new Set([session.kernel ?? [], listed].flat())];

  function setCode(text: string): void {
    drafts.set(session.id, text);
    showCode(text);
  }

  async function send(fields: FormData): Promise<void> {
    const sent = String(fields.get("code"));

    if (!sent.trim()) return;
    await postOnce(`sessions/${session.id}/execute`, {
      code: sent,
      kernel: fields.get("kernel"),
      mode: "detach",
    });
    if (drafts.get(session.id) === sent) setCode("");
    onSent();
  }

  useShortcut("/", () => field.current?.focus());
  return (
    <Form class="run-box" submit={send}>
      <textarea
        ref={field}
        name="code"
        aria-label="Code"
        placeholder={`Code (Shift+Enter)${session.state === "stopped" ? ", which wakes the session" : ""}`}
        rows={Math.min(code.split("\n").length, MOST_ROWS)}
        spellcheck={false}
        autocapitalize="off"
        value={code}
        onInput={(event) => setCode(event.currentTarget.value)}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || !(event.shiftKey || event.ctrlKey || event.metaKey)) return;
          event.preventDefault();
          event.currentTarget.form?.requestSubmit();
        }}
      />
      <select name="kernel" aria-label="Kernel">
        {kernels.map((name) => (
          <option key={name}>{name}</option>
        ))}
      </select>
      <button type="submit" class="primary">
        Run
      </button>
    </Form>
  );
}
