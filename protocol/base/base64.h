#pragma once

#include "protocol/base/buffer.h"

/* Appends it with padding, on one line. */
void base64_encode(struct bytes bytes, struct buffer *out);

/* Skips white space. After a failure, `out` may hold part of the result. */
bool base64_decode(struct bytes text, struct buffer *out);
