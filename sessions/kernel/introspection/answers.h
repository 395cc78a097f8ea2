#pragma once

#include <stdint.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* Each reads what a kernel answered, which may be anything, and appends the object that
 * introspect.h promises. */

/* `text` is what the kernel's helper wrote, and need not be JSON. */
bool answers_variables(struct bytes text, struct buffer *out, struct error *err);

/* `content` is a reply's. The request's code had `length` code points, and the cursor at
 * `position`. */
void answers_completion(struct bytes content, int64_t position, int64_t length, struct buffer *out);

void answers_inspection(struct bytes content, struct buffer *out);

/* Whether `text` is just what table.h promises. It is passed on as it is, or not at all. */
bool answers_is_table(struct bytes text);
