#pragma once

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"

/* Changes to a jail's file tree. `root` is its root directory, and each `path` is absolute and
 * normalized, as seen from inside. Missing parents are made. No symbolic link is ever followed:
 * one in the way fails with `errnum` ELOOP. */

bool rootfs_add_directory(int root, const char *path, struct error *err);
bool rootfs_add_bytes(int root, const char *path, struct bytes content, struct error *err);
bool rootfs_add_file(int root, const char *path, const char *text, struct error *err);
bool rootfs_add_program(int root, const char *path, const char *text, struct error *err);
bool rootfs_add_link(int root, const char *path, const char *target, struct error *err);

/* Opens a file that rootfs_add_file made, to write it anew, though the root is sealed. Or -1. */
int rootfs_reopen_file(int root, const char *path, struct error *err);

bool rootfs_rewrite_file(int root, const char *path, const char *text, struct error *err);

/* rootfs_add_file or rootfs_rewrite_file. */
typedef bool rootfs_writer(int root, const char *path, const char *text, struct error *err);

/* Attaches a detached mount, which the caller still closes. */
bool rootfs_add_mount(int root, const char *path, int mount, struct error *err);

/* Mounts a new file system; the last three arguments are as for mount_fd_create. */
bool rootfs_add_file_system(int root, const char *path, const char *type, const char *options,
                            unsigned attributes, struct error *err);

/* Mounts a read-only copy of `source`, another path in the jail, on `path` if that exists. */
bool rootfs_cover(int root, const char *path, const char *source, struct error *err);

/* Whether `path` already shows the file at the top of `mount`, or is left to a link that lies on
 * a read-only mount, and so came from the host. */
bool rootfs_shows(int root, const char *path, int mount);
