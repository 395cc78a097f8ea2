#include "sessions/workspace/details.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "sessions/workspace/beneath.h"

/* `name` is one name, and is not followed. */
static void read_labels(int directory_fd, const char *name, struct string_list *labels)
{
    AUTO_FREE char *path = alloc_format("%s/%s", beneath_name_of(directory_fd).text, name);
    char keys[2 * FILE_LABELS_MAX_BYTES];
    ssize_t len = llistxattr(path, keys, sizeof(keys));
    size_t room = FILE_LABELS_MAX_BYTES;

    for (const char *key = keys; key < keys + MAX(len, 0); key += strlen(key) + 1) {
        char value[FILE_LABELS_MAX_BYTES];

        if (!bytes_starts_with(bytes_of(key), FILE_LABEL_PREFIX) || strchr(key, '=') ||
            strlen(key) >= room)
            continue;

        ssize_t value_len = lgetxattr(path, key, value, room - strlen(key));
        if (value_len < 0 || memchr(value, '\0', (size_t)value_len))
            continue;

        AUTO_FREE char *text = alloc_substring(value, (size_t)value_len);
        string_list_set_variable(labels, key + strlen(FILE_LABEL_PREFIX), text);
        room -= strlen(key) + (size_t)value_len;
    }
}

static void follow_link(const struct reach *reach, struct file_entry *entry)
{
    AUTO_PLACE(place);
    struct stat status;

    if (!place_find(reach, entry->path, PLACE_FOLLOW, &place, &(struct error){0}) ||
        fstatat(place.parent_fd, place.name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    entry->final_path = alloc_string(place.path);
    entry->final_mode = status.st_mode;
    read_labels(place.parent_fd, place.name, &entry->labels);
}

/* Most often all have one parent, which is then found only once. */
static void read_own(const struct reach *reach, struct file_entry *entries, size_t count)
{
    uid_t jail_id = reach->system.host_id ?: geteuid();
    AUTO_FREE char *known = NULL;
    AUTO_CLOSE int directory_fd = -1;
    bool is_in_system = false;

    for (struct file_entry *entry = entries; entry < entries + count; entry++) {
        const char *name = file_entry_name(entry);
        AUTO_FREE char *parent = alloc_substring(entry->path, (size_t)(name - entry->path));

        if (!known || strcmp(known, parent) != 0) {
            AUTO_PLACE(place);

            alloc_replace(&known, parent);
            fd_close(&directory_fd);
            if (place_find(reach, parent, PLACE_FOLLOW, &place, &(struct error){0}))
                directory_fd = place_open_name(&place, O_PATH | O_DIRECTORY);
            is_in_system = system_is(place.mount);
        }
        entry->is_foreign = is_in_system && entry->status.st_uid != jail_id;
        if (directory_fd >= 0 && !S_ISLNK(entry->status.st_mode))
            read_labels(directory_fd, name[0] ? name : ".", &entry->labels);
    }
}

void details_read(const struct reach *reach, struct file_entry *entries, size_t count)
{
    read_own(reach, entries, count);
    for (size_t i = 0; i < count; i++) {
        if (S_ISLNK(entries[i].status.st_mode))
            follow_link(reach, &entries[i]);
    }
}

bool details_write_labels(int fd, const struct string_list *labels)
{
    for (size_t i = 0; labels && i < labels->count; i++) {
        const char *label = labels->items[i];
        int len = (int)strcspn(label, "=");
        AUTO_FREE char *key = alloc_format(FILE_LABEL_PREFIX "%.*s", len, label);

        if (fsetxattr(fd, key, label + len + 1, strlen(label + len + 1), 0) < 0)
            return false;
    }
    return true;
}
