#pragma once

#include "sessions/commands/public.h"

/* Appends the command as a JSON object, without "stdout" and "stderr". */
void v1_command_summary(struct buffer *out, const struct command *command);

/* Writes the whole of it a part at a time, because binary output grows sixfold as JSON. The command
 * is shown as it was at the first part. Starts as {0}. */
struct command_writer {
    bool has_begun;
    enum command_stream stream;
    struct excerpt excerpts[COMMAND_STREAM_COUNT];
};

/* Appends a part, and returns whether another follows. */
bool v1_command_write(struct command_writer *writer, const struct command *command,
                      struct buffer *out);

/* Takes "SIGTERM", "TERM" or a number. */
bool v1_signal_read(const json_t *value, int *signal, struct error *err);
