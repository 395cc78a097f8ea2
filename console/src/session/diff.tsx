const MOST_LINES = 3000;

interface Line {
  kind: "hunk" | "added" | "removed" | "same" | "note";
  text: string;
  before?: number;
  after?: number;
}

/** The hunks of one file's patch, with their lines numbered. */
function parse(patch: string): Line[] {
  const lines: Line[] = [];
  let isInHunk = false;
  let before = 0;
  let after = 0;

  for (const text of patch.split("\n", MOST_LINES + 10)) {
    const hunk = /^@@ -(\d+)(?:,\d+)? \+(\d+)/.exec(text);

    isInHunk = hunk !== null || (isInHunk && !text.startsWith("diff "));
    if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      lines.push({ kind: "hunk", text });
    } else if (!isInHunk) {
      if (/^(old|new) mode |^new file mode (?!100644)|^GIT binary/.test(text)) {
        lines.push({ kind: "note", text });
      }
    } else if (text.startsWith("+")) lines.push({ kind: "added", text, after: after++ });
    else if (text.startsWith("-")) lines.push({ kind: "removed", text, before: before++ });
    else if (text.startsWith("\\")) lines.push({ kind: "note", text });
    else if (text) lines.push({ kind: "same", text, before: before++, after: after++ });
  }
  return lines;
}

/** What reorders or hides text is spelled out, since a person decides by this what to apply. */
function visible(text: string): string {
  return text
    .replace(/\r$/, "")
    .replace(
      /(?!\t)[\p{Cc}\p{Bidi_Control}]/gu,
      (each) => `<U+${each.charCodeAt(0).toString(16)}>`,
    );
}

export function Diff({ patch }: { patch: string }) {
  const isCut = patch.split("\n", MOST_LINES + 11).length > MOST_LINES + 10;

  return (
    <div class="diff">
      <table>
        <tbody>
          {parse(patch).map((line, index) => (
            <tr key={index} class={line.kind}>
              <td>{line.before}</td>
              <td>{line.after}</td>
              <td>{visible(line.text)}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {isCut && <p class="verdict">This is only the start. Download the patch for the rest.</p>}
    </div>
  );
}
