#include "sessions/environment/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/tree.h"
#include "protocol/base/uuid.h"
#include "sessions/workspace/public.h"

#define MAX_ENTRY_BYTES (2 * MIB)

enum {
    DIGEST_BYTES = 16
};

struct cache_id cache_id_of(const char *provider, const char *scope, const json_t *value)
{
    AUTO_JSON json_t *all = json_pack("[s O]", scope, value);
    AUTO_FREE char *text = alloc_check(json_dumps(all, JSON_COMPACT | JSON_SORT_KEYS));
    unsigned char digest[DIGEST_BYTES];
    char hex[2 * DIGEST_BYTES + 1];
    struct cache_id id;

    crypto_generichash(digest, sizeof(digest), (const unsigned char *)text, strlen(text), NULL, 0);
    snprintf(id.text, sizeof(id.text), "%.16s-%s", provider,
             sodium_bin2hex(hex, sizeof(hex), digest, sizeof(digest)));
    return id;
}

struct cache_id cache_id_parse(const char *text)
{
    struct cache_id id = {0};

    if (text && strchr(text, '-') && strlen(text) < sizeof(id.text) &&
        !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-")])
        snprintf(id.text, sizeof(id.text), "%s", text);
    return id;
}

static json_t *read_entry(const char *cache, struct cache_id id)
{
    AUTO_FREE char *path = alloc_format("%s/%s/entry.json", cache, id.text);

    return json_read_object(path, MAX_ENTRY_BYTES, &(struct error){0});
}

static int lock_entry(const char *cache, struct cache_id id, int kind)
{
    AUTO_FREE char *path = alloc_format("%s/%s", cache, id.text);
    AUTO_CLOSE int fd = id.text[0] ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

    return fd >= 0 && flock(fd, kind | LOCK_NB) == 0 ? fd_take(&fd) : -1;
}

bool cache_entry_open(struct cache_entry *entry, const char *cache, struct cache_id id)
{
    *entry = (struct cache_entry){.id = id, .fd = lock_entry(cache, id, LOCK_SH)};

    /* By its path, and after the lock, in case it was discarded in between. */
    AUTO_JSON json_t *json = entry->fd >= 0 ? read_entry(cache, id) : NULL;
    entry->facts = json_incref(json_object_get(json, "facts"));
    entry->files = alloc_format("%s/%s/files", cache, id.text);
    return json_is_object(entry->facts) && cache_entry_touch(entry);
}

void cache_entry_close(struct cache_entry *entry)
{
    /* A child that is just starting may have a copy of the descriptor. */
    if (entry->fd >= 0)
        flock(entry->fd, LOCK_UN);
    fd_close(&entry->fd);
    free(TAKE(entry->files));
    json_decref(TAKE(entry->facts));
}

bool cache_entry_touch(const struct cache_entry *entry)
{
    futimens(entry->fd, NULL);
    return file_is_directory(entry->files);
}

static int64_t modified_us(const struct stat *info)
{
    return info->st_mtim.tv_sec * 1000000 + info->st_mtim.tv_nsec / 1000;
}

struct cache_id cache_follow(const char *cache, struct cache_id request, int64_t *age_s)
{
    AUTO_FREE char *path = alloc_format("%s/requests/%s", cache, request.text);
    char target[2 * sizeof(request.text)] = "";
    struct stat info;

    if (lstat(path, &info) < 0 || readlink(path, target, sizeof(target) - 1) < 0)
        return (struct cache_id){0};
    *age_s = (clock_wall_us() - modified_us(&info)) / 1000000;
    return cache_id_parse(basename(target));
}

bool cache_link(const char *cache, struct cache_id request, struct cache_id entry,
                struct error *err)
{
    AUTO_FREE char *requests = alloc_format("%s/requests", cache);
    AUTO_FREE char *path = alloc_format("%s/%s", requests, request.text);
    AUTO_FREE char *fresh = alloc_format("%s/%s", requests, uuid_new().text);
    AUTO_FREE char *target = alloc_format("../%s", entry.text);

    return file_make_directories(requests, 0700, err) &&
           ((symlink(target, fresh) == 0 && rename(fresh, path) == 0) ||
            error_errno(err, "make %s", path));
}

static bool move_to_trash(const char *cache, const char *path)
{
    AUTO_FREE char *trash = alloc_format("%s/trash", cache);
    AUTO_FREE char *doomed = alloc_format("%s/%s", trash, uuid_new().text);

    return access(path, F_OK) == 0 && file_make_directories(trash, 0700, &(struct error){0}) &&
           rename(path, doomed) == 0;
}

void cache_trash(const char *cache, const char *path)
{
    move_to_trash(cache, path);
}

bool cache_discard(const char *cache, struct cache_id id)
{
    AUTO_FREE char *path = alloc_format("%s/%s", cache, id.text);
    AUTO_CLOSE int fd = lock_entry(cache, id, LOCK_EX);

    return fd >= 0 && move_to_trash(cache, path);
}

/* `whole` lies beside the build's directory, where no jail has been. */
static bool assemble(const char *whole, const char *source, struct bytes facts, struct error *err)
{
    AUTO_FREE char *files = alloc_format("%s/files", whole);
    AUTO_FREE char *record = alloc_format("%s/entry.json", whole);
    AUTO_BUFFER struct buffer text = {0};
    atomic_bool is_cancelled = false;
    struct stat info;

    if (mkdir(whole, 0700) < 0 || rename(source, files) < 0 || lstat(files, &info) < 0)
        return error_errno(err, "take the build's result");
    if (!S_ISDIR(info.st_mode))
        return error_set(err, ERROR_INVALID, "the build's result is not a directory");
    buffer_format(&text, "{\"bytes\":%" PRId64 ",\"facts\":",
                  disk_walk(AT_FDCWD, files, INT64_MAX, &is_cancelled));
    buffer_append(&text, facts);
    buffer_add(&text, "}");
    if (!file_replace(record, buffer_bytes(&text), 0600, err))
        return false;

    /* Or a loss of power could leave an entry with empty files, which nothing would repair. */
    AUTO_CLOSE int fd = open(whole, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (fd >= 0 && syncfs(fd) == 0) || error_errno(err, "write the build's result");
}

static bool is_sound(const char *cache, struct cache_id id)
{
    CLEANUP(cache_entry_close) struct cache_entry entry = {.fd = -1};

    return cache_entry_open(&entry, cache, id);
}

static bool publish(const char *cache, struct cache_id id, const char *whole, struct error *err)
{
    AUTO_FREE char *path = alloc_format("%s/%s", cache, id.text);

    if (is_sound(cache, id))
        return true;
    cache_discard(cache, id);
    if (rename(whole, path) < 0)
        error_errno(err, "make %s", path);
    else
        error_set(err, ERROR_FAILED, "%s cannot be read back", path);
    return is_sound(cache, id);
}

bool cache_commit(const char *cache, struct cache_id id, const char *directory, const char *folder,
                  struct bytes facts, struct error *err)
{
    AUTO_FREE char *whole = alloc_format("%s.entry", directory);
    AUTO_FREE char *source = alloc_format("%s/%s", directory, folder);
    bool is_done = file_make_directories(cache, 0700, err) && assemble(whole, source, facts, err) &&
                   publish(cache, id, whole, err);

    cache_trash(cache, whole);
    return is_done;
}

static void list_names(const char *directory, struct string_list *names)
{
    DIR *stream = opendir(directory);

    if (!stream)
        return;
    for (const struct dirent *entry; (entry = readdir(stream));) {
        if (entry->d_name[0] != '.')
            string_list_add(names, entry->d_name);
    }
    closedir(stream);
}

static void empty_trash(const char *cache)
{
    AUTO_FREE char *trash = alloc_format("%s/trash", cache);
    AUTO_CLOSE int fd = open(trash, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRINGS struct string_list names = {0};
    struct error err;

    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return;
    list_names(trash, &names);
    for (size_t i = 0; i < names.count; i++) {
        if (!tree_remove(fd, names.items[i], &err))
            log_info(NULL, "empty the cache's trash: %s", err.message);
    }
    flock(fd, LOCK_UN);
}

static void drop_dead_requests(const char *cache)
{
    AUTO_FREE char *requests = alloc_format("%s/requests", cache);
    AUTO_STRINGS struct string_list names = {0};

    list_names(requests, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = alloc_format("%s/%s", requests, names.items[i]);

        if (access(path, F_OK) < 0 && errno == ENOENT)
            unlink(path);
    }
}

static int by_use(const void *left, const void *right)
{
    const struct cache_item *one = left, *other = right;

    return (one->used_us > other->used_us) - (one->used_us < other->used_us);
}

struct cache_item *cache_survey(const char *cache, size_t *count)
{
    AUTO_STRINGS struct string_list names = {0};

    empty_trash(cache);
    drop_dead_requests(cache);
    list_names(cache, &names);

    struct cache_item *items = alloc_resize(NULL, names.count + 1, sizeof(*items));
    *count = 0;
    for (size_t i = 0; i < names.count; i++) {
        struct cache_id id = cache_id_parse(names.items[i]);
        AUTO_FREE char *path = alloc_format("%s/%s", cache, id.text);
        struct stat info;

        if (!id.text[0] || stat(path, &info) < 0)
            continue;

        AUTO_JSON json_t *json = read_entry(cache, id);
        items[(*count)++] = (struct cache_item){
            id, json_integer_value(json_object_get(json, "bytes")), modified_us(&info)};
    }
    qsort(items, *count, sizeof(*items), by_use);
    return items;
}
