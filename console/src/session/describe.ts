import type { NotCarried, Session } from "../api/types";
import { shortId } from "../lib/format";

const MOST_NAMED = 8;

/** As /v1/overview names it. */
export function nameOf({ id, metadata: { name, mcp } }: Session): string {
  if (typeof name === "string" && name) return name.slice(0, 200);
  return typeof mcp === "string" ? `MCP: ${mcp}`.slice(0, 200) : shortId(id);
}

/** A sentence on what a copy of the variables lacks, or nothing. */
export function describeLosses(losses: NotCarried[] = []): string {
  const names = losses.slice(0, MOST_NAMED).map(({ kind, name }) => `${name} (${kind})`);

  if (losses.length > MOST_NAMED) names.push(`${losses.length - MOST_NAMED} more`);
  return names.length > 0 ? ` Not carried: ${names.join(", ")}.` : "";
}
