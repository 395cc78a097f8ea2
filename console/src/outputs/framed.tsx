import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { isReachable } from "../api/client";
import type { Content, Order, Report } from "../frame/message";
import { useStore } from "../lib/store";
import { scheme } from "../lib/theme";

const TALLEST_PX = 640;

/** A kernel's markup, in a frame that has no way to this origin. `children` stand in for it if it
 * turns out blank. `content` should keep its identity for as long as it is the same. */
export function Framed({ content, children }: { content: Content; children?: ComponentChildren }) {
  const frame = useRef<HTMLIFrameElement>(null);
  const [loads, setLoads] = useState(0);
  const [report, setReport] = useState<Report | null>(null);
  const colors = useStore(scheme);
  const isConnected = useStore(isReachable);

  useLayoutEffect(() => {
    function onMessage(event: MessageEvent<Partial<Report> | null>): void {
      if (!event.source || event.source !== frame.current?.contentWindow) return;
      setReport({
        height: Math.min(Number(event.data?.height) || 0, TALLEST_PX),
        isBlank: event.data?.isBlank === true,
      });
    }
    addEventListener("message", onMessage);
    return () => removeEventListener("message", onMessage);
  }, []);
  useLayoutEffect(() => {
    if (loads === 0) return;
    frame.current?.contentWindow?.postMessage({ content, scheme: colors } satisfies Order, "*");
  }, [loads, content, colors]);

  // One that could not load while the gateway was away is made afresh.
  return (
    <>
      {(isConnected || report) && (
        <iframe
          ref={frame}
          class="framed"
          title="Output"
          src="console/frame.html"
          sandbox="allow-scripts"
          loading="lazy"
          tabIndex={report?.isBlank ? -1 : undefined}
          style={{ height: `${report?.isBlank ? 0 : (report?.height ?? 20)}px` }}
          onLoad={() => setLoads((count) => count + 1)}
        />
      )}
      {report?.isBlank && children}
    </>
  );
}
