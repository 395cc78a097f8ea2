#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* A notebook as jupyter_server passes it between a file and an editor. Unlike ipynb.h, this mends
 * nothing and drops nothing that it does not know. Values pass as bytes. */

/* Appends the JSON that an editor is given: nbformat 4, with lists of lines joined, and each code
 * cell marked as trusted or not. */
bool document_from_file(struct bytes file, bool is_trusted, struct buffer *out, struct error *err);

/* Appends the file for an editor's JSON, which is raw: see json_raw.h. `*is_trusted` says whether
 * each cell that has a result or a display was marked as trusted. */
bool document_to_file(struct bytes notebook, struct buffer *out, bool *is_trusted,
                      struct error *err);

/* The most memory that document_to_file needs. */
size_t document_room_bytes(struct bytes notebook);
