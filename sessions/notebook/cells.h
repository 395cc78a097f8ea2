#pragma once

#include "protocol/nbformat/cell.h"
#include "sessions/store/public.h"

/* Adds, edits, moves and deletes a notebook's cells. Each change is made whole or not at all. One
 * that would take the notebook past IPYNB_MAX_CELLS or IPYNB_MAX_BYTES is ERROR_TOO_LARGE, and an
 * unknown id is ERROR_NOT_FOUND. To read cells, see reader.h. */

struct cell_change {
    struct cell_fields fields;

    /* Where the cell goes. With neither, a new one goes last and an old one stays. */
    const int64_t *index;
    const char *after;
};

/* `id` is valid, or empty to have one made. One that is in use is ERROR_CONFLICT. */
bool cells_add(struct store *store, int64_t session_key, char id[CELL_ID_SIZE],
               const struct cell_change *change, struct error *err);

/* A code cell keeps its outputs when its source changes, as in Jupyter. */
bool cells_change(struct store *store, int64_t session_key, const char *id,
                  const struct cell_change *change, struct error *err);

/* Its executions stay. */
bool cells_delete(struct store *store, int64_t session_key, const char *id, struct error *err);
