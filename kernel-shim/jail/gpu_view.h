#pragma once

#include <jansson.h>

#include "kernel-shim/jail/mount_list.h"

/* What a jail sees of its GPUs and their driver: see protocol/ipc/jail_gpus.h. */
struct gpu_view {
    struct mount_list required;
    struct mount_list optional; /* settings, for which an image may leave no room */
};

/* Fills a zeroed `view`, under the same conditions as sources_gather. `gpus` may be NULL. */
bool gpu_view_gather(struct gpu_view *view, json_t *gpus, struct error *err);

/* After the system's directories. */
bool gpu_view_place(const struct gpu_view *view, int root, struct error *err);

/* Once the jail's own /proc is mounted. */
bool gpu_view_cover_proc(const struct gpu_view *view, int root, struct error *err);

void gpu_view_clear(struct gpu_view *view);
