#pragma once

#include "gateway/fronts/e2b/lease.h"
#include "sessions/commands/public.h"

/* E2B's processes are the session's commands, known by their pids. */

/* The running one that a message's "process" selects, by "pid" or by "tag". */
struct command *process_find(const struct lease *lease, const json_t *message, struct error *err);

/* Each takes over the call's request. The command runs on if the client leaves. */

/* Sends its start, its output from `cursor` on, and its end. */
void process_stream_output(const struct call *call, struct command *command,
                           struct transcript_cursor cursor);

/* Handlers for SendInput, CloseStdin and StreamInput. */
bool process_send_input(const struct call *call, struct error *err);
bool process_close_input(const struct call *call, struct error *err);
bool process_stream_input(const struct call *call, struct error *err);
