#pragma once

#include "protocol/base/string_list.h"
#include "protocol/nbformat/cell.h"
#include "sessions/store/public.h"

/* Gives the cells that a request asks to run, one at a time and over as many turns of the loop as
 * the caller likes. */
struct cell_picker;

/* Either `ids`, in the order given, or the cells from `from` to `to`, both included. A missing
 * end is the notebook's own, so all NULL is every cell. */
struct cell_selection {
    const struct string_list *ids;
    const char *from;
    const char *to;
};

/* Starts as {0}, and owns its members. */
struct runnable_cell {
    char id[CELL_ID_SIZE];
    struct buffer source;
    char *kernel;   /* metadata.cellblock.kernel, or NULL */
    char *sql;      /* see nbformat/sql_options.h */
    bool may_raise; /* tagged raises-exception */
};

void runnable_cell_clear(struct runnable_cell *cell);

/* `ids` with a range, or a range that runs backwards, is ERROR_INVALID. Here and below, an unknown
 * id is ERROR_NOT_FOUND. */
struct cell_picker *cell_picker_new(struct store *store, int64_t session_key,
                                    const struct cell_selection *selection, struct error *err);
void cell_picker_free(struct cell_picker *picker);

/* Leaves the cell's id empty if it passes one over: any but a code cell with more than white space,
 * and in a range one that is tagged skip-execution. Fails with ERROR_CONFLICT at the end if the
 * notebook has been replaced. */
bool cell_picker_next(struct cell_picker *picker, struct runnable_cell *cell, bool *is_done,
                      struct error *err);
