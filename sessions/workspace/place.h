#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* Where a path leads in a workspace that a kernel may be changing at this moment. All but
 * place_clean_path block. */
struct place {
    int parent_fd;           /* O_PATH; always within the workspace */
    char name[NAME_MAX + 1]; /* may be absent, and may have become a link: never follow it */
};

#define AUTO_PLACE(variable) CLEANUP(place_clear) struct place variable = {.parent_fd = -1}
void place_clear(struct place *place);

enum place_flags {
    PLACE_FOLLOW = 1,       /* a link at the end of the path, too */
    PLACE_MAKE_PARENTS = 2, /* those that are missing */
    PLACE_TAKE_AWAY = 4,    /* for place_check_unmounted: it will be moved or deleted */
};

/* A client's path as one that is relative, without "." or spare slashes; "" is the workspace. It
 * may start with the jail's home or "~", and may not hold "..". The caller frees the result. */
char *place_clean_path(const char *path, struct error *err);

/* Follows links as the jail would, but fails with ERROR_FORBIDDEN on one that leads out. */
bool place_find(int root_fd, const char *path, unsigned flags, struct place *place,
                struct error *err);

/* An ERROR_FORBIDDEN if the path, through whatever links, meets one of `mounts`, which are clean
 * paths. The gateway would find only what the mount hides. It has no other failure. */
bool place_check_unmounted(int root_fd, const char *path, unsigned flags,
                           const struct string_list *mounts, struct error *err);

/* Opens what `path` finally leads to, with O_PATH, which has no effect on a FIFO or a device. */
int place_open(int root_fd, const char *path, struct stat *status, struct error *err);

/* Like mkdirat, followed by place_give_to_owner. */
bool place_make_directory(int root_fd, const struct place *place);

/* Gives a new file to the workspace's owner, which matters to a gateway that runs as root. */
bool place_give_to_owner(int root_fd, int fd);

/* Turns errno into an error about `path`, of the kind that a client should see. Returns false. */
bool place_explain(struct error *err, const char *path);

/* Puts a change to the place's directory on disk, if that directory can be read. */
void place_sync(const struct place *place);
