import type { Limits, SessionState, Usage } from "../api/types";
import { cores, megabytes } from "../lib/format";
import { Status, type Tone } from "./layout";

const TONES: Record<SessionState, Tone> = {
  starting: "active",
  busy: "active",
  idle: "good",
  paused: "warning",
  dead: "bad",
  stopped: "quiet",
};

export function State({ state }: { state: SessionState }) {
  return <Status tone={TONES[state] ?? "quiet"}>{state}</Status>;
}

export interface Use {
  limits: Limits;
  usage: Usage | null;
  last_disk_mb: number | null;
  /** The cores in use, if that is known yet. */
  cpu: number | null;
}

export const RESOURCES = ["CPU", "Memory", "Disk"] as const;
export type Resource = (typeof RESOURCES)[number];

export function measure(use: Use, resource: Resource): [used: number | null, limit: number] {
  if (resource === "CPU") return [use.usage && use.cpu, use.limits.cpus];
  if (resource === "Memory") return [use.usage?.memory_mb ?? null, use.limits.memory_mb];
  return [use.usage?.disk_mb ?? use.last_disk_mb ?? null, use.limits.disk_mb];
}

export function Meter({ use, resource }: { use: Use; resource: Resource }) {
  const [used, limit] = measure(use, resource);
  const format = resource === "CPU" ? cores : megabytes;
  const share = Math.min((used ?? 0) / limit, 1);

  // A session is meant to use all of its CPU. The other limits end its kernel.
  const tone = resource === "CPU" || share < 0.75 ? "" : share < 0.9 ? "warning" : "bad";
  return (
    <div class={`meter ${tone}`}>
      <span>
        {used === null ? "–" : format(used)}
        <span class="limit"> / {format(limit)}</span>
      </span>
      {(use.usage || used !== null) && (
        <div class="track">
          <div style={{ width: `${share * 100}%` }} />
        </div>
      )}
    </div>
  );
}
