import type { Bundle } from "../api/types";
import type { Content } from "../frame/message";

// Chooses what of a display goes to the frame.

const PLOTLY = "application/vnd.plotly.v1+json";
const VEGA = /^application\/vnd\.vega(lite)?\.v\d+[+.]json$/;

// Altair's HTML is a script that ends by calling a function on the chart and some options.
const ALTAIR_CALL = /\n {2}\}\)\((\{.*\})\);\n<\/script>/;

/** Text comes whole or as lines. A kernel may send anything. */
export function textOf(value: unknown): string {
  if (Array.isArray(value)) return value.filter((line) => typeof line === "string").join("");
  return typeof value === "string" ? value : "";
}

function altairChartIn(html: string): Content | null {
  const written = html.includes("vegaEmbed") && ALTAIR_CALL.exec(html)?.[1];

  if (!written) return null;
  try {
    const [figure, { mode }] = JSON.parse(`[${written}]`);

    return { kind: mode === "vega" ? "vega" : "vega-lite", figure };
  } catch {
    return null;
  }
}

export function contentOf(data: Bundle): Content | null {
  const vega = Object.keys(data).find((type) => VEGA.test(type));
  const html = textOf(data["text/html"]);

  if (PLOTLY in data) return { kind: "plotly", figure: data[PLOTLY] };
  if (vega) return { kind: vega.includes("lite") ? "vega-lite" : "vega", figure: data[vega] };
  if (html) return altairChartIn(html) ?? { kind: "html", text: html };
  if ("text/markdown" in data) return { kind: "markdown", text: textOf(data["text/markdown"]) };
  return "text/latex" in data ? { kind: "latex", text: textOf(data["text/latex"]) } : null;
}

/** Bokeh sends its loader, a banner, and an empty box for each figure, as outputs of their own. */
export function isScaffolding(data: Bundle): boolean {
  return (
    "application/vnd.bokehjs_load.v0+json" in data ||
    /class="bk-notebook-logo"|^\s*<div [^<>]{0,200}data-root-id=[^<>]{0,200}><\/div>\s*$/.test(
      textOf(data["text/html"]),
    )
  );
}
