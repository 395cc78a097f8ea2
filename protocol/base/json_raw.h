#pragma once

#include <stdint.h>

#include "protocol/base/buffer.h"

/* Reads and writes JSON as bytes, so that values pass through unchanged. Whatever is read must
 * have passed json_check_object, or be a value from within such an object. An absent value has
 * no bytes, and every function accepts it. */

/* Walks an object or an array: `struct json_raw_cursor cursor = {container};` */
struct json_raw_cursor {
    struct bytes container;
    size_t at;
    struct bytes key; /* with its quotes; absent in an array */
    struct bytes value;
};

bool json_raw_next(struct json_raw_cursor *cursor);

/* The last member of that name, which is the one that Python and JavaScript keep. */
struct bytes json_raw_member(struct bytes object, const char *key);

bool json_raw_is_object(struct bytes value);
bool json_raw_is_array(struct bytes value);
bool json_raw_is_string(struct bytes value);

/* Whether `value` is a string that says `text`, however it is escaped. */
bool json_raw_says(struct bytes value, const char *text);

/* What stands between a string's quotes, still escaped. Empty for any other value. */
struct bytes json_raw_inside(struct bytes value);

/* Appends a string's text as UTF-8, with U+FFFD for a lone surrogate. */
void json_raw_decode(struct bytes value, struct buffer *out);

/* Fails for anything but a whole number that fits. */
bool json_raw_integer(struct bytes value, int64_t *out);

/* Appends `text` as a string, with U+FFFD for bytes that are not UTF-8. */
void json_raw_add_string(struct buffer *out, struct bytes text);
