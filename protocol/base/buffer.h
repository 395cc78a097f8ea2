#pragma once

#include "protocol/base/bytes.h"
#include "protocol/base/macros.h"

/* Growing bytes, always followed by a NUL once anything was added. Starts as {0}.
 * It has no limit of its own: whoever appends a peer's bytes checks the size first. */
struct buffer {
    char *data;
    size_t len;
    size_t capacity;
};

void buffer_append(struct buffer *buffer, struct bytes bytes);
void buffer_add(struct buffer *buffer, const char *text);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* Adds a newline, unless the buffer is empty or ends with one. */
void buffer_end_line(struct buffer *buffer);

/* Removes the first `len` bytes. */
void buffer_drop(struct buffer *buffer, size_t len);

/* Valid until the buffer next changes. Never NULL, and followed by a NUL. */
struct bytes buffer_bytes(const struct buffer *buffer);

/* Hands the text to the caller, who frees it, and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);

/* Frees the bytes. The buffer may be used again. */
void buffer_clear(struct buffer *buffer);
#define AUTO_BUFFER CLEANUP(buffer_clear)
