#pragma once

#include <sys/types.h>

#include "sessions/workspace/frozen.h"

/* The system calls behind overlays.h. Each mount is returned detached, or is -1. They block, need
 * real root, and change no mount table that another thread can see. */

/* `folder` holds `upper` and `work`. It is relative to the state directory, and is the mount's
 * name too. What is the gateway's on disk is shown as `host_id`'s. */
int overlay_mount_make(const struct frozen *frozen, const char *folder, uid_t host_id,
                       struct error *err);

/* A copy of the mount of that name in the jail that has this init. */
int overlay_mount_find(int init_pidfd, const char *folder);

/* A copy of the mount at `path`, without those that lie on it. */
int overlay_mount_copy(const char *path, struct error *err);

bool overlay_mount_attach(int mount, const char *path, struct error *err);
