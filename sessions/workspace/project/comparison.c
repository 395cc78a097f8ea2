#include "sessions/workspace/project/comparison.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/fd.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/place.h"
#include "sessions/workspace/project/leaf.h"

enum {
    MAX_DEPTH = 128,
    MEAN_PATH_BYTES = 256, /* times max_count, for all the paths */
};

struct walk {
    const struct comparison *comparison;
    struct change_list *found;
    size_t capacity;
    size_t path_bytes;
    int depth;
};

/* One directory, on both sides. */
struct pair {
    int old_fd;
    int new_fd;
    const char *path;
};

const char *change_kind_name(enum change_kind kind)
{
    static const char *const names[] = {"added", "modified", "deleted"};

    return names[kind];
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

const struct change *change_list_find(const struct change_list *list, const char *path)
{
    struct change key = {.path = (char *)path};

    return list->count == 0 ? NULL
                            : bsearch(&key, list->items, list->count, sizeof(key), compare_paths);
}

void change_list_clear(struct change_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].path);
    free(list->items);
    *list = (struct change_list){0};
}

static bool note(struct walk *walk, const char *path, enum change_kind kind, struct error *err)
{
    struct change_list *found = walk->found;
    size_t max_count = walk->comparison->max_count;

    walk->path_bytes += strlen(path);
    if (max_count && (found->count == max_count || walk->path_bytes > max_count * MEAN_PATH_BYTES))
        return error_set(err, ERROR_TOO_LARGE,
                         "over %zu files have changed; name a path, to take a part at a time",
                         found->count);
    if (found->count == walk->capacity) {
        walk->capacity = 2 * walk->capacity + 16;
        found->items = alloc_resize(found->items, walk->capacity, sizeof(*found->items));
    }
    found->items[found->count++] = (struct change){alloc_string(path), kind};
    return true;
}

static bool look(int directory_fd, const char *name, struct stat *info)
{
    *info = (struct stat){0};
    return directory_fd < 0 || fstatat(directory_fd, name, info, AT_SYMLINK_NOFOLLOW) == 0 ||
           errno == ENOENT;
}

static bool is_wanted(const struct walk *walk, const char *path, const char *name,
                      bool is_directory)
{
    const struct comparison *comparison = walk->comparison;

    return !comparison->is_wanted ||
           comparison->is_wanted(path, name, is_directory, comparison->context);
}

/* As an overlay shows one of its layer's, until any change gives it a new ctime. */
static bool is_same_file(const struct stat *old, const struct stat *new)
{
    return old->st_ino == new->st_ino && old->st_mode == new->st_mode &&
           old->st_size == new->st_size && old->st_ctim.tv_sec == new->st_ctim.tv_sec &&
           old->st_ctim.tv_nsec == new->st_ctim.tv_nsec &&
           old->st_mtim.tv_sec == new->st_mtim.tv_sec &&
           old->st_mtim.tv_nsec == new->st_mtim.tv_nsec;
}

static bool compare_leaves(struct walk *walk, struct pair pair, const char *name, const char *path,
                           struct error *err)
{
    AUTO_LEAF(old);
    AUTO_LEAF(new);
    bool are_alike;

    if (!leaf_open(&old, pair.old_fd, name) || !leaf_open(&new, pair.new_fd, name) ||
        !leaf_compare(&old, &new, &are_alike))
        return place_explain(err, path);
    return are_alike || note(walk, path, CHANGE_MODIFIED, err);
}

static bool compare_directories(struct walk *walk, struct pair pair, struct error *err);

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool descend(struct walk *walk, struct pair above, const char *name, const char *path,
                    struct error *err)
{
    const int parents[] = {above.old_fd, above.new_fd};
    AUTO_OPENED(old);
    AUTO_OPENED(new);
    struct opened *sides[] = {&old, &new};
    struct stat info;

    for (size_t i = 0; i < ARRAY_LEN(sides); i++) {
        if (look(parents[i], name, &info) &&
            (!S_ISDIR(info.st_mode) ||
             opened_open(sides[i], parents[i], name, S_IFDIR, S_IRUSR | S_IXUSR)))
            continue;
        if (errno != EACCES || !walk->comparison->unreadable_count)
            return place_explain(err, path);
        ++*walk->comparison->unreadable_count;
        return true;
    }
    if (walk->depth == MAX_DEPTH)
        return error_set(err, ERROR_TOO_LARGE, "directories nest over %d deep", MAX_DEPTH);
    walk->depth++;

    bool is_done = compare_directories(walk, (struct pair){old.fd, new.fd, path}, err);

    walk->depth--;
    return is_done;
}

/* A name that is on both sides is dealt with when the old side lists it. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool compare_entries(struct walk *walk, struct pair pair, const char *name, bool is_old,
                            struct error *err)
{
    AUTO_FREE char *path = beneath_join(pair.path, name);
    struct stat old, new;

    if (walk->comparison->is_cancelled && *walk->comparison->is_cancelled)
        return error_set(err, ERROR_CONFLICT, "the comparison was cancelled");
    if (!look(pair.old_fd, name, &old) || !look(pair.new_fd, name, &new))
        return place_explain(err, path);
    if (!is_old && old.st_mode)
        return true;
    if (strlen(path) >= PATH_MAX)
        return error_set(err, ERROR_TOO_LARGE, "\"%.512s\" is too long a path", path);
    if ((S_ISDIR(old.st_mode) || S_ISDIR(new.st_mode)) && is_wanted(walk, path, name, true) &&
        !descend(walk, pair, name, path, err))
        return false;

    bool was_leaf = leaf_has_content(&old);
    bool is_leaf = leaf_has_content(&new);

    if ((!was_leaf && !is_leaf) || !is_wanted(walk, path, name, false))
        return true;
    if (was_leaf && is_leaf)
        return is_same_file(&old, &new) || compare_leaves(walk, pair, name, path, err);
    return note(walk, path, is_leaf ? CHANGE_ADDED : CHANGE_DELETED, err);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool compare_listed(struct walk *walk, struct pair pair, bool is_old, struct error *err)
{
    AUTO_CLOSE int fd =
        beneath_open(is_old ? pair.old_fd : pair.new_fd, "", O_RDONLY | O_DIRECTORY);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    bool is_well = true;

    if (!listing)
        return place_explain(err, pair.path);
    fd_take(&fd);
    for (const struct dirent *entry; is_well && (errno = 0, entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            is_well = compare_entries(walk, pair, entry->d_name, is_old, err);
    }
    is_well = is_well && (errno == 0 || place_explain(err, pair.path));
    closedir(listing);
    return is_well;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool compare_directories(struct walk *walk, struct pair pair, struct error *err)
{
    return (pair.old_fd < 0 || compare_listed(walk, pair, true, err)) &&
           (pair.new_fd < 0 || compare_listed(walk, pair, false, err));
}

/* A directory that is changed while it is read may list a name twice. */
static void drop_repeats(struct change_list *found)
{
    size_t kept = 1;

    for (size_t i = 1; i < found->count; i++) {
        if (compare_paths(&found->items[kept - 1], &found->items[i]) == 0)
            free(found->items[i].path);
        else
            found->items[kept++] = found->items[i];
    }
    found->count = kept;
}

bool comparison_run(const struct comparison *comparison, int old_fd, int new_fd,
                    struct change_list *found, struct error *err)
{
    struct walk walk = {.comparison = comparison, .found = found};

    if (!compare_directories(&walk, (struct pair){old_fd, new_fd, ""}, err))
        return false;
    if (found->count > 1) {
        qsort(found->items, found->count, sizeof(*found->items), compare_paths);
        drop_repeats(found);
    }
    return true;
}
