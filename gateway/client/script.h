#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/string_list.h"

/* Appends a cell of Python that runs `source` as `python FILE ARGUMENT...` would. `argv` holds the
 * file's name as it was typed, and then the arguments. Unless `keeps_session` is set, the cell also
 * does what Python does as it exits. */
void script_write_cell(struct bytes source, const struct string_list *argv, bool keeps_session,
                       struct buffer *out);
