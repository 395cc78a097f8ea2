// Sets LaTeX as MathML, alone or within Markdown. What comes out is markup that is yet to be cleaned.

import { Marked } from "marked";
import type Temml from "temml";
import "temml/dist/Temml-Local.css";
import { loadLibrary } from "./libraries";

// As in Pandoc, a single dollar must touch its formula, so that two prices stay as they are.
const FORMULA = new RegExp(
  [
    /\$\$(?<block>[\s\S]+?)\$\$/,
    /\\\[(?<bracketed>[\s\S]+?)\\\]/,
    /(?<environment>\\begin\{(?<name>[a-zA-Z]+\*?)\}[\s\S]+?\\end\{\k<name>\})/,
    /\$(?!\s)(?<inline>(?:\\[\s\S]|[^\\$])+?)(?<!\s)\$(?!\d)/,
    /\\\((?<enclosed>[\s\S]+?)\\\)/,
  ]
    .map(({ source }) => source)
    .join("|"),
);
const AT_START = new RegExp(`^(?:${FORMULA.source})`);

const loadTemml = () => loadLibrary<typeof Temml>("temml.js", "temml");

function render(temml: typeof Temml, formula: string): string {
  const { block, bracketed, environment, inline, enclosed } = AT_START.exec(formula)?.groups ?? {};
  const apart = block ?? bracketed ?? environment;

  return temml.renderToString(apart ?? inline ?? enclosed ?? "", { displayMode: Boolean(apart) });
}

export async function markdownToMarkup(text: string): Promise<string> {
  const marked = new Marked();
  const temml = FORMULA.test(text) && (await loadTemml());

  if (temml) {
    marked.use({
      extensions: [
        {
          name: "formula",
          level: "inline",
          start: (rest) => /\$|\\begin/.exec(rest)?.index,
          tokenizer(rest) {
            // In Markdown, a backslash before a bracket only escapes it.
            const raw = /^\\[[(]/.test(rest) ? null : AT_START.exec(rest)?.[0];

            return raw ? { type: "formula", raw } : undefined;
          },
          renderer: ({ raw }) => render(temml, raw),
        },
      ],
    });
  }
  return marked.parse(text);
}

/** Text with formulas in it, or else one bare formula. */
export async function latexToMarkup(text: string): Promise<string> {
  const temml = await loadTemml();
  const plain = (words: string) => words.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

  // One formula from end to end may have spaces within its dollars.
  const whole = /^\$([^$]+)\$$/.exec(text.trim())?.[1];
  let markup = "";
  let end = 0;

  if (whole || !FORMULA.test(text)) return temml.renderToString(whole ?? text);
  for (const { 0: formula, index } of text.matchAll(new RegExp(FORMULA, "g"))) {
    markup += plain(text.slice(end, index)) + render(temml, formula);
    end = index + formula.length;
  }
  return markup + plain(text.slice(end));
}
