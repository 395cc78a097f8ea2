#pragma once

#include "protocol/jupyter/kernelspec.h"
#include "sessions/policy/public.h"

/* The kernelspecs installed on this host, read afresh on every call. They are found as Jupyter
 * finds them, and the first of a name wins:
 *
 *   JUPYTER_PATH, the active virtual or conda environment, the user's data directory, the
 *   environment that came with cellblock, those of the `jupyter` and `python3` on PATH,
 *   /usr/local/share/jupyter and /usr/share/jupyter.
 *
 * Wrappers that `cellblock install-kernelspec` wrote are passed over, and so is whatever a
 * profile's `kernels` leaves out.
 *
 * For a `profile` that has its own root, they are those of that image instead (see image.h). It may
 * be NULL. */

/* Adds the names, in order of precedence. */
void catalog_list(const struct profile *profile, struct string_list *names);

/* Whether the profile's root is an image with no kernelspec. Its sessions only run commands, and to
 * load or resolve a name is an ERROR_INVALID that says so. */
bool catalog_is_bare(const struct profile *profile);

/* Case does not matter. An unknown name is an ERROR_NOT_FOUND that lists the known ones. */
struct kernelspec *catalog_load(const struct profile *profile, const char *name, struct error *err);

/* `preferred`, which may be NULL, if the profile offers it. Else the first of the profile's
 * `kernels` that is installed or, if it names none, "python3" or the first found. The caller frees
 * it. */
char *catalog_default(const struct profile *profile, const char *preferred);

/* `name` in lower case, offered or not, so that loading it says what is wrong. NULL gives the
 * default. The caller frees it. */
char *catalog_choose(const struct profile *profile, const char *name,
                     const char *preferred_default);

/* The name of the kernelspec that `name_or_language` stands for, which the caller frees. A
 * kernelspec's own name comes first. A language, or an alias such as "js", gives the default kernel
 * if that speaks it, and else the first that does. NULL gives the default. Case does not matter. */
char *catalog_resolve(const struct profile *profile, const char *name_or_language,
                      const char *preferred_default, struct error *err);

/* Adds the words, in lower case, that ask for the language of `spec`. */
void catalog_list_aliases(const struct kernelspec *spec, struct string_list *aliases);

/* Whether `language` is one of those words. */
bool catalog_speaks(const struct kernelspec *spec, const char *language);
