import { request } from "../api/client";
import { useLoaded } from "../api/polling";
import type { FileEntry } from "../api/types";
import { bytes } from "../lib/format";
import { Code } from "../ui/code";
import { Await, Empty } from "../ui/layout";

// A file is shown as text or in an img. Neither runs anything, whatever the file holds.

const MOST_TEXT_BYTES = 256 * 1024;
const MOST_PICTURE_BYTES = 16 * 1024 * 1024;

const PICTURE_TYPES = new Map([
  ["png", "image/png"],
  ["jpg", "image/jpeg"],
  ["jpeg", "image/jpeg"],
  ["gif", "image/gif"],
  ["webp", "image/webp"],
  ["svg", "image/svg+xml"],
]);

type Content = { picture: string } | { text: string } | null;

const extensionOf = (name: string) => name.split(".").pop()?.toLowerCase() ?? "";

/** Not a blob address, which would have this origin if it were opened in a tab. */
function toDataAddress(blob: Blob): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();

    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

/** Null for bytes that are no text. */
function decode(data: Uint8Array, isWhole: boolean): string | null {
  const mark = String(data.subarray(0, 2));
  const encoding = mark === "255,254" ? "utf-16le" : mark === "254,255" ? "utf-16be" : "utf-8";
  const text = new TextDecoder(encoding).decode(data, { stream: !isWhole });

  return text.includes("\0") ? null : text;
}

async function read(path: string, { name, size }: FileEntry): Promise<Content> {
  const type = size <= MOST_PICTURE_BYTES ? PICTURE_TYPES.get(extensionOf(name)) : undefined;

  if (size === 0) return { text: "" };

  const headers = { Range: `bytes=0-${(type ? MOST_PICTURE_BYTES : MOST_TEXT_BYTES) - 1}` };
  const data = await (await request("GET", path, { headers })).arrayBuffer();
  if (type) return { picture: await toDataAddress(new Blob([data], { type })) };

  const text = decode(new Uint8Array(data), size <= MOST_TEXT_BYTES);
  return text === null ? null : { text };
}

export function FileView({ path, entry }: { path: string; entry: FileEntry }) {
  const loaded = useLoaded(() => read(path, entry), 0, `${entry.modified_at} ${entry.size}`);

  return (
    <Await loaded={loaded}>
      {(content) => {
        if (!content) return <Empty title={`A binary file of ${bytes(entry.size)}`} />;
        if (entry.size === 0) return <Empty title="An empty file" />;
        return (
          <div class="card file">
            {"picture" in content ? (
              <img class="picture" src={content.picture} alt={entry.name} />
            ) : (
              <Code text={content.text} language={extensionOf(entry.name)} />
            )}
            {"text" in content && entry.size > MOST_TEXT_BYTES && (
              <p class="muted">
                This is the first {bytes(MOST_TEXT_BYTES)} of {bytes(entry.size)}.
              </p>
            )}
          </div>
        );
      }}
    </Await>
  );
}
