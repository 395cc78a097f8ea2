import { useEffect, useRef, useState } from "preact/hooks";
import { ApiError, Unreachable } from "./client";

const RETRY_MS = 1000;

export interface Poll {
  /** Runs the task again at once, or as soon as the present run has ended. */
  hurry(): void;
  stop(): void;
}

function isPassing(error: unknown): boolean {
  return error instanceof Unreachable || (error instanceof ApiError && error.status === 503);
}

/** Runs `task` now, and `everyMs` after each run, while the page can be seen. With 0 it runs until
 * the gateway has answered once. A slow task gets as much rest as it took. */
export function poll(task: () => Promise<unknown>, everyMs: number): Poll {
  let timer = 0;
  let isRunning = false;
  let isWanted = false;
  let isStopped = false;

  async function run(): Promise<void> {
    clearTimeout(timer);
    isWanted = true;
    if (isRunning || isStopped) return;

    const started = performance.now();
    let restMs = everyMs;
    isRunning = true;
    isWanted = false;
    try {
      await task();
      if (everyMs > 0) restMs = Math.max(everyMs, Math.min(performance.now() - started, 5000));
    } catch (error) {
      if (isPassing(error)) restMs = RETRY_MS;
    }
    isRunning = false;
    if (isWanted) void run();
    else if (restMs > 0) timer = setTimeout(runIfSeen, restMs);
  }

  function runIfSeen(): void {
    isWanted = true;
    if (!document.hidden) void run();
  }

  const onVisibility = () => isWanted && runIfSeen();
  document.addEventListener("visibilitychange", onVisibility);
  void run();
  return {
    hurry: () => void run(),
    stop() {
      isStopped = true;
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", onVisibility);
    },
  };
}

export interface Loaded<T> {
  /** The latest answer. It stays through a failure. */
  data?: T;
  /** Why the gateway refused the latest request. */
  error?: Error;
  reload(): void;
}

/** What `load` gives, as `poll` runs it. It is loaded again when `version` changes; to start from
 * nothing, give the component a new key. */
export function useLoaded<T>(load: () => Promise<T>, everyMs = 0, version?: unknown): Loaded<T> {
  const [state, setState] = useState<{ data?: T; error?: Error }>({});
  const latest = useRef(load);
  const running = useRef<Poll | null>(null);

  latest.current = load;
  useEffect(() => {
    let isCurrent = true;
    const started = poll(async () => {
      try {
        const data = await latest.current();
        if (isCurrent) setState({ data });
      } catch (error) {
        if (isCurrent && !(error instanceof Unreachable)) {
          setState(({ data }) => ({ data, error: error as Error }));
        }
        throw error;
      }
    }, everyMs);

    running.current = started;
    return () => {
      isCurrent = false;
      started.stop();
    };
  }, [everyMs, version]);
  return { ...state, reload: () => running.current?.hurry() };
}
