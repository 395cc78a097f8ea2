import { useLayoutEffect, useRef } from "preact/hooks";

/** Runs `act` for a key that is pressed by itself, outside any field or dialog. */
export function useShortcut(key: string, act: () => void): void {
  const latest = useRef(act);

  latest.current = act;
  useLayoutEffect(() => {
    function onKeyDown(event: KeyboardEvent): void {
      const isTaken = (event.target as Element).closest("input, textarea, select, dialog");

      if (event.key !== key || isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      latest.current();
    }
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, [key]);
}
