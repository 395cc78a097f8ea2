#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* What a command reads: a file, a pipe, or "-" for standard input. */

bool input_is_stdin(const char *path);

/* For messages. */
const char *input_name(const char *path);

/* Appends all of it. Fails with ERROR_TOO_LARGE past `max_bytes`. */
bool input_read(const char *path, size_t max_bytes, struct buffer *out, struct error *err);
