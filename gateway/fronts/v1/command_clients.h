#pragma once

#include "gateway/fronts/v1/front.h"
#include "sessions/commands/public.h"

/* The ways in which a client stays with a command. Each takes over the call's request, and frees
 * itself when it is done or the client leaves. The command runs on either way. */

/* Answers with the command once it has ended, or after `wait_s`, which may be INFINITY. */
void v1_command_await(const struct call *call, struct command *command, double wait_s);

/* Sends its output from `cursor` on as server-sent events: text, or bytes in base64. */
void v1_command_stream(const struct call *call, struct command *command,
                       struct transcript_cursor cursor, enum reading reading);

/* Passes the request's body to its input, no faster than it reads. */
void v1_command_feed(const struct call *call, struct command *command, bool close);

/* Joins a WebSocket to its terminal. */
void v1_command_attach(const struct call *call, struct command *command);
