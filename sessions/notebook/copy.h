#pragma once

#include "sessions/store/public.h"

/* Gives a new session another's notebook, and the runs that a replay of it would take, over as many
 * turns of the loop as that takes. The outputs of executions are shared, not copied: see
 * outputs/sharing.h. */
struct notebook_copy;
struct importer;

/* `done` runs from the loop, with `failure` NULL if all was given. The copy is gone once it
 * returns. After a failure the session has a part, and is only fit to be deleted. */
struct notebook_copy *notebook_copy_start(struct event_base *loop, struct store *store,
                                          struct importer *importer, int64_t from_key,
                                          int64_t to_key,
                                          void (*done)(void *context, const struct error *failure),
                                          void *context, struct error *err);

/* `done` will not run. Accepts NULL. */
void notebook_copy_cancel(struct notebook_copy *copy);
