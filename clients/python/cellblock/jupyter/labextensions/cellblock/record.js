// The gateway's record of the cells that a kernel has run: see docs/jupyter-api.md.

const TIMEOUT_MS = 10_000;
const RETRY_MS = 250;

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

// Resolves to null if there is no answer, as when the connection is lost meanwhile.
function askOnce(kernel, type, content) {
  const header = {
    msg_id: newId(),
    msg_type: type,
    session: kernel.clientId,
    username: kernel.username,
    date: new Date().toISOString(),
    version: "5.3",
  };
  const request = { header, parent_header: {}, metadata: {}, content, channel: "control" };
  const future = kernel.sendControlMessage({ ...request, buffers: [] }, true);

  return new Promise((resolve) => {
    const finish = (answer) => {
      clearTimeout(timer);
      kernel.connectionStatusChanged.disconnect(giveUp);
      future.dispose();
      resolve(answer);
    };
    const giveUp = () => finish(null);
    const timer = setTimeout(giveUp, TIMEOUT_MS);
    kernel.connectionStatusChanged.connect(giveUp);
    future.onReply = (reply) => finish(reply.content);
  });
}

// Asks until it is answered. Resolves to null if the answer is a refusal, or is no longer wanted.
export async function ask(kernel, type, content, isWanted) {
  while (isWanted() && !kernel.isDisposed) {
    const isConnected = kernel.connectionStatus === "connected";
    const answer = isConnected ? await askOnce(kernel, type, content) : null;
    if (answer) return answer.status === "ok" && isWanted() ? answer : null;
    await pause(RETRY_MS);
  }
  return null;
}

// The latest executions, oldest first, each with an estimate of when it ended.
export async function listExecutions(kernel, isWanted) {
  const answer = await ask(kernel, "cellblock_cells_request", {}, isWanted);
  const executions = answer?.cells.reverse() ?? [];
  let ended = 0;
  for (const each of executions) {
    ended = Math.max(ended, each.created_ms) + each.duration_ms;
    each.ended_ms = each.is_finished ? ended : Infinity;
  }
  return executions;
}
