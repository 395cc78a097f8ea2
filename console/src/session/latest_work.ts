import { get, getAll } from "../api/client";
import { useLoaded } from "../api/polling";
import type { Command, Session, TimelineEntry } from "../api/types";

const POLL_MS = 2000;

/** A word that changes when a cell or a command of the session starts or ends. Reading files keeps
 * a session awake, so they are read again only then. */
export function useLatestWork({ id, state }: Session): string {
  const { data } = useLoaded(async () => {
    const [{ executions }, { items: commands }] = await Promise.all([
      get<{ executions: TimelineEntry[] }>(`sessions/${id}/timeline`, { limit: 1 }),
      getAll<Command>(`sessions/${id}/commands`, "commands"),
    ]);
    const running = commands.filter(({ status }) => status === "running").length;

    return [executions[0]?.id, executions[0]?.status, commands.at(-1)?.id, running].join();
  }, POLL_MS);

  return `${state} ${data}`;
}
