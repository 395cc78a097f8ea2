#pragma once

/* Where things are on this host. The caller frees each result. */

/* The running program, or NULL if /proc is missing. */
char *layout_program(void);

/* A file that comes with cellblock, found relative to the program: in libexec/ of a build tree,
 * or in ../libexec/cellblock/ once installed. It may not exist. */
char *layout_helper(const char *name);

/* `$variable`, or else `fallback` under the user's home directory. */
char *layout_user_directory(const char *variable, const char *fallback);

/* Where Jupyter keeps the user's own kernelspecs, among other data. */
char *layout_jupyter_data(void);

/* The first program of that name in an absolute directory of PATH, or NULL. */
char *layout_find_on_path(const char *program);

/* An absolute form of `path`. */
char *layout_absolute(const char *path);
