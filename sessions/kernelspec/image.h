#pragma once

#include "protocol/jupyter/kernelspec.h"
#include "sessions/kernelspec/installation.h"

/* An unpacked image that a profile shows as the jail's root. `root` is its real path on this host.
 * Other paths are as the jail sees them, and every link is followed as it would be there, so none
 * leads out of the image. */

/* The path with its links resolved, which the caller frees; NULL if there is no such file. */
char *image_resolve(const char *root, const char *path);

/* Adds the directories that may hold kernelspecs: those of JUPYTER_PATH and beside PATH in `env`,
 * and then the usual places. */
void image_list_data_directories(const struct string_list *env, struct string_list *out);

struct kernelspec *image_load_spec(const char *root, const char *name, const char *directory,
                                   struct error *err);

/* As installation_find, for a spec from an image. It needs no mounts. `path` is the jail's PATH. */
bool image_find_installation(const struct kernelspec *spec, const char *path,
                             struct installation *out, struct error *err);
