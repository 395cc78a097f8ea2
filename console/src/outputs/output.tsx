import { useErrorBoundary, useMemo } from "preact/hooks";
import type { Bundle, DisplayOutput, Output } from "../api/types";
import { Code } from "../ui/code";
import { contentOf, isScaffolding, textOf } from "./content";
import { Framed } from "./framed";
import { TerminalText } from "./terminal_text";

const MOST_OUTPUTS = 200;
const BOKEH = "application/vnd.bokehjs_exec.v0+json";
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** In an img, an SVG runs no script and loads nothing. A data address has no origin either. */
function pictureOf(data: Bundle): string | null {
  const type = PICTURES.find((each) => each in data);
  const svg = textOf(data["image/svg+xml"]);

  if (type) return `data:${type};base64,${textOf(data[type])}`;
  if (!svg) return null;

  // Jupyter sets an SVG within HTML, where it needs no namespace.
  const whole = / xmlns\s*=/.test(svg.replace(/\s/g, " "))
    ? svg
    : svg.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"');
  return `data:image/svg+xml,${encodeURIComponent(whole.replace(/\p{Surrogate}/gu, "\ufffd"))}`;
}

function Plain({ data, isStandIn }: { data: Bundle; isStandIn: boolean }) {
  const picture = useMemo(() => pictureOf(data), [data]);
  const text = textOf(data["text/plain"]) || textOf(data["text/latex"]);
  const needsScripts =
    isStandIn || Object.keys(data).some((type) => /javascript|widget-view/.test(type));

  if (picture) return <img class="picture" src={picture} alt={text || "A picture"} />;
  if ("application/json" in data) {
    return <Code text={JSON.stringify(data["application/json"], null, 2)} language="json" />;
  }
  return (
    <>
      {text && <TerminalText text={text} />}
      {needsScripts && (
        <p class="muted">
          {BOKEH in data ? "A Bokeh figure is not" : "Not"} drawn here, where a kernel's scripts
          never run and nothing is fetched. JupyterLab draws it.
        </p>
      )}
    </>
  );
}

function Display({ data }: DisplayOutput) {
  const content = useMemo(() => contentOf(data), [data]);

  if (isScaffolding(data)) return null;
  if (!content || PICTURES.some((type) => type in data)) {
    return <Plain data={data} isStandIn={false} />;
  }
  return (
    <Framed content={content}>
      <Plain data={data} isStandIn />
    </Framed>
  );
}

function OneOutput({ output }: { output: Output }) {
  if (output.output_type === "stream") {
    const kind = output.name === "stderr" ? "stderr" : "";

    return <TerminalText text={textOf(output.text)} kind={kind} />;
  }
  if (output.output_type === "error") {
    const text = output.traceback.join("\n") || `${output.ename}: ${output.evalue}`;

    return <TerminalText text={text} kind="traceback" />;
  }
  return <Display {...output} />;
}

/** A malformed output must not take the page with it. One that has not changed is not drawn again. */
function Guarded({ output }: { output: Output }) {
  const [error] = useErrorBoundary();
  const drawn = useMemo(() => <OneOutput output={output} />, [output]);

  return error ? <p class="muted">This output could not be shown.</p> : drawn;
}

export function Outputs({ outputs }: { outputs: Output[] }) {
  const skipped = Math.max(outputs.length - MOST_OUTPUTS, 0);

  if (outputs.length === 0) return null;
  return (
    <div class="outputs">
      {skipped > 0 && <p class="muted">The notebook has {skipped} earlier outputs.</p>}
      {outputs.slice(skipped).map((output, index) => (
        <Guarded key={skipped + index} output={output} />
      ))}
    </div>
  );
}
