#pragma once

/* What the shim and a jail's init say to each other, as packets (see protocol/base/packet.h).
 * `id` is a positive number that the shim chooses, one per process.
 *
 * To init:
 *   {"op": "spawn", "id", "argv": [...], "env": ["NAME=VALUE", ...], "cwd", "files": {PATH: TEXT}}
 *       with three descriptors: standard input, output and error. Writes `files` with mode 0600,
 *       then runs argv (searching the PATH in `env`) as the leader of a new session. It starts in
 *       the home directory if it cannot enter `cwd`.
 *       With "command": true it reports "started", and a `cwd` that it cannot enter is a failure.
 *       With "terminal": {"rows", "columns"} as well, it takes no descriptors: it runs on a new
 *       pseudo-terminal, which controls its session.
 *       With a fourth descriptor, the seed socket, it adopts a process in place of starting one. A
 * seed's child holds the other end. Init sends it the request, with "home", "oom_score" and the
 *       three descriptors; the child answers {"pid"} or {"error"}. If it fails, and the request has
 *       "or_cold": true, init runs argv after all. Either way it reports "started".
 *   {"op": "call", "id", "seed": NAME, "order": {...}}
 *       Passes `order`, with the descriptors, to the seed on that abstract socket. No answer comes:
 *       a seed that has gone lets the seed socket close.
 *   {"op": "call", "id", "fifo": PATH, "inward": BOOL}
 *       Joins its one descriptor, a stream socket, to a new FIFO: see relay.h.
 *   {"op": "resize", "id", "rows", "columns"}
 *       For a terminal that came as a socket, as one in a guest does.
 *   {"op": "signal", "id", "signal": N}
 *       Signals the process's group. An id that has ended is ignored.
 *       With "confirm": true, it then answers {"event": "signalled", "id"}.
 *
 * From init, for a command or an adoption whose process exists:
 *   {"event": "started", "id", "pid"}, with the master of its terminal if it has one, and with
 *   "cold": TEXT if it ran argv after all.
 *
 * And then exactly one of these per spawn:
 *   {"event": "failed", "id", "error": TEXT}
 *   {"event": "exited", "id", "code": N} or {"event": "exited", "id", "signal": N}
 *       By then its `files` have been removed, and the rest of its process group killed.
 *       What a command has started runs on instead, unless the command was sent SIGKILL. That ends
 *       the other groups of its session too, such as a shell's jobs.
 *       Where the host cannot see the limits at work, "memory_kills" and "refused_forks" count what
 *       they have done in the last few seconds, and no earlier event has told.
 *
 * When the socket closes, init kills everything in the jail. It exits as soon as the jails of the
 * session's forks, which nest in its own, have ended too. */

enum {
    INIT_SOCKET_FD = 3,
    INIT_READY_FD = 4,        /* init writes one byte to cellblock-jail here, once it is safe */
    INIT_MAX_PROCESSES = 256, /* spawned and not yet ended; one more fails */
};
