#pragma once

#include "gateway/server/config.h"

/* Where it is in the jail, unless another mount holds it. */
#define SHARED_FOLDER_PATH "/files"

/* The folder that `run` or `exec` shows to its kernel. */
struct shared_folder {
    const char *path;     /* a real path; NULL for none */
    const char *access;   /* "ro", "rw", or NULL for "rw where that is prudent" */
    const char *notebook; /* the real path of a file that is to stay as it is; may be NULL */
    const char *output;   /* that of one that the command itself replaces; the same */
    bool skips_backup;    /* see folder_backup.h */
};

/* Fails for a folder that nobody means to share, such as a home or /tmp. */
bool shared_folder_check(const struct config *config, const char *path, struct error *err);

/* Whether it is a file or a directory, and so can be covered with a read-only view of itself. */
bool shared_folder_can_seal(const char *path);

/* Adds the mounts to every profile. */
bool shared_folder_mount(struct config *config, const struct shared_folder *folder,
                         struct error *err);
