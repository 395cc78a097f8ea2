#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "protocol/base/error.h"
#include "protocol/ipc/jail_plan.h"
#include "sessions/workspace/system.h"

/* What a client can reach of a jail's files. */
struct reach {
    int home_fd; /* the workspace */
    struct jail_mounts mounts;
    struct system_access system;
    int root_fd; /* from that; used only if `mounts` have the system */
};

/* Where a path leads in files that a kernel may be changing at this moment. All but
 * place_clean_path block. Once a place is found in a mount, the thread acts as that mount's owner,
 * until it finds another or calls acting_end. */
struct place {
    int parent_fd;                  /* O_PATH; always within the workspace or `mount` */
    char name[NAME_MAX + 1];        /* may be absent, and may have become a link: never follow it */
    const struct jail_mount *mount; /* NULL in the workspace */
    bool is_mounted_file;           /* it is all of `mount`, so it cannot be replaced */
    char path[PATH_MAX];            /* in the jail: absolute, and through no link */
};

#define AUTO_PLACE(variable) CLEANUP(place_clear) struct place variable = {.parent_fd = -1}
void place_clear(struct place *place);

enum place_flags {
    PLACE_FOLLOW = 1,       /* a link at the end of the path, too */
    PLACE_MAKE_PARENTS = 2, /* those that are missing */
    PLACE_CHANGE = 4,       /* refuse a mount that is read-only */
    PLACE_TAKE_AWAY = 8,    /* it will be moved or deleted, so refuse what is or holds a mount */
};

/* A client's path without "." or spare slashes: relative if it lies in the jail's home, which is
 * "", and otherwise absolute and in one of `mounts`. It may start with "~", and may not hold "..".
 * The caller frees the result. */
char *place_clean_path(const char *path, const struct jail_mounts *mounts, struct error *err);

/* Follows links as the jail would, but fails with ERROR_FORBIDDEN on one that leads out of reach.
 * After an ERROR_NOT_FOUND, `place` has the last directory on the way that exists. */
bool place_find(const struct reach *reach, const char *path, unsigned flags, struct place *place,
                struct error *err);

/* As beneath_open, for the place's name. */
int place_open_name(const struct place *place, int flags);

/* Opens what `path` finally leads to, with O_PATH, which has no effect on a FIFO or a device. */
int place_open(const struct reach *reach, const char *path, struct stat *status, struct error *err);

/* Opens it for reading, if it is a regular file. `err->errnum` is EISDIR for a directory. */
int place_open_file(const struct reach *reach, const char *path, struct stat *status,
                    struct error *err);

/* Whether its mount is. */
bool place_is_read_only(const struct place *place);

/* Like renameat. */
bool place_rename(int from_fd, const char *from_name, const struct place *to, bool overwrites);

/* Like mkdirat, followed by place_give_to_owner. */
bool place_make_directory(const struct reach *reach, const struct place *place);

/* Gives a new file to the owner of its place, which matters to a gateway that runs as root. */
bool place_give_to_owner(const struct reach *reach, const struct place *place, int fd);

/* Turns errno into an error about `path`, of the kind that a client should see. Returns false. */
bool place_explain(struct error *err, const char *path);

/* Puts a change to the place's directory on disk, if that directory can be read. */
void place_sync(const struct place *place);
