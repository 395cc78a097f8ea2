// The gateway gives CPU time. A rate is its growth over the last few seconds.

const WINDOW_MS = 3000;
const SHORTEST_MS = 800;
const FORGET_MS = 30_000;

// The sessions that were seen longest ago come first.
const histories = new Map<string, { at: number; seconds: number }[]>();

/** The cores that a session is using, or null until it has been seen twice. */
export function cpuRate(id: string, seconds: number): number | null {
  const at = performance.now();
  const samples = (histories.get(id) ?? []).filter(
    (each) => each.seconds <= seconds && at - each.at < FORGET_MS,
  );

  while (samples[1] && at - samples[1].at >= WINDOW_MS) samples.shift();
  histories.delete(id);
  histories.set(id, [...samples, { at, seconds }]);
  for (const [other, history] of histories) {
    if (history.some((each) => at - each.at < FORGET_MS)) break;
    histories.delete(other);
  }

  const first = samples[0];
  if (!first || at - first.at < SHORTEST_MS) return null;
  return ((seconds - first.seconds) * 1000) / (at - first.at);
}
