#pragma once

#include <jansson.h>

#include "protocol/base/error.h"
#include "protocol/ipc/link.h"

/* What the gateway and a shim say to each other, as frames on a link.
 *
 * A shim starts as `cellblock-shim SESSION SETTINGS`, with a listening unix socket on
 * CONTROL_LISTENER_FD. SETTINGS is {"host_id", "message_bytes", "output_bytes", "linger_ms"}.
 * With "inner_id" and "owner_id" too, CONTROL_NEST_FD is a user namespace for the session's to nest
 * in (see confine/identity.h).
 * The newest connection is the gateway; without one for `linger_ms`, the shim ends the session.
 * A gateway that takes over asks for a report, which comes behind every event that it has missed.
 *
 * Both sides number their frames from 1. The shim ignores a request whose number it has seen, and
 * keeps each event until it is acknowledged, so either side may repeat itself after a reconnection.
 * Number 0 marks the frames that manage the connection.
 *
 * A shim outlives upgrades of the gateway: never renumber a type or change what one means. Both
 * sides ignore types and keys that they do not know. A gateway takes every version up to its own,
 * so raise CONTROL_VERSION only when an earlier gateway could not drive the new shim. */

enum {
    CONTROL_VERSION = 1,
    CONTROL_LISTENER_FD = 3,
    CONTROL_NEST_FD = 4,
    CONTROL_MAX_KERNELS = 16,
    CONTROL_MAX_JSON_BYTES = 256 * 1024,
    CONTROL_MAX_COMMANDS = 64,                 /* running at once */
    CONTROL_MAX_INPUT_BYTES = 2 * 1024 * 1024, /* sent to a command, and not yet taken */
};

/* From the gateway. `target` is the number of a kernel or a command, which the gateway chooses. */
enum control_request {
    /* {"through": N}: events up to N are dealt with. The first one starts the flow of events. */
    REQUEST_ACKNOWLEDGE = 1,

    /* With the socket of a new jail's init. */
    REQUEST_USE_JAIL = 2,

    /* {"argv", "env", "cwd", "interrupt_by_message"}; {connection_file} in argv is filled in.
     * With a seed socket, and perhaps "or_cold", a seed's child is adopted: see init/requests.h. */
    REQUEST_START_KERNEL = 3,

    /* {"restart": BOOL, "kill"?: BOOL}. Unless a restart follows, the number is forgotten. */
    REQUEST_STOP_KERNEL = 4,

    REQUEST_INTERRUPT_KERNEL = 5,

    /* A packed message from `client`, held until the kernel is ready. For code, `argument` is its
     * time limit in milliseconds, or 0. */
    REQUEST_MESSAGE = 6,

    /* {"seed", "order"}, with descriptors: init's "call". */
    REQUEST_CALL_SEED = 7,

    /* `argument` is 1 while the jail's processes are stopped, and then 0. Deadlines stand still. */
    REQUEST_PAUSE = 8,

    /* `argument` replaces `linger_ms`. */
    REQUEST_LINGER = 9,

    /* For each kernel: its kernel_info_reply if it is ready, EVENT_REPORT_KERNEL, and any number of
     * EVENT_REPORT_CELL. Then an EVENT_REPORT_COMMAND for each, and EVENT_REPORT_END. */
    REQUEST_REPORT = 10,

    /* {"output_bytes"} replaces that setting. */
    REQUEST_LIMIT_OUTPUT = 19,

    /* {"argv", "env", "cwd", "timeout_ms" (0 for none), "terminal"?: {"rows", "columns"}} */
    REQUEST_START_COMMAND = 20,

    /* Bytes for its standard input. With `argument` 1, the end of the input follows them. */
    REQUEST_COMMAND_INPUT = 21,

    /* `argument` is the signal, for its process group. */
    REQUEST_SIGNAL_COMMAND = 22,

    /* `argument` is the terminal's rows times 65536, plus its columns. */
    REQUEST_RESIZE_COMMAND = 23,

    /* Each with a stream socket, on which all else is said: see port_frames.h. For a call, `target`
     * is the port, and `argument` an enum port_request_kind. */
    REQUEST_CALL_PORT = 40,
    REQUEST_LIST_PORTS = 41,
};

/* From the shim. */
enum control_event {
    /* {"version", "last_request", "last_event"}, with the proxy's listener (see egress/control.h).
     * A shim that cannot confine itself says why on standard error, and exits. */
    EVENT_HELLO = 1,

    EVENT_JAIL_ENDED = 2,

    /* The kernel answers, and IOPub is known to deliver. Its kernel_info_reply has just come, as a
     * message for client 0. {"cold": TEXT} says why a seed's child was not adopted. */
    EVENT_KERNEL_READY = 3,

    /* The kernel's process is gone: {"code"}, {"signal"} or {"error"}, with "output", the last
     * that it wrote, "killed_for" if the shim ended it, and "asked" if the gateway did. Abandoned
     * requests follow, and then EVENT_KERNEL_ENDED. */
    EVENT_KERNEL_EXITED = 4,

    /* The header of a request from `client` that will get no reply. `argument` is its channel. */
    EVENT_REQUEST_ABANDONED = 5,

    EVENT_KERNEL_ENDED = 6,

    /* A packed message. Except on IOPub, it is for `client` alone. */
    EVENT_MESSAGE = 7,

    /* `argument` is 0 when the kernel stops answering its heartbeat, and 1 when it resumes. */
    EVENT_HEARTBEAT = 8,

    /* `argument` is an enum control_kernel_state. */
    EVENT_REPORT_KERNEL = 9,

    /* The header of code from `client` that waits or runs. `argument` is 1 if it has its reply. */
    EVENT_REPORT_CELL = 10,

    /* It is running, and `argument` is its process id in the jail, or 0. */
    EVENT_REPORT_COMMAND = 11,

    /* `argument` is 1 if there is a jail. */
    EVENT_REPORT_END = 12,

    /* `argument` is its process id in the jail. */
    EVENT_COMMAND_STARTED = 20,

    /* Bytes that it wrote. `argument` is 0 for standard output or a terminal, and 1 for standard
     * error. While too many are unacknowledged, the shim reads no more and the command waits.
     * `client` is how many bytes of that stream came before. */
    EVENT_COMMAND_OUTPUT = 21,

    /* `argument` more bytes of input have been passed on, or dropped for want of a reader. */
    EVENT_COMMAND_INPUT_TAKEN = 22,

    /* {"code"}, {"signal"} or {"error"}, with "timed_out" if the shim ended it. Nothing follows. */
    EVENT_COMMAND_ENDED = 23,
};

enum control_kernel_state {
    CONTROL_KERNEL_ABSENT = 0, /* it has no process */
    CONTROL_KERNEL_STARTING = 1,
    CONTROL_KERNEL_IDLE = 2,
    CONTROL_KERNEL_BUSY = 3,
    CONTROL_KERNEL_STOPPING = 4,
};

/* The largest body that a link between them must carry. */
size_t control_max_body_bytes(size_t message_bytes);

/* Consumes `json`; NULL gives NULL. */
struct blob *control_encode(json_t *json);

json_t *control_decode(const struct frame *frame, struct error *err);
