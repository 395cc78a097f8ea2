#pragma once

#include "protocol/base/buffer.h"

/* One of nbformat's outputs, as compact JSON with each text as one string. */

/* Appends the output for a stream, display_data, execute_result or error message. `content` is
 * any object that passed json_check_object: whatever is missing, extra or of the wrong type, the
 * output is valid. `metadata.cellblock.references` is dropped, so that a kernel cannot send a
 * client to a URL of its choice. Returns false, appending nothing, for any other message.
 *
 * `text` is the last member of a stream. */
bool output_write_one(struct bytes msg_type, struct bytes content, struct buffer *out);

/* Appends `count` if it is a valid execution count, and otherwise null. */
void output_add_count(struct bytes count, struct buffer *out);

/* Appends `metadata` with `cellblock.references` set, or removed if `references` is absent. */
void output_set_references(struct bytes metadata, struct bytes references, struct buffer *out);

/* Appends a valid output's text for a model to read, as a terminal would show it. */
void output_render(struct bytes output, struct buffer *out);
