#pragma once

#include <jansson.h>

#include "sessions/workspace/copy_tree.h"

/* Writes a layer: what a tree has that an earlier frozen copy of it does not. It blocks. */
struct difference {
    const struct string_list *layers; /* of that frozen copy */
    const struct baseline *baseline;  /* of the tree, from when the frozen copy was taken */
    json_t *changed; /* from tracker_take; with NULL, every name in the tree is looked at */

    bool is_empty;
    bool is_unfit;         /* it failed because a layer cannot say what happened, or `changed` */
    int64_t kept_bytes;    /* of what was looked at and left to the frozen copy */
    int64_t dropped_bytes; /* of the frozen copy's files that were replaced or deleted by name */
};

bool difference_copy(struct difference *difference, struct copy_tree *copy_tree, const char *from,
                     const char *to, struct error *err);
