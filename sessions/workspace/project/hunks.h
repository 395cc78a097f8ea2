#pragma once

#include "protocol/base/buffer.h"

/* Appends the hunks of a unified diff between two texts that differ. It blocks.
 *
 * diff_program.h finds them. What it says is checked; failing that, one hunk replaces every line.
 */
void hunks_write(struct bytes old, struct bytes new, struct buffer *out);

/* Whether `hunks` are well formed, and turn `old` into `new`. */
bool hunks_check(struct bytes hunks, struct bytes old, struct bytes new);
