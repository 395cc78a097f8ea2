#pragma once

#include "gateway/fronts/v1/front.h"
#include "sessions/executions/public.h"

/* A cell's calls of host functions, as its caller sees them. */

/* The handlers by which the caller polls for them, and answers one. */
v1_handler v1_calls_list, v1_calls_answer;

/* The address of an execution's calls, which the caller frees. NULL if it cannot be read. */
char *v1_calls_url(const struct v1 *v1, const struct session *session, int64_t key);

/* Appends a call, as streams and polls give it. */
void v1_calls_write(const struct host_call *call, const char *calls_url, struct buffer *out);
