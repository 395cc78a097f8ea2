#pragma once

#include <jansson.h>

#include "sessions/workspace/copy_tree.h"
#include "sessions/workspace/frozen.h"
#include "sessions/workspace/tracker.h"

/* The latest frozen copy of each of a running session's large trees, so that the next need hold
 * only what has changed. It is in memory alone: after a restart, the first frozen copy is a whole
 * one again. Trees are known by their paths. Any thread may call these, and those that concern a
 * tree block. */
struct tree_history;

/* What it is given must outlive it. */
struct tree_history *tree_history_new(const struct state_dir *state, struct tracker_budget *budget);
struct tree_history *tree_history_retain(struct tree_history *history);

/* The last reference takes the layers that nothing else has. */
void tree_history_release(struct tree_history *history);

/* The same, unless that would block. */
bool tree_history_try_release(struct tree_history *history);

/* Whether the tree is large enough for frozen copies to be of use. */
bool tree_history_is_worthwhile(struct tree_history *history, const char *path);

/* Says that the tree is a new overlay on that frozen copy. */
void tree_history_begin_with(struct tree_history *history, const char *path,
                             const struct frozen *frozen);

struct capture {
    const char *path;
    const char *upper; /* as in struct copy_tree */

    /* Whether its files may be written unseen by a tracker, as through a mapping. */
    bool is_unseen;

    /* The layers that are not to count towards the copy's limit, as keys; may be NULL. */
    const json_t *paid;

    struct baseline *baseline; /* a zeroed one to fill, or NULL */
    int64_t *live_bytes;       /* to add about the size of a plain copy to, or NULL */
};

/* A new frozen copy of the tree as it is now. All its layers count among `copy_tree`'s bytes. */
struct frozen *tree_history_capture(struct tree_history *history, const struct capture *capture,
                                    struct copy_tree *copy_tree, struct error *err);
