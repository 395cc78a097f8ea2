#pragma once

#include <stdint.h>

#include "protocol/base/error.h"

/* The parts of a jail's tree that are its own, and owe nothing to the host. */

#define LAYOUT_HOSTNAME "cellblock"

/* Whether `path` is one of them, so that an image's version must be left out. */
bool layout_provides(const char *path);

/* The directories that the gateway, the helper and a template's child rely on, though the jail is
 * hostile. Each is a mount of its own from the start, so that it stays read-only and in its place
 * when the root is unsealed. */
struct layout_pins {
    int mounts[5];
};

/* The first is for an empty root, and the second follows once they are filled. */
bool layout_pin(int root, struct layout_pins *pins, struct error *err);
bool layout_seal_pins(struct layout_pins *pins, struct error *err);
bool layout_is_pinned(const char *path);

/* Gives a running jail's root room for a layer, or fails if it has no pins. */
bool layout_widen(int root, int64_t bytes, struct error *err);
bool layout_is_unsealed(int root);

/* Makes /etc, /dev and the writable places, in an empty root. */
bool layout_fill(int root, int64_t tmp_bytes, struct error *err);

/* Gives a running jail's /tmp, /dev/shm and layer another size, but no less than they hold. */
bool layout_resize(int root, int64_t tmp_bytes, struct error *err);

/* In a user namespace, Linux makes a /proc only while the host's is mounted. This mounts that. */
bool layout_borrow_proc(int root, struct error *err);

/* Puts the caller's own /proc in its place, with what tells of the host hidden. */
bool layout_mount_proc(int root, struct error *err);
