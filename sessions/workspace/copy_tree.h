#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"
#include "sessions/workspace/baseline.h"

/* Copies a tree: files, directories, FIFOs, and symbolic and hard links, with what attributes.h
 * names. Holes stay holes, and a file system that can share blocks does. Sockets are left out. No
 * link is followed on either side, so a jail may be changing both. These block, and after a failure
 * `to` holds a mixture. */

enum {
    COPY_TREE_ENTRY_BYTES =
        512, /* what each name counts for, so that empty files are bounded too */
    COPY_TREE_LONG_PATH_BYTES = 256, /* overlayfs cannot move a directory whose path is longer */
};

struct copy_tree {
    int64_t max_bytes;     /* of what is copied; more is an ERROR_NO_SPACE */
    int64_t reserve_bytes; /* to leave free on the disk */
    atomic_bool is_cancelled;

    /* `from` is not ours. No mode is changed to read it, and what its owner cannot read is left
     * out.
     */
    bool is_foreign;

    /* Both sides are layers, so the copy of a file that has one name may be another name of it. */
    bool links_files;

    /* Each may be NULL. */
    struct baseline *baseline; /* to note `from` in */
    struct tracker *tracker;   /* to follow `from` afterwards */
    const char *upper;         /* the upper folder of `from`, if that is an overlay */

    int64_t bytes;       /* copied so far */
    bool has_long_paths; /* of directories */
};

/* What else `to` holds stays. */
bool copy_tree_copy(struct copy_tree *copy_tree, const char *from, const char *to,
                    struct error *err);

/* The same, from the layers of a frozen copy: see stack.h. */
bool copy_tree_copy_layers(struct copy_tree *copy_tree, const struct string_list *from,
                           const char *to, struct error *err);

/* Makes `to` equal to the copy that was once made of it, with that baseline. It frees all the room
 * that it can before it takes any, so no limit applies. A file that has not changed is left alone,
 * and one that has is replaced. Running it again finishes a run that was cut short. */
bool copy_tree_restore(const struct baseline *baseline, const struct string_list *from,
                       const char *to, struct error *err);
