#pragma once

#include <stdbool.h>

/* Paths as text. Nothing here touches the file system. The caller frees each `char *`. */

/* Resolves "." and "..", and drops doubled and trailing slashes. `path` must be absolute. */
char *path_normalize(const char *path);

/* `path` itself if it is absolute, else `path` under `base`; normalized either way. */
char *path_resolve(const char *base, const char *path);

/* "/a/b" gives "/a", and "/a" gives "/". */
char *path_parent(const char *path);

/* What follows `directory` in `path`: "" if they are equal, else a tail that starts with '/'.
 * NULL when `path` lies elsewhere. Both must be normalized. */
const char *path_beneath(const char *directory, const char *path);
