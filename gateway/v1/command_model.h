#pragma once

#include "sessions/commands/command.h"

/* Each appends a JSON object. The summary is the command without "stdout" and "stderr". */
void v1_command_model(struct buffer *out, const struct command *command);
void v1_command_summary(struct buffer *out, const struct command *command);

/* Takes "SIGTERM", "TERM" or a number. */
bool v1_signal_read(const json_t *value, int *signal, struct error *err);
