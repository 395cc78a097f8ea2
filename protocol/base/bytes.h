#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* A borrowed run of bytes. It may hold NULs, and need not end with one. */
struct bytes {
    const char *data;
    size_t len;
};

/* For a string literal. */
#define BYTES(literal) ((struct bytes){"" literal, sizeof(literal) - 1})

static inline struct bytes bytes_of(const char *text)
{
    return (struct bytes){text, strlen(text)};
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline bool bytes_is(struct bytes bytes, const char *text)
{
    return bytes_equal(bytes, bytes_of(text));
}

/* Requires `start <= end <= bytes.len`. */
static inline struct bytes bytes_slice(struct bytes bytes, size_t start, size_t end)
{
    return (struct bytes){bytes.data + start, end - start};
}

static inline bool bytes_starts_with(struct bytes bytes, const char *prefix)
{
    size_t len = strlen(prefix);

    return bytes.len >= len && bytes_is(bytes_slice(bytes, 0, len), prefix);
}

static inline bool bytes_ends_with(struct bytes bytes, const char *suffix)
{
    size_t len = strlen(suffix);

    return bytes.len >= len && bytes_is(bytes_slice(bytes, bytes.len - len, bytes.len), suffix);
}

static inline struct bytes bytes_trim(struct bytes text)
{
    while (text.len > 0 && isspace((unsigned char)text.data[0]))
        text = bytes_slice(text, 1, text.len);
    while (text.len > 0 && isspace((unsigned char)text.data[text.len - 1]))
        text.len--;
    return text;
}
