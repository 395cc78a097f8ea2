#pragma once

#include "protocol/nbformat/cell.h"
#include "sessions/store/public.h"

/* The rows behind a notebook, for the files of this folder. A caller that writes has begun a step
 * of the store. */

struct notebook_row {
    int64_t key; /* 0 if nothing has been written yet, which matches no cell */
    int64_t cell_count;
    int64_t bytes; /* of its metadata and cells, without the outputs of executions */
};

bool table_find_notebook(struct store *store, int64_t session_key, struct notebook_row *notebook,
                         struct error *err);

/* The same, but makes the row if there is none. */
bool table_open_notebook(struct store *store, int64_t session_key, struct notebook_row *notebook,
                         struct error *err);

/* Appends "{}" if there is none. */
bool table_read_metadata(struct store *store, int64_t notebook_key, struct buffer *out,
                         struct error *err);
bool table_write_metadata(struct store *store, int64_t notebook_key, struct bytes metadata,
                          struct error *err);

/* Starts as {0}. */
struct cell_row {
    int64_t key; /* 0 until it is stored */
    int64_t position;
    int64_t execution_key; /* 0 for none */
    int64_t shared_until;  /* 0 unless that is another session's: see outputs/sharing.h */
    struct cell cell;
};

void cell_row_clear(struct cell_row *row);
#define AUTO_CELL_ROW CLEANUP(cell_row_clear)

/* Fills in only the key and the position, or fails with ERROR_NOT_FOUND. */
bool table_find_cell(struct store *store, int64_t notebook_key, const char *id,
                     struct cell_row *row, struct error *err);

/* Fills in the rest from `row->key`, or fails with ERROR_NOT_FOUND. */
bool table_load_cell(struct store *store, struct cell_row *row, struct error *err);

/* Inserts or updates. */
bool table_save_cell(struct store *store, int64_t notebook_key, struct cell_row *row,
                     struct error *err);
