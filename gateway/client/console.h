#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* Writes what came from a kernel, a notebook or a server. A pipe or file gets it as it is. A
 * terminal gets colours and what progress bars need, but no other control: no clipboard, title or
 * query. */

bool console_write(int fd, struct bytes text, struct error *err);

/* Appends what a terminal would get. */
void console_filter(struct bytes text, struct buffer *out);

/* One of nbformat's outputs. Errors and stderr go to standard error, and the rest to `fd`. */
bool console_show_output(int fd, struct bytes output, struct error *err);

/* A line of the command's own, on standard error. */
void console_say(const char *format, ...) PRINTF_LIKE(1);

/* The first line of `text` that is not blank, in up to `max_characters`, without controls. The
 * caller frees it. */
char *console_excerpt(struct bytes text, size_t max_characters);
