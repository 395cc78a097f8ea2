// Shows one output's markup. This document is sandboxed: it has an origin of its own, runs only the
// gateway's scripts, and may load nothing else.

import DOMPurify from "dompurify";
import { loadLibrary } from "./libraries";
import { latexToMarkup, markdownToMarkup } from "./math";
import type { Content, Order, Report } from "./message";
import { drawFigure } from "./plotly";
import type { DrawChart } from "./vega";
import "./frame.css";

const output = document.getElementById("output") as HTMLElement;
let isBlank = false;

// No content policy stops a browser from connecting ahead to the host of a link.
DOMPurify.addHook("afterSanitizeAttributes", (element) => {
  if (element.localName !== "a" && element.localName !== "area") return;
  element.setAttribute("title", element.getAttribute("href") ?? "");
  element.removeAttribute("href");
  element.removeAttribute("xlink:href");
});

function showMarkup(html: string): boolean {
  const options = { FORCE_BODY: true, FORBID_TAGS: ["form"], RETURN_DOM_FRAGMENT: true as const };

  output.replaceChildren(DOMPurify.sanitize(html, options) ?? "");
  // biome-ignore lint/performance/useDomNodeTextContent: the text of a style sheet must not count
  const hasText = output.innerText.trim() !== "";

  return hasText || output.querySelector("img, svg, hr, progress, math") !== null;
}

async function show(content: Content): Promise<boolean> {
  switch (content.kind) {
    case "html":
      return showMarkup(content.text);
    case "markdown":
      return showMarkup(await markdownToMarkup(content.text));
    case "latex":
      return showMarkup(await latexToMarkup(content.text));
    case "plotly":
      return drawFigure(output, content.figure);
    default: {
      const drawChart = await loadLibrary<DrawChart>("vega.js", "drawChart");

      return drawChart(output, content.figure, content.kind === "vega-lite");
    }
  }
}

function report(): void {
  const height = Math.ceil(output.getBoundingClientRect().height);

  parent.postMessage({ height, isBlank } satisfies Report, "*");
}

addEventListener("message", async (event: MessageEvent<Order>) => {
  if (event.source !== parent) return;
  document.documentElement.style.colorScheme = event.data.scheme;
  isBlank = !(await show(event.data.content).catch(() => false));
  report();
});
new ResizeObserver(report).observe(output);
