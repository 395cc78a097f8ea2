import bash from "highlight.js/lib/languages/bash";
import json from "highlight.js/lib/languages/json";
import python from "highlight.js/lib/languages/python";
import r from "highlight.js/lib/languages/r";
import sql from "highlight.js/lib/languages/sql";
import typescript from "highlight.js/lib/languages/typescript";
import { createLowlight } from "lowlight";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";

// Some grammars take quadratic time.
const MOST_HIGHLIGHTED = 10_000;

const lowlight = createLowlight({ bash, json, python, r, sql, typescript });
lowlight.registerAlias({ r: ["ir"], typescript: ["deno", "js", "javascript"], json: ["ipynb"] });

type Token = ReturnType<typeof lowlight.highlight>["children"][number];

function draw(token: Token): ComponentChildren {
  if (token.type !== "element") return token.type === "text" ? token.value : null;
  return (
    <span class={(token.properties.className as string[]).join(" ")}>
      {token.children.map(draw)}
    </span>
  );
}

/** `language` is a language's name, a kernel's, or a file's extension. */
export function Code({ text, language }: { text: string; language: string }) {
  const tokens = useMemo(() => {
    const name = /python/.test(language) ? "python" : language.toLowerCase();
    const isKnown = /^[a-z]+$/.test(name) && name !== "constructor" && lowlight.registered(name);

    return isKnown && text.length <= MOST_HIGHLIGHTED
      ? lowlight.highlight(name, text).children.map(draw)
      : text;
  }, [text, language]);

  return <pre class="code">{tokens}</pre>;
}
