#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "protocol/base/error.h"
#include "sessions/workspace/baseline.h"

/* Copies a tree: files, directories, FIFOs, and symbolic and hard links, with what attributes.h
 * names. Holes stay holes, and a file system that can share blocks does. Sockets are left out. No
 * link is followed on either side, so a jail may be changing both. These block, and after a failure
 * `to` holds a mixture. */

enum {
    COPY_TREE_ENTRY_BYTES = 512 /* what each name counts for, so that empty files are bounded too */
};

struct copy_tree {
    int64_t max_bytes;     /* of what is copied; more is an ERROR_NO_SPACE */
    int64_t reserve_bytes; /* to leave free on the disk */
    atomic_bool is_cancelled;
    struct baseline *baseline; /* to note `from` in, or NULL */

    int64_t bytes; /* copied so far */
};

/* What else `to` holds stays. */
bool copy_tree_copy(struct copy_tree *copy_tree, const char *from, const char *to,
                    struct error *err);

/* Makes `to` equal to the copy that was once made of it, with that baseline. It frees all the room
 * that it can before it takes any, so no limit applies. A file that has not changed is left alone,
 * and one that has is replaced. Running it again finishes a run that was cut short. */
bool copy_tree_restore(const struct baseline *baseline, const char *from, const char *to,
                       struct error *err);
