#pragma once

#include "gateway/fronts/mcp/answer.h"
#include "sessions/commands/public.h"

/* Fills the answer from a command as it is now. `offset` is as for answer_add_output. */
void command_answer(struct answer *answer, const struct command *command, int64_t offset);

/* Appends the last line of the output after `cursor`, and moves that on. */
void command_answer_news(const struct command *command, struct transcript_cursor *cursor,
                         struct buffer *news);
