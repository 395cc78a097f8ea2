#include "kernel-shim/jail/mount_list.h"

#include <stdlib.h>

#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

/* A parent's path is shorter than its child's. Equal paths keep their order. */
static void insert(struct mount_list *list, struct mount_item item)
{
    size_t i = list->count++;

    list->items = alloc_resize(list->items, list->count, sizeof(item));
    for (; i > 0 && strlen(list->items[i - 1].path) > strlen(item.path); i--)
        list->items[i] = list->items[i - 1];
    list->items[i] = item;
}

void mount_list_add_mount(struct mount_list *list, const char *path, int mount, bool if_absent)
{
    insert(list, (struct mount_item){alloc_string(path), mount, NULL, if_absent});
}

void mount_list_add_link(struct mount_list *list, const char *path, const char *target)
{
    insert(list, (struct mount_item){alloc_string(path), -1, alloc_string(target), false});
}

static bool place(const struct mount_item *item, int root, struct error *err)
{
    if (item->target)
        return rootfs_add_link(root, item->path, item->target, err);
    if (item->if_absent && rootfs_shows(root, item->path, item->mount))
        return true;
    return rootfs_add_mount(root, item->path, item->mount, err);
}

bool mount_list_place(const struct mount_list *list, int root, struct error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        if (!place(&list->items[i], root, err))
            return false;
    }
    return true;
}

void mount_list_clear(struct mount_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].path);
        free(list->items[i].target);
        fd_close(&list->items[i].mount);
    }
    free(list->items);
    *list = (struct mount_list){0};
}
