#include "kernel-shim/jail/grafts.h"

#include <stdlib.h>

#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

/* A parent's path is shorter than its child's. Equal paths keep their order. */
static void insert(struct grafts *grafts, struct graft graft)
{
    size_t i = grafts->count++;

    grafts->items = alloc_resize(grafts->items, grafts->count, sizeof(graft));
    for (; i > 0 && strlen(grafts->items[i - 1].path) > strlen(graft.path); i--)
        grafts->items[i] = grafts->items[i - 1];
    grafts->items[i] = graft;
}

void grafts_add_mount(struct grafts *grafts, const char *path, int mount, bool if_absent)
{
    insert(grafts, (struct graft){alloc_string(path), mount, NULL, if_absent});
}

void grafts_add_link(struct grafts *grafts, const char *path, const char *target)
{
    insert(grafts, (struct graft){alloc_string(path), -1, alloc_string(target), false});
}

static bool place(const struct graft *graft, int root, struct error *err)
{
    if (graft->target)
        return rootfs_add_link(root, graft->path, graft->target, err);
    if (graft->if_absent && rootfs_shows(root, graft->path, graft->mount))
        return true;
    return rootfs_add_mount(root, graft->path, graft->mount, err);
}

bool grafts_place(const struct grafts *grafts, int root, struct error *err)
{
    for (size_t i = 0; i < grafts->count; i++) {
        if (!place(&grafts->items[i], root, err))
            return false;
    }
    return true;
}

void grafts_clear(struct grafts *grafts)
{
    for (size_t i = 0; i < grafts->count; i++) {
        free(grafts->items[i].path);
        free(grafts->items[i].target);
        fd_close(&grafts->items[i].mount);
    }
    free(grafts->items);
    *grafts = (struct grafts){0};
}
