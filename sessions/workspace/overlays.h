#pragma once

#include <sys/types.h>

#include "sessions/workspace/copy_tree.h"
#include "sessions/workspace/frozen.h"

/* A tree of a running session may be an overlayfs mount on a frozen copy, which is made at once
 * however large that is. It lies at the tree's usual path, in a mount namespace that only the
 * gateway and its helpers have. When the session stops, it is *flattened* into a plain folder.
 *
 * Only real root has overlays: another user's could not rename a directory, and would break hard
 * links. A tree's key is its view's, or OVERLAY_WORKSPACE. These block. */

#define OVERLAY_WORKSPACE "workspace"

/* Call it before any thread that reaches a session's files starts, or its directories are opened.
 * False if the gateway can have no overlays. */
bool overlays_enter_namespace(void);

struct overlay_name {
    const struct state_dir *state;
    const char *session_id;
    const char *key;
};

/* The tree must be empty, and stays so after a failure. Its files will be `host_id`'s.
 * An ERROR_UNSUPPORTED says that this host will make none. */
bool overlay_create(struct overlay_name name, const struct frozen *frozen, uid_t host_id,
                    struct error *err);

/* Its upper folder, which the caller frees, or NULL if the tree is a plain one. */
char *overlay_upper(struct overlay_name name);

/* Takes one away, with its changes, if it exists. */
void overlay_discard(struct overlay_name name);

/* Whose a session's overlays are, and so who its jail must run as; 0 if it has none. */
uid_t overlays_user(const struct state_dir *state, const char *session_id);

/* Which jail has them, in the caller's own words, for the next gateway: a jail that has forks
 * outlasts its session. The first does nothing for a session that has none. The caller frees what
 * the second returns, which may be NULL. */
void overlays_note_jail(const struct state_dir *state, const char *session_id, const char *text);
char *overlays_read_jail(const struct state_dir *state, const char *session_id);

/* For a session that is deleted. Returns whether it had any. */
bool overlays_discard(const struct state_dir *state, const char *session_id);

/* For a session whose processes have ended. A tree that cannot be flattened, as when it is in use
 * or the disk lacks room, stays as it is. */
bool overlays_flatten(const struct state_dir *state, const char *session_id, int64_t reserve_bytes,
                      struct error *err);

/* The sessions that have any. */
void overlays_list_sessions(const struct state_dir *state, struct string_list *ids);

/* Mounts those of an earlier gateway, unless that has been done. One that the jail with this init
 * has is taken from there, since it may not be mounted twice. `init_pidfd` may be -1. */
bool overlays_recover(const struct state_dir *state, const char *session_id, int init_pidfd,
                      struct error *err);
