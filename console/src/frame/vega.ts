// Draws a Vega or Vega-Lite chart, such as Altair's, from its data. This is bundled as vega.js.

import { type Loader, parse, type Spec, View } from "vega";
import { expressionInterpreter } from "vega-interpreter";
import { compile, type TopLevelSpec } from "vega-lite";

export type DrawChart = typeof drawChart;

/** Returns false for a chart whose data lies elsewhere. */
async function drawChart(element: HTMLElement, chart: unknown, isLite: boolean): Promise<boolean> {
  // Altair's type does not end in "+json", so a notebook holds it as text.
  const given = typeof chart === "string" ? JSON.parse(chart) : chart;
  const spec = isLite ? compile(given as TopLevelSpec).spec : (given as Spec);
  const box = document.createElement("div");
  let lacksData = false;

  // Links and pictures are asked of `sanitize`, so a chart gets neither.
  const refuse = () => Promise.reject(new Error("a chart may load nothing"));
  const loader: Loader = {
    sanitize: refuse,
    http: refuse,
    file: refuse,
    load() {
      lacksData = true;
      return refuse();
    },
  };

  box.className = "chart";
  element.replaceChildren(box);

  // Expressions are interpreted, since the frame may not turn text into code.
  await new View(parse(spec, {}, { ast: true }), {
    expr: expressionInterpreter,
    renderer: "svg",
    container: box,
    hover: true,
    loader,
  }).runAsync();
  return !lacksData;
}

Object.assign(window, { drawChart });
