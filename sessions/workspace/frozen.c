/* A layer is the directory layers/ID. Its `mark` is a symbolic link that spells the id, and a
 * reference is a hard link to that, so the file system keeps the count through any crash. A frozen
 * copy in memory holds a shared lock on the directory instead.
 *
 * `twin` is one more name of the mark. If the two are separate files, the state directory was
 * copied without its hard links, the count says nothing, and the layer is never removed. */

#include "sessions/workspace/frozen.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/hash.h"
#include "protocol/base/log.h"
#include "protocol/base/tree.h"
#include "sessions/workspace/beneath.h"

enum {
    ATTEMPTS = 8
};

static char *locate(const struct state_dir *state, const char *name)
{
    return alloc_format("%s/layers/%s", state->path, name);
}

static int lock_layer(const struct state_dir *state, const char *id, int how)
{
    AUTO_FREE char *path = locate(state, id);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, how)) == 0 ? fd_take(&fd) : -1;
}

static struct frozen *make(const struct state_dir *state)
{
    struct frozen *frozen = alloc_zeroed(sizeof(*frozen));

    frozen->state = state;
    return frozen;
}

static bool add_layer(struct frozen *frozen, const char *id, int64_t bytes, struct error *err)
{
    AUTO_CLOSE int fd = lock_layer(frozen->state, id, LOCK_SH);

    if (fd < 0 || faccessat(fd, "twin", F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "open the layer %s", id);
    frozen->layers[frozen->count++] = (struct layer){uuid_of(id), bytes, fd_take(&fd)};
    return true;
}

static bool add_lowest(struct frozen *frozen, const struct frozen *from, size_t count,
                       struct error *err)
{
    for (size_t i = count; i > 0; i--) {
        const struct layer *layer = &from->layers[from->count - i];

        frozen->has_long_paths = from->has_long_paths;
        if (!add_layer(frozen, layer->id.text, layer->bytes, err))
            return false;
    }
    return true;
}

/* A sweep may take the directory before it is locked. */
static bool add_new_layer(struct frozen *frozen, struct error *err)
{
    for (int i = 0; i < ATTEMPTS; i++) {
        struct uuid id = uuid_new();
        AUTO_FREE char *path = locate(frozen->state, id.text);

        if (!file_make_directories(path, 0700, err))
            break;

        AUTO_CLOSE int fd = lock_layer(frozen->state, id.text, LOCK_SH);
        if (fd >= 0 && mkdirat(fd, "files", 0700) == 0 && symlinkat(id.text, fd, "mark") == 0 &&
            linkat(fd, "mark", fd, "twin", 0) == 0) {
            frozen->layers[frozen->count++] = (struct layer){id, 0, fd_take(&fd)};
            return true;
        }
        error_errno(err, "make a layer");
        if (err->errnum != ENOENT)
            break;
    }
    if (err->errnum == ENOSPC || err->errnum == EDQUOT)
        err->kind = ERROR_NO_SPACE;
    return false;
}

struct frozen *frozen_new(const struct state_dir *state, const struct frozen *beneath, size_t count,
                          struct error *err)
{
    AUTO_FROZEN struct frozen *frozen = make(state);

    return add_new_layer(frozen, err) && add_lowest(frozen, beneath, count, err) ? TAKE(frozen)
                                                                                 : NULL;
}

struct frozen *frozen_share(const struct frozen *frozen, struct error *err)
{
    AUTO_FROZEN struct frozen *share = make(frozen->state);

    return add_lowest(share, frozen, frozen->count, err) ? TAKE(share) : NULL;
}

void frozen_free(struct frozen *frozen)
{
    for (size_t i = 0; frozen && i < frozen->count; i++) {
        flock(frozen->layers[i].fd, LOCK_UN); /* a child on its way to exec has it open too */
        fd_close(&frozen->layers[i].fd);
    }
    free(frozen);
}

void frozen_release(struct frozen **frozen)
{
    frozen_free(TAKE(*frozen));
}

char *frozen_path(const struct frozen *frozen, size_t index)
{
    return alloc_format("%s/layers/%s/files", frozen->state->path, frozen->layers[index].id.text);
}

void frozen_list_paths(const struct frozen *frozen, struct string_list *paths)
{
    for (size_t i = 0; i < frozen->count; i++) {
        AUTO_FREE char *path = frozen_path(frozen, i);

        string_list_add(paths, path);
    }
}

int64_t frozen_bytes(const struct frozen *frozen)
{
    int64_t bytes = 0;

    for (size_t i = 0; i < frozen->count; i++)
        bytes += frozen->layers[i].bytes;
    return bytes;
}

static char *name_reference(const char *path, size_t index)
{
    return index == 0 ? alloc_string(path) : alloc_format("%s.%zu", path, index);
}

bool frozen_save(const struct frozen *frozen, const char *path, struct error *err)
{
    AUTO_FREE char *draft = alloc_format("%s.new", path);

    for (size_t i = frozen->count; i-- > 0;) {
        AUTO_FREE char *name = name_reference(path, i);

        unlink(draft);
        if (linkat(frozen->layers[i].fd, "mark", AT_FDCWD, draft, 0) < 0 || rename(draft, name) < 0)
            return error_errno(err, "keep a layer");
    }
    unlink(draft); /* it stays if it was the same layer */
    return true;
}

static struct frozen *load(const struct state_dir *state, const char *path, struct error *err)
{
    AUTO_FROZEN struct frozen *frozen = make(state);

    while (frozen->count < FROZEN_MAX_LAYERS) {
        AUTO_FREE char *name = name_reference(path, frozen->count);
        AUTO_FREE char *id = beneath_read_link(AT_FDCWD, name);

        if (!id && errno == ENOENT && frozen->count > 0)
            break;
        if (!id && errno == ENOENT)
            error_set(err, ERROR_NOT_FOUND, "no files were kept there");
        else if (!id || !uuid_is_valid(id))
            error_set(err, ERROR_FAILED, "%s names no layer", name);
        else if (add_layer(frozen, id, 0, err))
            continue;
        return NULL;
    }
    return TAKE(frozen);
}

/* The reference may be replaced, and its layer swept, as it is read. */
struct frozen *frozen_load(const struct state_dir *state, const char *path, struct error *err)
{
    return load(state, path, err) ?: load(state, path, err);
}

static void list_layers(const struct state_dir *state, struct string_list *ids)
{
    AUTO_FREE char *path = locate(state, "");
    DIR *listing = opendir(path);

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (uuid_is_valid(entry->d_name))
            string_list_add(ids, entry->d_name);
    }
    if (listing)
        closedir(listing);
}

void frozen_label(const struct frozen *frozen, const char *label)
{
    if (symlinkat(label, frozen->layers[0].fd, "label") < 0)
        log_debug(NULL, "label a layer: %s", strerror(errno));
}

bool frozen_has_label(const struct frozen *frozen, const char *label)
{
    AUTO_FREE char *found = beneath_read_link(frozen->layers[0].fd, "label");

    return found && strcmp(found, label) == 0;
}

struct frozen *frozen_find(const struct state_dir *state, const char *label)
{
    AUTO_FROZEN struct frozen *frozen = make(state);
    AUTO_STRINGS struct string_list ids = {0};

    list_layers(state, &ids);
    for (size_t i = 0; i < ids.count; i++) {
        AUTO_FREE char *path = alloc_format("%s/layers/%s/label", state->path, ids.items[i]);
        AUTO_FREE char *found = beneath_read_link(AT_FDCWD, path);

        if (found && strcmp(found, label) == 0 &&
            add_layer(frozen, ids.items[i], 0, &(struct error){0}))
            return TAKE(frozen);
    }
    return NULL;
}

static bool has_references(const struct state_dir *state, const char *id)
{
    AUTO_FREE char *mark_path = alloc_format("%s/layers/%s/mark", state->path, id);
    AUTO_FREE char *twin_path = alloc_format("%s/layers/%s/twin", state->path, id);
    struct stat mark, twin;

    if (lstat(twin_path, &twin) < 0 || lstat(mark_path, &mark) < 0)
        return errno != ENOENT;
    return mark.st_ino != twin.st_ino || mark.st_nlink > 2;
}

bool layers_exist(const struct state_dir *state)
{
    AUTO_FREE char *path = locate(state, "");

    return file_is_directory(path);
}

void layers_sweep(const struct state_dir *state)
{
    AUTO_STRINGS struct string_list ids = {0};
    struct error err;

    list_layers(state, &ids);
    for (size_t i = 0; i < ids.count; i++) {
        const char *id = ids.items[i];
        AUTO_FREE char *path = locate(state, id);
        AUTO_CLOSE int fd =
            has_references(state, id) ? -1 : lock_layer(state, id, LOCK_EX | LOCK_NB);

        if (fd < 0)
            continue;
        if (!has_references(state, id)) {
            unlinkat(fd, "label", 0);
            unlinkat(fd, "twin", 0);
            if (!tree_remove(AT_FDCWD, path, &err))
                log_warning(NULL, "remove a layer: %s", err.message);
        }
        flock(fd, LOCK_UN);
    }
}

int layers_lock(const struct state_dir *state, const char *name, struct error *err)
{
    AUTO_FREE char *path = alloc_format("%s/layers.lock", state->path);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct flock range = {
        .l_type = F_WRLCK, .l_start = (off_t)(hash_bytes(bytes_of(name)) >> 2), .l_len = 1};

    if (fd >= 0 && TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &range)) == 0)
        return fd_take(&fd);
    error_errno(err, "lock %s", path);
    return -1;
}
