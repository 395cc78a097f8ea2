#pragma once

#include "protocol/base/json_raw.h"

/* Takes apart and puts together raw JSON objects (see json_raw.h). Values pass through as bytes. */

/* Finds `count` members in one pass. Those that are missing become absent values. */
void members_pick(struct bytes object, const char *const *keys, size_t count, struct bytes *values);

/* The number of an object's members, or of an array's items. */
size_t members_length(struct bytes container);

/* Adds a comma, unless `out` ends with an opening bracket. */
void members_separate(struct buffer *out);

/* Each continues the object that is open at the end of `out`. `key` needs no escaping. */
void members_add_key(struct buffer *out, const char *key);
void members_add(struct buffer *out, const char *key, struct bytes value);
void members_copy(struct buffer *out, const struct json_raw_cursor *member);

/* Appends `object` with `key` set to `value`, or without `key` if `value` is absent. Anything but
 * an object counts as an empty one. */
void members_replace(struct bytes object, const char *key, struct bytes value, struct buffer *out);

/* Whether `value` has more than `max_depth` levels of objects and arrays. */
bool members_nest_deeper(struct bytes value, size_t max_depth);

/* How much of `value` an error message should show, for "%.*s". */
int members_quote_len(struct bytes value);
