import { useEffect } from "preact/hooks";
import { Store } from "./store";

// The place within the console is the address's fragment, as in #/sessions/ID/files/data/a.csv.

/** Segments stay percent-encoded, since a file's name need not be UTF-8. Some go into the API's
 * addresses, so any that a browser would take for a step up, or for the path's end, is dropped. */
function read(): string[] {
  return location.hash
    .slice(1)
    .split("/")
    .filter((segment) => /^[^\\?#]+$/.test(segment) && !/^(\.|%2e){1,2}$/i.test(segment));
}

export const route = new Store(read());

addEventListener("hashchange", () => route.set(read()));

export function go(href: string): void {
  location.hash = href;
}

/** Changes the address without adding to the history. */
export function replaceAddress(hash: string): void {
  history.replaceState(null, "", location.pathname + hash);
  route.set(read());
}

export function sessionHref(id: string, ...rest: string[]): string {
  return ["#/sessions", id, ...rest].join("/");
}

export function encodePath(path: string): string {
  return path.split("/").map(encodeURIComponent).join("/");
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · cellblock`;
  }, [title]);
}
