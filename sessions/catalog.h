#pragma once

#include "protocol/kernelspec.h"

/* The kernelspecs installed on this host, read afresh on every call. They are found as Jupyter
 * finds them, and the first of a name wins:
 *
 *   JUPYTER_PATH, the active virtual or conda environment, the user's data directory, the
 *   environment that came with cellblock, those of the `jupyter` and `python3` on PATH,
 *   /usr/local/share/jupyter and /usr/share/jupyter.
 *
 * Wrappers that `cellblock install-kernelspec` wrote are passed over. */

/* Adds the names, in order of precedence. */
void catalog_list(struct string_list *names);

/* Case does not matter. An unknown name is an ERROR_NOT_FOUND that lists the known ones. */
struct kernelspec *catalog_load(const char *name, struct error *err);

/* `preferred` if it is not NULL; else "python3" if that is installed; else the first name. The
 * caller frees it. */
char *catalog_default(const char *preferred);
