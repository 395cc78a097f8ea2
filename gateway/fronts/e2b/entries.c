#include "gateway/fronts/e2b/entries.h"

#include <ctype.h>
#include <linux/limits.h>
#include <string.h>

#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/users.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "protocol/base/utf8.h"
#include "sessions/policy/public.h"

#define METADATA_HEADER "X-Metadata-"

struct path_origin entry_origin(const struct call *call)
{
    return (struct path_origin){user_home(call), user_workdir(call)};
}

char *entry_resolve_path(struct path_origin origin, const char *path)
{
    const char *in_home = home_skip_tilde(path);

    return in_home == path ? path_resolve(origin.workdir, path)
                           : path_resolve(origin.home, in_home);
}

char *entry_read_path(const struct call *call, const char *key, struct error *err)
{
    const char *path = "";

    return json_field_string(call->body, key, &path, err)
               ? entry_resolve_path(entry_origin(call), path)
               : NULL;
}

bool entry_must_wait(const struct session *session, const char *path, bool changes,
                     enum jail_need *need)
{
    /* Unsealing would change nothing in these. */
    static const char *const settled[] = {"/tmp", "/dev", "/home", "/proc", "/run", "/sys"};
    const struct jail_mounts *mounts = &sandbox_jail(session_sandbox(session))->mounts;

    for (size_t i = 0; i < mounts->count; i++) {
        if (path_beneath(mounts->items[i].jail, path))
            return false;
    }
    for (size_t i = 0; i < ARRAY_LEN(settled); i++)
        changes = changes && !path_beneath(settled[i], path);
    *need = (changes || path_beneath(JAIL_ROOT_HOME, path)) && user_may_unseal(session)
                ? NEED_UNSEALED_JAIL
                : NEED_JAIL;
    return !ops_jail_meets(session, *need);
}

json_t *entry_metadata(const struct string_list *labels)
{
    json_t *metadata = labels->count > 0 ? json_object() : NULL;

    for (size_t i = 0; i < labels->count; i++) {
        const char *label = labels->items[i];
        AUTO_FREE char *key = alloc_substring(label, strcspn(label, "="));

        utf8_mask_invalid(key);
        json_object_set_new(metadata, key, json_lossy_string(strchr(label, '=') + 1));
    }
    return metadata;
}

bool entry_read_metadata(const struct http_request *request, struct string_list *labels,
                         struct error *err)
{
    const struct string_list *headers = &http_request_head(request)->headers;
    size_t bytes = 0;

    for (size_t i = 0; i + 1 < headers->count; i += 2) {
        if (strncasecmp(headers->items[i], METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
            continue;

        AUTO_FREE char *key = alloc_string(headers->items[i] + strlen(METADATA_HEADER));
        size_t name_bytes = strlen(FILE_LABEL_PREFIX) + strlen(key);

        for (char *letter = key; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        bytes += name_bytes + strlen(headers->items[i + 1]);
        if (!key[0] || name_bytes > XATTR_NAME_MAX || bytes > FILE_LABELS_MAX_BYTES)
            return error_set(err, ERROR_INVALID,
                             "a file's metadata has keys of 1 to %zu bytes, and %d bytes in all",
                             XATTR_NAME_MAX - strlen(FILE_LABEL_PREFIX), FILE_LABELS_MAX_BYTES);
        string_list_set_variable(labels, key, headers->items[i + 1]);
    }
    return true;
}

/* The SDKs leave an entry of no type out of their listings. */
static const char *type_of(mode_t mode)
{
    if (S_ISREG(mode))
        return "FILE_TYPE_FILE";
    if (S_ISDIR(mode))
        return "FILE_TYPE_DIRECTORY";
    return S_ISLNK(mode) ? "FILE_TYPE_SYMLINK" : "FILE_TYPE_UNSPECIFIED";
}

static json_t *permissions_of(mode_t mode)
{
    char text[] = "-rwxrwxrwx";

    for (unsigned i = 0; i < 9; i++) {
        if (!(mode & (0400U >> i)))
            text[1 + i] = '-';
    }
    if (S_ISDIR(mode) || S_ISLNK(mode))
        text[0] = S_ISDIR(mode) ? 'd' : 'L';
    return json_string(text);
}

/* A link that leads nowhere still says where it would. */
static json_t *target_of(const struct file_entry *entry, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *named = path_resolve(parent, entry->link_target ?: "");

    return json_lossy_string(entry->final_path ?: named);
}

/* As at E2B, a link has the type and the mode of what it leads to. */
json_t *entry_model(const struct file_entry *entry)
{
    AUTO_FREE char *path = path_resolve(JAIL_HOME, entry->path);
    bool is_link = S_ISLNK(entry->status.st_mode);
    bool leads_on = S_ISREG(entry->final_mode) || S_ISDIR(entry->final_mode);
    mode_t mode = leads_on ? entry->final_mode : entry->status.st_mode;
    const char *owner = entry->is_foreign ? "root" : JAIL_USER;

    return json_pack(
        "{so so ss so si so ss ss ss so* so* so*}", "name",
        json_lossy_string(path[1] ? strrchr(path, '/') + 1 : path), "path", json_lossy_string(path),
        "type", type_of(mode), "size", json_sprintf("%lld", (long long)entry->status.st_size),
        "mode", (int)(mode & 0777), "permissions", permissions_of(entry->status.st_mode), "owner",
        owner, "group", owner, "modifiedTime", clock_format(file_entry_modified_us(entry)).text,
        "symlinkTarget", is_link ? target_of(entry, path) : NULL, "isSymlink",
        is_link ? json_true() : NULL, "metadata", entry_metadata(&entry->labels));
}
