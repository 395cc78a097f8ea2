#pragma once

#include "sessions/workspace/tree_history.h"
#include "sessions/workspace/views.h"

/* All the files that are a session's own: its workspace and its views. */

/* What a gateway can do to share files between sessions. */
struct sharing {
    const struct state_dir *state;
    struct tracker_budget trackers;
    bool has_namespace;       /* see overlays_enter_namespace */
    atomic_bool has_overlays; /* until Linux refuses one */
};

/* Where they are: with a session, or in a folder to which they were saved. */
struct session_files {
    char *workspace;
    char *views;
    struct uuid session_id; /* empty for a folder */

    /* For a running session whose large trees are to become frozen copies. */
    struct tree_history *history; /* borrowed; may be NULL */
    bool is_unseen;               /* as in struct capture */
};

struct session_files session_files_of(const struct state_dir *state, const struct record *record);
struct session_files session_files_in(const char *folder);
struct session_files session_files_copy(const struct session_files *files);
void session_files_clear(struct session_files *files);
#define AUTO_SESSION_FILES CLEANUP(session_files_clear)

/* The path of the tree that has this key: see overlays.h. The caller frees it. */
char *session_files_path(const struct session_files *files, const char *key);

/* The rest block. */

/* The workspace's key, and then those of the views. */
bool session_files_list(const struct session_files *files, struct string_list *keys,
                        struct error *err);

/* Whether a frozen copy would be of use for any of the trees. */
bool session_files_are_large(const struct session_files *files);

/* Leaves `*frozen copy` NULL, and succeeds, for a tree that is simply to be copied. */
bool session_files_capture(const struct state_dir *state, const struct session_files *files,
                           const char *key, struct capture capture, struct copy_tree *copy_tree,
                           struct frozen **frozen, struct error *err);

/* Gives a session its files. Those of its views that have yet to be taken come from `from` if that
 * has them, and otherwise from the host. The folders must exist. */
struct filling {
    struct sharing *sharing;
    struct session_files from; /* zeroed if there is none, and the workspace is to stay as it is */
    struct session_files to;
    struct views views;
    uid_t host_id; /* for overlays; 0 if a jail has the folders already */
    bool is_retry; /* no jail has them, and they may hold part of an earlier filling */
};

bool session_files_fill(struct filling *filling, struct copy_tree *copy_tree, struct error *err);
void filling_clear(struct filling *filling);

/* Copies them into `folder`, which is made, and must lie in the state directory. The session may be
 * running. To be rid of the copy, remove the folder and call layers_sweep. */
bool session_files_save(const struct state_dir *state, const struct record *record,
                        struct copy_tree *copy_tree, const char *folder, struct error *err);

/* For a session that is deleted. A named workspace stays. */
bool session_files_remove(const struct state_dir *state, const char *session_id, struct error *err);
