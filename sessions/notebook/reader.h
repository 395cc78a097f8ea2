#pragma once

#include "protocol/base/uuid.h"
#include "protocol/nbformat/cell.h"
#include "sessions/outputs/public.h"

/* Reads a notebook's cells as they are shown: each with the outputs and count of its latest
 * execution, or else those that it was imported with. */

/* Starts as {0}. */
struct shown_cell {
    struct cell cell;
    int64_t index;
    struct uuid execution_id; /* empty if there is none of the session's own */

    /* An execution's outputs may be large, and are left to be read through this. Its
     * `execution_key` is 0 if the cell holds its own. */
    struct output_cursor outputs;
};

void shown_cell_clear(struct shown_cell *shown);
#define AUTO_SHOWN_CELL CLEANUP(shown_cell_clear)

/* Puts them all in the cell, for a caller that cannot take them in parts. */
bool shown_cell_read_outputs(struct store *store, struct shown_cell *shown, struct error *err);

/* Appends nbformat's cell, with `source` as one string, plus `index` and `execution_id`. */
void shown_cell_write(const struct shown_cell *shown, struct buffer *out);

bool notebook_read_cell(struct store *store, int64_t session_key, const char *id,
                        struct shown_cell *shown, struct error *err);

/* Gives cells one at a time, over as many turns of the loop as the caller likes. Which cells, and
 * their order, are fixed at the start; one that is deleted before its turn is left out. */
struct notebook_reader;

/* Starts after the cell `after`, or at the first if that is NULL. A negative `limit` is none. */
struct notebook_reader *notebook_reader_new(struct store *store, int64_t session_key,
                                            const char *after, int64_t limit, struct error *err);

/* Gives only that cell. */
struct notebook_reader *notebook_reader_of_cell(struct store *store, int64_t session_key,
                                                const char *id, struct error *err);
void notebook_reader_free(struct notebook_reader *reader);

/* Leaves the cell's id empty at the end. Fails with ERROR_CONFLICT once the whole notebook has
 * been replaced or deleted. */
bool notebook_reader_next(struct notebook_reader *reader, struct shown_cell *shown,
                          struct error *err);

/* Whether the limit left cells out. */
bool notebook_reader_has_more(const struct notebook_reader *reader);

bool notebook_reader_metadata(const struct notebook_reader *reader, struct buffer *out,
                              struct error *err);
