#include "sessions/workspace/views.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/hash.h"
#include "protocol/base/path.h"
#include "sessions/workspace/outline.h"

#define REVISED "revised"

char *views_folder(const struct state_dir *state, const char *session_id)
{
    return alloc_format("%s/views/%s", state->path, session_id);
}

/* A view stays with its two paths, whatever else changes in the profile. */
static char *locate(const struct state_dir *state, const char *session_id,
                    const struct jail_mount *mount)
{
    AUTO_FREE char *paths = alloc_format("%s//%s", mount->host, mount->jail);
    AUTO_FREE char *folder = views_folder(state, session_id);

    return alloc_format("%s/%016" PRIx64, folder, hash_bytes(bytes_of(paths)));
}

char *view_relocate(const char *files, const char *folder)
{
    AUTO_FREE char *own = path_parent(files);

    return alloc_format("%s%s/files", folder, strrchr(own, '/'));
}

struct views views_of(const struct state_dir *state, const char *session_id,
                      const struct jail_mounts *mounts)
{
    struct views views = {0};

    for (size_t i = 0; i < mounts->count; i++) {
        const struct jail_mount *mount = &mounts->items[i];

        if (mount->kind != JAIL_MOUNT_COW)
            continue;

        char *folder = locate(state, session_id, mount);
        views.items = alloc_resize(views.items, views.count + 1, sizeof(*views.items));
        views.items[views.count++] = (struct view){.host = alloc_string(mount->host),
                                                   .jail = alloc_string(mount->jail),
                                                   .files = alloc_format("%s/files", folder),
                                                   .folder = folder};
    }
    return views;
}

void views_clear(struct views *views)
{
    for (size_t i = 0; i < views->count; i++) {
        free(views->items[i].host);
        free(views->items[i].jail);
        free(views->items[i].files);
        free(views->items[i].folder);
    }
    free(views->items);
    *views = (struct views){0};
}

void views_resolve(const struct state_dir *state, const char *session_id,
                   const struct jail_mounts *mounts, struct jail_mounts *out)
{
    AUTO_VIEWS struct views views = views_of(state, session_id, mounts);

    for (size_t i = 0, taken = 0; i < mounts->count; i++) {
        const struct jail_mount *mount = &mounts->items[i];

        if (mount->kind == JAIL_MOUNT_COW && taken < views.count)
            jail_mounts_add(out, JAIL_MOUNT_VIEW, views.items[taken++].files, mount->jail);
        else
            jail_mounts_add(out, mount->kind, mount->host, mount->jail);
    }
}

bool view_is_taken(const struct view *view)
{
    AUTO_FREE char *reference = alloc_format("%s/base", view->folder);

    return lstat(reference, &(struct stat){0}) == 0;
}

bool views_list(const char *folder, struct string_list *keys, struct error *err)
{
    DIR *listing = opendir(folder);

    if (!listing)
        return errno == ENOENT || error_errno(err, "list the views");
    for (const struct dirent *entry; (entry = readdir(listing));) {
        AUTO_FREE char *base = alloc_format("%s/base", entry->d_name);

        if (entry->d_name[0] != '.' &&
            fstatat(dirfd(listing), base, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0)
            string_list_add(keys, entry->d_name);
    }
    closedir(listing);
    return true;
}

struct frozen *view_open_base(const struct state_dir *state, const struct view *view,
                              struct error *err)
{
    AUTO_FREE char *reference = alloc_format("%s/base", view->folder);

    return frozen_load(state, reference, err);
}

static bool has_changes(const struct state_dir *state, const char *folder, const char *key)
{
    AUTO_FREE char *own = alloc_format("%s/%s", folder, key);
    AUTO_FREE char *files = alloc_format("%s/files", own);
    AUTO_FROZEN struct frozen *base =
        view_open_base(state, &(struct view){.folder = own}, &(struct error){0});

    if (!base)
        return true;

    AUTO_FREE char *base_path = frozen_path(base, 0);
    struct outline now = outline_of(files), then = outline_of(base_path);
    return !now.is_whole || !then.is_whole || now.files != then.files;
}

bool views_have_changes(const struct state_dir *state, const char *folder)
{
    AUTO_STRINGS struct string_list keys = {0};
    bool found = !views_list(folder, &keys, &(struct error){0});

    for (size_t i = 0; !found && i < keys.count; i++)
        found = has_changes(state, folder, keys.items[i]);
    return found;
}

/* What changes during the copy changes the outline too, so nothing finds that label again. A file
 * that is open for writing could change through a mapping and leave no trace. */
static struct frozen *copy_host(const struct state_dir *state, const char *host, const char *label,
                                struct copy_tree *copy_tree, struct error *err)
{
    AUTO_FROZEN struct frozen *frozen = frozen_new(state, NULL, 0, err);
    CLEANUP(baseline_clear) struct baseline baseline = {0};
    int64_t start_bytes = copy_tree->bytes;

    if (!frozen)
        return NULL;

    AUTO_FREE char *layer = frozen_path(frozen, 0);
    copy_tree->is_foreign = true;
    copy_tree->baseline = &baseline;

    bool is_copied = copy_tree_copy(copy_tree, host, layer, err);
    frozen->layers[0].bytes = copy_tree->bytes - start_bytes;
    frozen->has_long_paths = copy_tree->has_long_paths;
    copy_tree->is_foreign = false;
    copy_tree->baseline = NULL;
    copy_tree->bytes = start_bytes;
    if (!is_copied)
        return NULL;
    if (label && !baseline.has_writers)
        frozen_label(frozen, label);
    return TAKE(frozen);
}

/* It names the boot, since a copy that was not yet on disk as the power failed may have holes. */
static char *make_label(const char *host, uint64_t state)
{
    AUTO_BUFFER struct buffer source = {0};

    if (!file_read("/proc/sys/kernel/random/boot_id", KIB, &source, &(struct error){0}))
        return NULL;
    buffer_add(&source, host);
    return alloc_format("%016" PRIx64 "-%016" PRIx64, hash_bytes(buffer_bytes(&source)), state);
}

/* Of sessions that start together, one copies and the others find its copy. */
struct frozen *view_capture_host(const struct state_dir *state, const struct view *view,
                                 struct copy_tree *copy_tree, struct error *err)
{
    struct outline outline = outline_of(view->host);
    AUTO_FREE char *label = outline.is_settled ? make_label(view->host, outline.state) : NULL;
    AUTO_CLOSE int lock = label ? layers_lock(state, label, err) : -1;
    struct frozen *frozen = label ? frozen_find(state, label) : NULL;

    if (!frozen)
        return copy_host(state, view->host, label, copy_tree, err);
    frozen->layers[0].bytes = outline.bytes;
    frozen->has_long_paths = outline.has_long_paths;
    return frozen;
}

/* A link changes its file, so none is made to a base that may be an overlay's lower layer. */
static bool revise(const struct state_dir *state, const struct view *view,
                   bool (*edit)(const char *base, void *context, struct error *err), void *context,
                   struct error *err)
{
    AUTO_CLOSE int lock = layers_lock(state, view->folder, err);
    AUTO_FROZEN struct frozen *old = lock < 0 ? NULL : view_open_base(state, view, err);
    AUTO_FROZEN struct frozen *new = old ? frozen_new(state, NULL, 0, err) : NULL;

    if (!new)
        return false;

    AUTO_FREE char *from = frozen_path(old, 0);
    AUTO_FREE char *to = frozen_path(new, 0);
    AUTO_FREE char *reference = alloc_format("%s/base", view->folder);
    struct copy_tree links = {.max_bytes = INT64_MAX,
                              .links_files = geteuid() != 0 || frozen_has_label(old, REVISED)};

    frozen_label(new, REVISED);
    return copy_tree_copy(&links, from, to, err) && edit(to, context, err) &&
           frozen_save(new, reference, err);
}

bool view_revise_base(const struct state_dir *state, const struct view *view,
                      bool (*edit)(const char *base, void *context, struct error *err),
                      void *context, struct error *err)
{
    bool is_revised = revise(state, view, edit, context, err);

    layers_sweep(state);
    return is_revised;
}
