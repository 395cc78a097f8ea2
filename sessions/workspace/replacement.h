#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* Replaces an exact piece of a text. CR LF matches LF either way, and new lines take the ends of
 * their surroundings, unless line ends are all that it changes. Every other byte stays, also in the
 * start and the end that the two pieces share. */

#define REPLACEMENT_MAX_BYTES (16 * MIB) /* of a text, before and after */

struct replacement {
    struct bytes old;
    struct bytes new;
    bool is_everywhere; /* otherwise `old` must occur exactly once */
};

struct replacement_result {
    size_t count;
    size_t line; /* of the first, from 1 */
};

/* Appends the changed text to `out`. An ERROR_CONFLICT says what to ask for instead. */
bool replacement_apply(const struct replacement *wish, struct bytes text, struct buffer *out,
                       struct replacement_result *result, struct error *err);
