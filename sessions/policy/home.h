#pragma once

/* A client's paths start from the jail's home, which "~" and "~/" also name. Elsewhere in a path,
 * or with more to the name, a tilde is an ordinary character. */

/* "~/a" as "a", and "~" as "". The result points into `path`. */
const char *home_skip_tilde(const char *path);

/* An absolute, normalized path in the jail. The caller frees it. */
char *home_resolve(const char *path);

/* How to tell a client of a path within the workspace, so that it leads there when it is sent back:
 * an entry that is itself named "~" becomes "~/~". The caller frees the result. */
char *home_spell(const char *relative);
