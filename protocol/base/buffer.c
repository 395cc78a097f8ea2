#include "protocol/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"

static void reserve(struct buffer *buffer, size_t extra)
{
    size_t needed = buffer->len + extra + 1;

    if (needed <= buffer->capacity)
        return;
    buffer->capacity = needed > 2 * buffer->capacity ? needed + 64 : 2 * buffer->capacity;
    buffer->data = alloc_resize(buffer->data, buffer->capacity, 1);
}

void buffer_append(struct buffer *buffer, struct bytes bytes)
{
    reserve(buffer, bytes.len);
    if (bytes.len > 0)
        memcpy(buffer->data + buffer->len, bytes.data, bytes.len);
    buffer->len += bytes.len;
    buffer->data[buffer->len] = '\0';
}

void buffer_add(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, bytes_of(text));
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    char *text = NULL;
    va_list args;

    va_start(args, format);
    if (vasprintf(&text, format, args) < 0)
        text = NULL;
    va_end(args);
    buffer_add(buffer, alloc_check(text));
    free(text);
}

void buffer_end_line(struct buffer *buffer)
{
    if (buffer->len > 0 && buffer->data[buffer->len - 1] != '\n')
        buffer_add(buffer, "\n");
}

void buffer_drop(struct buffer *buffer, size_t len)
{
    if (len == 0)
        return;
    buffer->len -= len;
    memmove(buffer->data, buffer->data + len, buffer->len + 1);
}

struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->data ? buffer->data : "", buffer->len};
}

char *buffer_take(struct buffer *buffer)
{
    char *text = buffer->data ? buffer->data : alloc_string("");

    *buffer = (struct buffer){0};
    return text;
}

void buffer_clear(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
