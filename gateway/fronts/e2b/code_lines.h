#pragma once

#include "protocol/base/members.h"
#include "sessions/executions/public.h"

/* An execution as the SDKs read it: one JSON object a line, in ASCII. Each appends whole lines. */

#define CODE_KEEPALIVE_LINE JSON_TEXT({"type":"keepalive"}) "\n"

/* Nothing for an output that E2B has no word for. */
void code_lines_add_output(const struct output_event *event, int64_t now_us, struct buffer *out);

/* The count, the error if it failed, and the end. */
void code_lines_add_ending(const struct execution_outcome *outcome, struct buffer *out);
