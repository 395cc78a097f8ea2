#include "sessions/workspace/session_files.h"

#include <fcntl.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/tree.h"
#include "sessions/workspace/overlays.h"

struct session_files session_files_of(const struct state_dir *state, const struct record *record)
{
    return (struct session_files){.workspace = record_workspace_path(record, state),
                                  .views = views_folder(state, record->id.text),
                                  .session_id = record->id};
}

struct session_files session_files_in(const char *folder)
{
    return (struct session_files){.workspace = alloc_format("%s/workspace", folder),
                                  .views = alloc_format("%s/views", folder)};
}

struct session_files session_files_copy(const struct session_files *files)
{
    struct session_files copy = *files;

    copy.workspace = alloc_string(files->workspace);
    copy.views = alloc_string(files->views);
    return copy;
}

void session_files_clear(struct session_files *files)
{
    alloc_release(&files->workspace);
    alloc_release(&files->views);
}

void filling_clear(struct filling *filling)
{
    session_files_clear(&filling->from);
    session_files_clear(&filling->to);
    views_clear(&filling->views);
}

static bool is_workspace(const char *key)
{
    return strcmp(key, OVERLAY_WORKSPACE) == 0;
}

char *session_files_path(const struct session_files *files, const char *key)
{
    return is_workspace(key) ? alloc_string(files->workspace)
                             : alloc_format("%s/%s/files", files->views, key);
}

bool session_files_list(const struct session_files *files, struct string_list *keys,
                        struct error *err)
{
    string_list_add(keys, OVERLAY_WORKSPACE);
    return views_list(files->views, keys, err);
}

bool session_files_are_large(const struct session_files *files)
{
    AUTO_STRINGS struct string_list keys = {0};
    bool are_large = false;

    session_files_list(files, &keys, &(struct error){0});
    for (size_t i = 0; i < keys.count && !are_large; i++) {
        AUTO_FREE char *path = session_files_path(files, keys.items[i]);

        are_large = tree_history_is_worthwhile(files->history, path);
    }
    return are_large;
}

bool session_files_capture(const struct state_dir *state, const struct session_files *files,
                           const char *key, struct capture capture, struct copy_tree *copy_tree,
                           struct frozen **frozen, struct error *err)
{
    AUTO_FREE char *path = session_files_path(files, key);

    if (!files->history || !tree_history_is_worthwhile(files->history, path))
        return true;

    AUTO_FREE char *upper =
        overlay_upper((struct overlay_name){state, files->session_id.text, key});
    capture.path = path;
    capture.upper = upper;
    capture.is_unseen = files->is_unseen;
    *frozen = tree_history_capture(files->history, &capture, copy_tree, err);
    return *frozen != NULL;
}

static bool may_overlay(const struct filling *filling)
{
    return filling->host_id != 0 && filling->sharing->has_overlays;
}

static bool try_overlay(struct filling *filling, const char *key, const struct frozen *frozen)
{
    struct sharing *sharing = filling->sharing;
    struct overlay_name name = {sharing->state, filling->to.session_id.text, key};
    AUTO_FREE char *path = session_files_path(&filling->to, key);
    struct error err;

    if (!may_overlay(filling) || frozen->has_long_paths)
        return false;
    if (overlay_create(name, frozen, filling->host_id, &err)) {
        tree_history_begin_with(filling->to.history, path, frozen);
        return true;
    }
    log_info(name.session_id, "its files are copied, since there is no overlay: %s", err.message);
    if (err.kind == ERROR_UNSUPPORTED)
        sharing->has_overlays = false;
    return false;
}

static bool copy_frozen(const struct frozen *frozen, const char *to, struct copy_tree *copy_tree,
                        struct error *err)
{
    AUTO_STRINGS struct string_list layers = {0};

    frozen_list_paths(frozen, &layers);
    return copy_tree_copy_layers(copy_tree, &layers, to, err);
}

static bool copy_from_source(struct filling *filling, const char *key, struct copy_tree *copy_tree,
                             struct error *err)
{
    AUTO_FREE char *from = session_files_path(&filling->from, key);
    AUTO_FREE char *to = session_files_path(&filling->to, key);
    AUTO_FROZEN struct frozen *frozen = NULL;
    int64_t start_bytes = copy_tree->bytes;

    if (may_overlay(filling) &&
        !session_files_capture(filling->sharing->state, &filling->from, key, (struct capture){0},
                               copy_tree, &frozen, err))
        return false;
    if (frozen && try_overlay(filling, key, frozen))
        return true;
    copy_tree->bytes = start_bytes;
    return copy_tree_copy(copy_tree, from, to, err);
}

static bool copy_from_base(struct filling *filling, const char *key, const struct frozen *base,
                           struct copy_tree *copy_tree, struct error *err)
{
    AUTO_FREE char *to = session_files_path(&filling->to, key);
    int64_t bytes = frozen_bytes(base);

    if (bytes <= FROZEN_MIN_BYTES || copy_tree->bytes + bytes > copy_tree->max_bytes ||
        !try_overlay(filling, key, base))
        return copy_frozen(base, to, copy_tree, err);
    copy_tree->bytes += bytes;
    return true;
}

static struct frozen *open_base(const struct state_dir *state, const struct session_files *files,
                                const char *key, struct error *err)
{
    AUTO_FREE char *folder = alloc_format("%s/%s", files->views, key);

    return view_open_base(state, &(struct view){.folder = folder}, err);
}

static bool save_base(const struct frozen *base, const struct session_files *files, const char *key,
                      struct error *err)
{
    AUTO_FREE char *reference = alloc_format("%s/%s/base", files->views, key);

    return frozen_save(base, reference, err);
}

/* The lock keeps out a filling that was cancelled as the session last stopped. */
static bool fill_view(struct filling *filling, const struct view *view, struct copy_tree *copy_tree,
                      struct error *err)
{
    const struct state_dir *state = filling->sharing->state;
    const char *key = strrchr(view->folder, '/') + 1;
    AUTO_CLOSE int lock = layers_lock(state, view->folder, err);

    if (lock < 0 || view_is_taken(view))
        return lock >= 0;
    if (filling->is_retry) {
        overlay_discard((struct overlay_name){state, filling->to.session_id.text, key});
        if (!tree_empty(view->files, err))
            return false;
    }

    AUTO_FROZEN struct frozen *base =
        filling->from.views ? open_base(state, &filling->from, key, err) : NULL;
    if (base)
        return copy_from_source(filling, key, copy_tree, err) &&
               save_base(base, &filling->to, key, err);
    if (filling->from.views && err->kind != ERROR_NOT_FOUND)
        return false;
    base = view_capture_host(state, view, copy_tree, err);
    return base && copy_from_base(filling, key, base, copy_tree, err) &&
           save_base(base, &filling->to, key, err);
}

bool session_files_fill(struct filling *filling, struct copy_tree *copy_tree, struct error *err)
{
    if (filling->from.workspace && !copy_from_source(filling, OVERLAY_WORKSPACE, copy_tree, err))
        return error_wrap(err, "copy the files");
    for (size_t i = 0; i < filling->views.count; i++) {
        if (!fill_view(filling, &filling->views.items[i], copy_tree, err)) {
            layers_sweep(filling->sharing->state);
            return error_wrap(err, "copy the files for %s", filling->views.items[i].jail);
        }
    }
    return true;
}

static bool save_tree(const struct state_dir *state, const struct session_files *from,
                      const struct session_files *to, const char *key, struct copy_tree *copy_tree,
                      struct error *err)
{
    AUTO_FREE char *original = session_files_path(from, key);
    AUTO_FREE char *copy = session_files_path(to, key);

    if (!file_make_directories(copy, 0700, err) || !copy_tree_copy(copy_tree, original, copy, err))
        return false;
    if (is_workspace(key))
        return true;

    AUTO_FROZEN struct frozen *base = open_base(state, from, key, err);
    return base && save_base(base, to, key, err);
}

bool session_files_save(const struct state_dir *state, const struct record *record,
                        struct copy_tree *copy_tree, const char *folder, struct error *err)
{
    AUTO_SESSION_FILES struct session_files from = session_files_of(state, record);
    AUTO_SESSION_FILES struct session_files to = session_files_in(folder);
    AUTO_STRINGS struct string_list keys = {0};
    bool are_saved = session_files_list(&from, &keys, err);

    for (size_t i = 0; are_saved && i < keys.count; i++)
        are_saved = save_tree(state, &from, &to, keys.items[i], copy_tree, err);
    return are_saved || error_wrap(err, "copy the files");
}

bool session_files_remove(const struct state_dir *state, const char *session_id, struct error *err)
{
    AUTO_FREE char *views = views_folder(state, session_id);
    bool had_layers = overlays_discard(state, session_id) || file_is_directory(views);
    bool are_gone =
        tree_remove(AT_FDCWD, views, err) && tree_remove(state->workspaces_fd, session_id, err);

    if (had_layers)
        layers_sweep(state);
    return are_gone;
}
