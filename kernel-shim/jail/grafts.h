#pragma once

#include <stddef.h>

#include "protocol/base/error.h"

/* Pieces of the host, cut loose and waiting for their place in a jail. */

struct graft {
    char *path;     /* in the jail */
    int mount;      /* detached; -1 for a link */
    char *target;   /* of a link */
    bool if_absent; /* skipped when the jail already shows it */
};

/* Starts as {0}. Parents come before what lies beneath them. */
struct grafts {
    struct graft *items;
    size_t count;
};

/* Takes over `mount`. */
void grafts_add_mount(struct grafts *grafts, const char *path, int mount, bool if_absent);
void grafts_add_link(struct grafts *grafts, const char *path, const char *target);

bool grafts_place(const struct grafts *grafts, int root, struct error *err);

void grafts_clear(struct grafts *grafts);
