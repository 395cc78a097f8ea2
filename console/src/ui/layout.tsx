import type { ComponentChildren } from "preact";
import type { Loaded } from "../api/polling";
import { ago, fullTime } from "../lib/format";
import { sentence } from "./notices";

interface Children {
  children?: ComponentChildren;
}

export function Empty({ title, children }: { title: string } & Children) {
  return (
    <div class="empty">
      <h3>{title}</h3>
      {children}
    </div>
  );
}

export function Card(props: { title: string; tools?: ComponentChildren } & Children) {
  return (
    <section class="card" aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        <div class="row">{props.tools}</div>
      </header>
      {props.children}
    </section>
  );
}

/** An empty heading is that of a column of buttons. */
export function Table({ headings, children }: { headings: string[] } & Children) {
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {headings.map((heading) => (
              <th key={heading} aria-label={heading ? undefined : "Actions"}>
                {heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

export function Problem({ error }: { error: unknown }) {
  return (
    <p class="problem" role="alert">
      {sentence(error)}
    </p>
  );
}

/** Shows what has been loaded, or why it could not be. */
export function Await<T>(props: { loaded: Loaded<T>; children: (data: T) => ComponentChildren }) {
  const { data, error } = props.loaded;

  if (error) return <Problem error={error} />;
  return data === undefined ? <p class="loading">Loading…</p> : props.children(data);
}

export function Ago({ time }: { time: string }) {
  return (
    <time dateTime={time} title={fullTime(time)}>
      {ago(time)}
    </time>
  );
}

export type Tone = "good" | "active" | "warning" | "bad" | "quiet";

export function Status({ tone, children }: { tone: Tone } & Children) {
  return <span class={`status ${tone}`}>{children}</span>;
}
