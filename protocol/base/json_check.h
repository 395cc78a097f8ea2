#pragma once

#include "protocol/base/buffer.h"

/* Checks JSON that is relayed as the bytes it came in. Checking allocates nothing, and takes
 * whatever the grammar takes: integers of any size, NULs, escaped lone surrogates. */

enum {
    JSON_CHECK_MAX_DEPTH = 2048
};

/* Whether `text` is exactly one object, in valid UTF-8. */
bool json_check_object(struct bytes text);

/* Appends `text` to `out` with the faults mended that Python's encoder lets through: bytes that
 * are not UTF-8 become U+FFFD, and NaN and the infinities become null. Returns whether the result
 * is exactly one object. It is at most three times as long. */
bool json_check_mend(struct bytes text, struct buffer *out);
