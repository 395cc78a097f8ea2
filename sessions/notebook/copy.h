#pragma once

#include "sessions/notebook/import.h"

/* Gives one session a copy of another's notebook, over as many turns of the loop as it takes. The
 * outputs become the cells' own, as if the file had been exported and imported. */
struct notebook_copy;

/* `done` is as for import_new. */
struct notebook_copy *notebook_copy_start(struct event_base *loop, struct store *store,
                                          struct importer *importer, int64_t from_key,
                                          int64_t to_key,
                                          void (*done)(void *context, const struct error *failure),
                                          void *context, struct error *err);

/* `done` will not run. Accepts NULL. */
void notebook_copy_cancel(struct notebook_copy *copy);
