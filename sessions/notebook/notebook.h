#pragma once

#include <stdint.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"
#include "protocol/jupyter/kernelspec.h"

/* A session's notebook, as running code sees it. Every session has one, empty at first. */

struct store;

/* What a run does to its cell. All but the first need a cell's id. */
enum cell_tie {
    TIE_ALWAYS,
    TIE_IF_UNCHANGED,         /* nothing, unless it is a code cell with this source already */
    TIE_OUTPUTS_IF_UNCHANGED, /* the same, and the kernel that it names stays */
    TIE_NONE,
};

struct notebook_run {
    const char *cell_id; /* NULL or invalid: a new id */
    struct bytes source; /* text, not JSON */
    const char *kernel;  /* NULL: the notebook's own */
    const char *sql;     /* see nbformat/sql_options.h */
    int64_t execution_key;
    enum cell_tie tie;
};

/* Makes that cell a code cell with this source, appending it if there is none, and has it show
 * the execution's outputs. Its cost does not grow with the notebook, and a full notebook does not
 * stop it. */
bool notebook_note_run(struct store *store, int64_t session_key, const struct notebook_run *run,
                       char cell_id[65], struct error *err);

/* Changes whenever the notebook is replaced, and is cheaper to ask for than its metadata. */
int64_t notebook_edition(struct store *store, int64_t session_key);

/* From the notebook's metadata; NULL if it does not say. The caller frees them. */
char *notebook_kernel_name(struct store *store, int64_t session_key);
char *notebook_language(struct store *store, int64_t session_key);

/* Fills in metadata.kernelspec and metadata.language_info where they are absent. `language_info`
 * is raw JSON from a kernel_info_reply, and is ignored if absent or invalid. */
void notebook_note_kernel(struct store *store, int64_t session_key, const struct kernelspec *spec,
                          struct bytes language_info);
