import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import "@xterm/xterm/css/xterm.css";
import { get, isMissing, keyedAddress, post } from "../api/client";
import type { Command } from "../api/types";

const RECONNECT_MS = 1000;
const CLOSE_NORMAL = 1000;

// A WebSocket cannot be slowed from a page, so past this a flood is dropped by joining afresh.
const MOST_UNDRAWN_BYTES = 32 * 1024 * 1024;

export type LinkState = "connecting" | "open" | "ended";

interface Handlers {
  onState(state: LinkState): void;
  /** The user has asked for the keyboard back. */
  onLeave(): void;
}

/** Shows the terminal of the command at `path` in `element`, and joins it again after an outage.
 * Returns what closes it; the command runs on. */
export function joinTerminal(element: HTMLElement, path: string, handlers: Handlers): () => void {
  const style = getComputedStyle(element);
  const terminal = new Terminal({
    fontFamily: style.fontFamily,
    fontSize: 13,
    scrollback: 5000,
    theme: { background: style.backgroundColor, foreground: style.color },
  });
  const fit = new FitAddon();
  const observer = new ResizeObserver(() => fit.fit());
  let socket: WebSocket;
  let timer = 0;
  let undrawn = 0;
  let isClosed = false;

  const send = (data: string | Uint8Array<ArrayBuffer>) =>
    socket.readyState === WebSocket.OPEN && socket.send(data);
  const resize = () =>
    post(`${path}/resize`, { rows: terminal.rows, columns: terminal.cols }).catch(() => {});

  function connect(): void {
    socket = new WebSocket(keyedAddress(`${path}/terminal`).replace(/^http/, "ws"));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      terminal.write("\x1bc"); // the gateway begins with all that it has kept
      void resize();
      handlers.onState("open");
    };
    socket.onmessage = ({ data }: MessageEvent<ArrayBuffer>) => {
      if (undrawn > MOST_UNDRAWN_BYTES) return socket.close(4000);
      undrawn += data.byteLength;
      terminal.write(new Uint8Array(data), () => {
        undrawn -= data.byteLength;
      });
    };
    socket.onclose = ({ code }) => {
      handlers.onState(code === CLOSE_NORMAL ? "ended" : "connecting");
      if (code !== CLOSE_NORMAL) timer = setTimeout(reconnect, RECONNECT_MS);
    };
  }

  /** A page is not told why a WebSocket failed, so it asks. */
  async function reconnect(): Promise<void> {
    const hasEnded = await get<Command>(path).then(({ status }) => status !== "running", isMissing);

    if (isClosed) return;
    if (hasEnded) handlers.onState("ended");
    else connect();
  }

  terminal.loadAddon(fit);
  terminal.open(element);
  fit.fit();
  terminal.attachCustomKeyEventHandler((event) => {
    if (event.key !== "Escape" || !event.shiftKey) return true;
    event.preventDefault();
    handlers.onLeave();
    return false;
  });
  terminal.onData(send);
  terminal.onBinary((text) => send(Uint8Array.from(text, (each) => each.charCodeAt(0))));
  terminal.onResize(resize);
  terminal.focus();
  observer.observe(element);
  connect();
  return () => {
    isClosed = true;
    clearTimeout(timer);
    observer.disconnect();
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
    terminal.dispose();
  };
}
