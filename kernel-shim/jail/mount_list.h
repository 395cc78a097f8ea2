#pragma once

#include <stddef.h>

#include "protocol/base/error.h"

/* Detached mounts and links from the host, waiting for their place in a jail. */

struct mount_item {
    char *path;     /* in the jail */
    int mount;      /* detached; -1 for a link */
    char *target;   /* of a link */
    bool if_absent; /* skipped when the jail already shows it */
};

/* Starts as {0}. Parents come before what lies beneath them. */
struct mount_list {
    struct mount_item *items;
    size_t count;
};

/* Takes over `mount`. */
void mount_list_add_mount(struct mount_list *list, const char *path, int mount, bool if_absent);
void mount_list_add_link(struct mount_list *list, const char *path, const char *target);

bool mount_list_place(const struct mount_list *list, int root, struct error *err);

void mount_list_clear(struct mount_list *list);
