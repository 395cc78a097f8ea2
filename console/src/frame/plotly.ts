// Draws a Plotly figure from its data, with our own copy of the library.

import { loadLibrary } from "./libraries";

interface Trace {
  type?: string;
}

interface Plotly {
  react(element: HTMLElement, data: Trace[], layout: object, config: object): Promise<unknown>;
  PlotSchema: { get(): { traces: Record<string, unknown> } };
}

/** Returns false for a kind that the bundle lacks, such as a map or a surface. */
export async function drawFigure(element: HTMLElement, figure: unknown): Promise<boolean> {
  const { data, layout } = figure as { data: Trace[]; layout?: { height?: number } };
  const traces = data.map((trace) => ({
    ...trace,
    type: !trace.type || trace.type === "scattergl" ? "scatter" : trace.type,
  }));
  const plotly = await loadLibrary<Plotly>("plotly.js", "Plotly");
  const known = plotly.PlotSchema.get().traces;

  if (!traces.every(({ type }) => Object.hasOwn(known, type))) return false;
  element.style.height = `${Number(layout?.height) || 400}px`;
  await plotly.react(element, traces, layout ?? {}, { responsive: true, displayModeBar: false });
  return true;
}
