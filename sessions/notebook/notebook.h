#pragma once

#include <stdint.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"
#include "protocol/kernelspec.h"

/* A session's notebook, as running code sees it. Every session has one, empty at first. */

struct store;

struct notebook_run {
    const char *cell_id; /* NULL or invalid: a new id */
    struct bytes source; /* text, not JSON */
    const char *kernel;  /* NULL: the notebook's own */
    int64_t execution_key;
};

/* Makes that cell a code cell with this source, appending it if there is none, and has it show
 * the execution's outputs. Its cost does not grow with the notebook, and a full notebook does not
 * stop it. */
bool notebook_note_run(struct store *store, int64_t session_key, const struct notebook_run *run,
                       char cell_id[65], struct error *err);

/* Either `ids`, in the order given, or the cells from `from` to `to`, both included. A missing
 * end is the notebook's own, so all NULL is every cell. */
struct cell_selection {
    const struct string_list *ids;
    const char *from;
    const char *to;
};

struct runnable_cell {
    char id[65];
    struct bytes source; /* text, followed by a NUL */
    char *kernel;        /* metadata.cellblock.kernel, or NULL */
    bool is_skipped;     /* tagged skip-execution */
    bool may_raise;      /* tagged raises-exception */
};

/* Starts as {0}, and owns its sources and kernel names. */
struct runnable_cells {
    struct runnable_cell *items;
    size_t count;
    size_t capacity;
};

void runnable_cells_clear(struct runnable_cells *cells);
#define AUTO_RUNNABLE_CELLS CLEANUP(runnable_cells_clear)

/* Gives the chosen code cells that hold more than white space. An unknown id is ERROR_NOT_FOUND;
 * `ids` with a range, or a range that runs backwards, is ERROR_INVALID. */
bool notebook_select(struct store *store, int64_t session_key,
                     const struct cell_selection *selection, struct runnable_cells *out,
                     struct error *err);

/* Changes whenever the notebook is replaced, and is cheaper to ask for than its metadata. */
int64_t notebook_edition(struct store *store, int64_t session_key);

/* From the notebook's metadata; NULL if it does not say. The caller frees them. */
char *notebook_kernel_name(struct store *store, int64_t session_key);
char *notebook_language(struct store *store, int64_t session_key);

/* Fills in metadata.kernelspec and metadata.language_info where they are absent. `language_info`
 * is raw JSON from a kernel_info_reply, and is ignored if absent or invalid. */
void notebook_note_kernel(struct store *store, int64_t session_key, const struct kernelspec *spec,
                          struct bytes language_info);
