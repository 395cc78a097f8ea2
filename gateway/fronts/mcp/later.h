#pragma once

#include "gateway/fronts/mcp/exchange.h"
#include "sessions/session/public.h"

/* A tool that is answered when an operation is over. Withdrawing the request cancels it. */

/* Takes over `pending`, and fails if that is NULL. After a success the answer gets a copy of
 * `text`, and then what `describe` adds. Either may be NULL. */
bool tool_answer_later(const struct mcp_call *call, struct pending *pending, const char *text,
                       void (*describe)(struct answer *answer, const struct outcome *outcome));

/* For a kernel that is starting. If it cannot, the answer keeps its text, and says so. */
bool tool_answer_when_ready(const struct mcp_call *call, struct session *session,
                            struct kernel *kernel);

/* Takes over `pending`, and runs the tool afresh once that has succeeded. */
void tool_run_later(const struct mcp_call *call, struct pending *pending,
                    bool (*run)(const struct mcp_call *call, struct error *err));

/* The same, with progress, if the tool failed with `err` because an environment is being built. */
bool tool_run_once_built(const struct mcp_call *call,
                         bool (*run)(const struct mcp_call *call, struct error *err),
                         const struct error *err);
