#pragma once

#include <linux/mount.h>

#include "protocol/base/error.h"

/* Mounts as descriptors. Each starts out detached, so that it can be made on the host and carried
 * into a jail. `attributes` are MOUNT_ATTR_* flags. Failure is -1 or false. */

#define MOUNT_INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define MOUNT_SEALED (MOUNT_INERT | MOUNT_ATTR_RDONLY)

/* A new file system. `options` is as for mount(8), or NULL. */
int mount_fd_create(const char *type, const char *options, unsigned attributes, struct error *err);

/* A private copy of the file or directory at `fd`, with the mounts beneath it. */
int mount_fd_copy(int fd, unsigned attributes, struct error *err);

/* A writable copy of a directory on a read-only mount, without the mounts beneath it. */
int mount_fd_copy_writable(int fd, struct error *err);

/* Shows the owners on a detached mount through a user namespace's maps. */
bool mount_fd_map_ids(int mount, int user_namespace, struct error *err);

/* Makes one mount read-only, or writable, leaving those beneath it as they are. */
bool mount_fd_seal(int mount, struct error *err);
bool mount_fd_unseal(int mount, struct error *err);

bool mount_fd_attach(int mount, int target, struct error *err);

/* Takes away an attached mount, with all that is beneath it. Leaves the caller in its root. */
bool mount_fd_detach(int mount, struct error *err);

/* In a new mount namespace: stops mounts from travelling to or from the host, and stacks an empty
 * tmpfs on the root. Paths still lead to the host's files until mount_fd_enter_root. */
int mount_fd_new_root(struct error *err);

/* Seals `root`, moves into it and lets go of the host's mounts. */
bool mount_fd_enter_root(int root, struct error *err);

/* Changes the options of the file system whose top `mount` is. */
bool mount_fd_reconfigure(int mount, const char *options, struct error *err);
