#pragma once

#include "protocol/ipc/jail_plan.h"
#include "sessions/workspace/copy_tree.h"
#include "sessions/workspace/frozen.h"

/* A *view* is a session's own copy of a folder that its profile mounts as `cow`. Its *base* is a
 * frozen copy, of one layer, of that folder as it was when the view was taken. The folder's owner
 * may change it at any time, so it is never itself a layer.
 *
 *   views/ID/KEY/files/   what the jail shows
 *   views/ID/KEY/base     a reference to the base, which is written last */
struct view {
    char *host;
    char *jail;
    char *files;
    char *folder; /* that holds `files` */
};

struct views {
    struct view *items;
    size_t count;
};

/* `mounts` are a profile's. */
struct views views_of(const struct state_dir *state, const char *session_id,
                      const struct jail_mounts *mounts);
void views_clear(struct views *views);
#define AUTO_VIEWS CLEANUP(views_clear)

/* Adds `mounts` to `out`, with a JAIL_MOUNT_VIEW in place of each JAIL_MOUNT_COW. */
void views_resolve(const struct state_dir *state, const char *session_id,
                   const struct jail_mounts *mounts, struct jail_mounts *out);

/* The folder of all of a session's views, which the caller frees. */
char *views_folder(const struct state_dir *state, const char *session_id);

/* Where a view's `files` would be in that folder. The caller frees it. */
char *view_relocate(const char *files, const char *folder);

/* The rest block. */

bool view_is_taken(const struct view *view);

/* The keys of the views in such a folder that have been taken. */
bool views_list(const char *folder, struct string_list *keys, struct error *err);

/* Whether any view in such a folder may differ from its base. */
bool views_have_changes(const struct state_dir *state, const char *folder);

/* An ERROR_NOT_FOUND if the view has yet to be taken. */
struct frozen *view_open_base(const struct state_dir *state, const struct view *view,
                              struct error *err);

/* A frozen copy of the host's folder as it is now: one that exists, if nothing has changed since
 * that was made. It must fit within `copy_tree`'s limits, but is not added to its bytes. */
struct frozen *view_capture_host(const struct state_dir *state, const struct view *view,
                                 struct copy_tree *copy_tree, struct error *err);

/* Gives the view a base of its own, which `edit` may first change. Its files may be hard links to
 * those of the old one, so `edit` replaces a file, and never writes to it or sets its mode. */
bool view_revise_base(const struct state_dir *state, const struct view *view,
                      bool (*edit)(const char *base, void *context, struct error *err),
                      void *context, struct error *err);
