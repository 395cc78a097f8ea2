#pragma once

#include "sessions/store/public.h"

/* Replaces notebooks with .ipynb files, one at a time and without holding up the loop. A thread
 * reads the file; its cells go into a draft over many short turns; and one last write puts the
 * draft in place. Until then, and after any failure, the old notebook stands. */
struct importer;
struct import;

/* Of all the files that are arriving or waiting. */
#define IMPORTER_MAX_BYTES (256 * MIB)

/* It also deletes any drafts that a crash left behind. */
struct importer *importer_new(struct event_base *loop, struct store *store, struct error *err);

/* Every import must have ended or been cancelled. */
void importer_free(struct importer *importer);

/* `done` runs from the loop, with `failure` NULL if the notebook was replaced. The import is gone
 * once it returns. */
struct import *import_new(struct importer *importer, int64_t session_key,
                          void (*done)(void *context, const struct error *failure), void *context);

/* Adds the next piece of the file. After a failure, cancel the import. */
bool import_append(struct import *import, struct bytes piece, struct error *err);

/* Says that the file is complete. */
void import_start(struct import *import);

/* `done` will not run. */
void import_cancel(struct import *import);
