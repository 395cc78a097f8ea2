#pragma once

#include "gateway/fronts/mcp/exchange.h"
#include "sessions/commands/public.h"

/* Answers a tool with an execution or a command, once it has ended or the wait is over. */

struct waiting {
    double wait_s;
    int64_t offset; /* as for answer_add_output */
    bool is_own;    /* cancelling the request stops it */
};

#define STILL_RUNNING "get_result with id %s waits for more, and interrupt stops it"

/* `session` is NULL if it has stopped. */
void waiting_for_execution(struct exchange *exchange, struct session *session, int64_t key,
                           const struct waiting *waiting);

void waiting_for_command(struct exchange *exchange, struct command *command,
                         const struct waiting *waiting);
