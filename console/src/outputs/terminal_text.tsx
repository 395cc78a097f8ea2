import Anser from "anser";
import { useMemo } from "preact/hooks";
import { count } from "../lib/format";

const MOST_SHOWN = 200_000;
const MOST_SPANS = 5000;

/** Carries out carriage returns, by which a progress bar redraws its line. */
function settle(text: string): string {
  if (!text.includes("\r")) return text;
  return text
    .split("\n")
    .map((line) =>
      line.split("\r").reduceRight((shown, under) => shown + under.slice(shown.length)),
    )
    .join("\n");
}

function classOf({ fg, bg, decorations }: Anser.AnserJsonEntry): string {
  return [fg, bg && "ansi-marked", ...decorations.map((each) => `ansi-${each}`)]
    .filter(Boolean)
    .join(" ");
}

function draw(text: string) {
  const pieces = Anser.ansiToJson(settle(text.slice(-MOST_SHOWN)), {
    use_classes: true,
    remove_empty: true,
  });

  if (pieces.length > MOST_SPANS) return pieces.map((piece) => piece.content).join("");
  return pieces.map((piece, index) => (
    <span key={index} class={classOf(piece)}>
      {piece.content}
    </span>
  ));
}

/** A program's output, in its colours. Of a very long one, the end. */
export function TerminalText({ text, kind = "" }: { text: string; kind?: string }) {
  const drawn = useMemo(() => draw(text), [text]);

  return (
    <div class={`terminal-text ${kind}`}>
      <pre>
        {text.length > MOST_SHOWN && (
          <span class="muted">
            [the first {count(text.length - MOST_SHOWN)} characters are not shown]{"\n"}
          </span>
        )}
        {drawn}
      </pre>
    </div>
  );
}
