#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* Finds the JSON object in a notebook file, passing over a byte order mark. If NaN or an infinity
 * has to become null, `*object` points into `mended`, and otherwise into `file`. Fails with an
 * ERROR_INVALID that says what the file is instead, or where it goes wrong. */
bool syntax_find_object(struct bytes file, struct buffer *mended, struct bytes *object,
                        struct error *err);
