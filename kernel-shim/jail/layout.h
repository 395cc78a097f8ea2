#pragma once

#include <stdint.h>

#include "protocol/base/error.h"

/* The parts of a jail's tree that are its own, and owe nothing to the host. */

#define LAYOUT_HOSTNAME "cellblock"

/* Whether `path` is one of them, so that an image's version must be left out. */
bool layout_provides(const char *path);

/* Makes /etc, /dev and the writable places, in an empty root. */
bool layout_fill(int root, int64_t tmp_bytes, struct error *err);

/* Gives a running jail's /tmp and /dev/shm another size, but no less than they hold. */
bool layout_resize(int root, int64_t tmp_bytes, struct error *err);

/* In a user namespace, Linux makes a /proc only while the host's is mounted. This mounts that. */
bool layout_borrow_proc(int root, struct error *err);

/* Puts the caller's own /proc in its place, with what tells of the host hidden. */
bool layout_mount_proc(int root, struct error *err);
