import { useMemo } from "preact/hooks";
import { post } from "../api/client";
import type { Cell, Execution, ExecutionStatus } from "../api/types";
import { duration } from "../lib/format";
import { encodePath, sessionHref } from "../lib/route";
import { Framed } from "../outputs/framed";
import { Outputs } from "../outputs/output";
import { Action } from "../ui/action";
import { Code } from "../ui/code";
import { Icon } from "../ui/icon";
import { Ago, Status, type Tone } from "../ui/layout";
import { sentence } from "../ui/notices";
import { isUnfinished } from "./timeline";

const MOST_FILES = 12;

const TONES: Record<ExecutionStatus, Tone> = {
  queued: "quiet",
  running: "active",
  ok: "good",
  error: "bad",
  died: "bad",
  timeout: "warning",
  interrupted: "warning",
  aborted: "warning",
};

/** What the outputs do not say of how it ended. */
function verdictOf({ error, outputs, limit, truncated }: Execution): string {
  const isShown = outputs.some((output) => output.output_type === "error");

  return [
    error?.evalue && !isShown && sentence(error.evalue),
    limit?.advice,
    truncated && "Some output was left out, at the session's limit.",
  ]
    .filter(Boolean)
    .join(" ");
}

export function ExecutionCell(props: { sessionId: string; execution: Execution }) {
  const { id, status, kernel, files, ...execution } = props.execution;
  const verdict = verdictOf(props.execution);

  return (
    <article class={`cell ${status}`} aria-label={`Cell, ${status}`}>
      <div class="count">[{status === "running" ? "*" : (execution.execution_count ?? " ")}]</div>
      <div class="body">
        <div class="source">
          <Code text={execution.code} language={kernel} />
          <div class="facts">
            {isUnfinished({ status }) ? (
              <Action
                class="small"
                run={() => post(`sessions/${props.sessionId}/executions/${id}/cancel`)}
              >
                Cancel
              </Action>
            ) : (
              <span>
                {kernel} · <Ago time={execution.created_at} /> · {duration(execution.duration_ms)}
              </span>
            )}
            <Status tone={TONES[status]}>{status}</Status>
          </div>
        </div>
        <Outputs outputs={execution.outputs} />
        {verdict && <p class="verdict">{verdict}</p>}
        {files.length > 0 && (
          <div class="row written">
            {files.slice(0, MOST_FILES).map((path) => (
              <a
                key={path}
                class="chip"
                href={sessionHref(props.sessionId, "files", encodePath(path))}
              >
                <Icon name="file" />
                {path}
              </a>
            ))}
            {files.length > MOST_FILES && <span class="muted">and others</span>}
          </div>
        )}
      </div>
    </article>
  );
}

function Markdown({ text }: { text: string }) {
  return <Framed content={useMemo(() => ({ kind: "markdown", text }), [text])} />;
}

export function NotebookCell({ cell, kernel }: { cell: Cell; kernel: string }) {
  const isCode = cell.cell_type === "code";

  return (
    <article class="cell" aria-label="Cell of the notebook">
      <div class="count">{isCode && `[${cell.execution_count ?? " "}]`}</div>
      <div class="body">
        {cell.cell_type === "markdown" ? (
          <div class="outputs">
            <Markdown text={cell.source} />
          </div>
        ) : (
          <div class="source">
            <Code text={cell.source} language={isCode ? kernel : "text"} />
          </div>
        )}
        <Outputs outputs={cell.outputs ?? []} />
      </div>
    </article>
  );
}
