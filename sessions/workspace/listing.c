#include "sessions/workspace/listing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/string_list.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/place.h"

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void keep_first(struct string_list *names, size_t count)
{
    if (names->count > 1)
        qsort(names->items, names->count, sizeof(*names->items), compare_names);
    while (names->count > count)
        alloc_release(&names->items[--names->count]);
}

static bool is_wanted(const char *name, const struct file_request *request)
{
    if (name[0] == '.' &&
        (request->skips_hidden || strcmp(name, ".") == 0 || strcmp(name, "..") == 0))
        return false;
    return !request->after || strcmp(name, request->after) > 0;
}

/* Gathers one name more than a page holds, if there is one. */
static bool gather(DIR *directory, const struct file_request *request, struct string_list *names)
{
    size_t count = request->limit + 1;
    const char *last = NULL; /* no later name can make the page */

    for (const struct dirent *entry; (errno = 0, entry = readdir(directory));) {
        if (!is_wanted(entry->d_name, request) || (last && strcmp(entry->d_name, last) > 0))
            continue;
        string_list_add(names, entry->d_name);
        if (names->count == 2 * count) {
            keep_first(names, count);
            last = names->items[count - 1];
        }
    }
    if (errno != 0)
        return false;
    keep_first(names, count);
    return true;
}

static bool read_page(DIR *directory, const char *path, const struct file_request *request,
                      struct file_result *result, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};

    if (!gather(directory, request, &names))
        return place_explain(err, path);
    if (names.count > request->limit)
        result->next = alloc_string(names.items[request->limit - 1]);
    result->entries = alloc_resize(NULL, names.count + 1, sizeof(*result->entries));
    for (size_t i = 0; i < names.count && i < request->limit; i++) {
        struct file_entry *entry = &result->entries[result->count];

        *entry = (struct file_entry){0};

        if (fstatat(dirfd(directory), names.items[i], &entry->status, AT_SYMLINK_NOFOLLOW) == 0) {
            entry->path = beneath_join(path, names.items[i]);
            entry->link_target = S_ISLNK(entry->status.st_mode)
                                     ? beneath_read_link(dirfd(directory), names.items[i])
                                     : NULL;
            result->count++;
        } else if (errno != ENOENT) {
            return place_explain(err, path);
        }
    }
    return true;
}

bool listing_read(const struct reach *reach, const char *path, const struct file_request *request,
                  struct file_result *result, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int found = place_open(reach, path, &status, err);

    if (found < 0)
        return false;

    AUTO_CLOSE int fd = beneath_open(found, "", O_RDONLY | O_DIRECTORY);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);

    if (!directory)
        return place_explain(err, path);
    fd_take(&fd);

    bool is_read = read_page(directory, path, request, result, err);

    closedir(directory);
    return is_read;
}
