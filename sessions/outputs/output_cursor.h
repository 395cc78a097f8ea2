#pragma once

#include "protocol/nbformat/outputs.h"
#include "sessions/store/public.h"

/* Reads an execution's outputs a part at a time, so that no reader needs them all in memory. It
 * holds nothing of the store between calls. */

/* Set the members above the gap, and zero the rest. */
struct output_cursor {
    int64_t session_key; /* of the session that shows them, whose displays apply */
    int64_t execution_key;
    int64_t last_number; /* later output is left out */
    bool only_streams;
    bool keeps_streams_together; /* no part ends between two streams */

    int64_t after;
    bool is_done;
    size_t count;     /* of the outputs so far */
    char last_stream; /* tells stdout from stderr; 0 if the last output was neither */
    bool continues;   /* the latest part starts with more of the stream that ended the one before */
};

/* Adds the next part to `outputs`, which is empty: about 128 KiB, but at least one message. Outputs
 * that were cleared since the last call are left out. Fails with ERROR_CONFLICT if they have been
 * deleted. */
bool output_cursor_read(struct store *store, struct output_cursor *cursor, struct outputs *outputs,
                        struct error *err);

/* Fails in that way too. For whoever starts another cursor on what it has begun to read. */
bool output_cursor_check(struct store *store, const struct output_cursor *cursor,
                         struct error *err);

/* Adds all of them to `outputs`, which is empty. */
bool output_cursor_read_all(struct store *store, struct output_cursor cursor,
                            struct outputs *outputs, struct error *err);

/* Adds to `outputs`, which is empty, only what outputs_item needs for that index. Its cost does not
 * grow with the other outputs. */
bool output_read_one(struct store *store, int64_t execution_key, size_t index,
                     struct outputs *outputs, struct error *err);

/* Joins the parts into one JSON list. Set the first two members, and zero the rest. */
struct output_list {
    bool is_for_file;                           /* laid out as a cell's outputs are in an .ipynb */
    const struct output_references *references; /* may be NULL */
    bool has_begun;
    bool has_items;
    bool is_in_stream;
};

/* Takes the part that `cursor` has just read. The list is whole once the cursor is done. */
void output_list_add(struct output_list *list, const struct output_cursor *cursor,
                     const struct outputs *outputs, struct buffer *out);
