#include "gateway/fronts/e2b/entries.h"

#include <stdlib.h>

#include "gateway/fronts/e2b/dialects.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "protocol/ipc/jail_plan.h"
#include "sessions/policy/public.h"
#include "sessions/session/public.h"

char *entry_resolve_path(const struct profile *profile, const char *path, struct error *err)
{
    AUTO_FREE char *resolved = home_resolve(path);

    if (path_beneath(JAIL_HOME, resolved) || workspace_is_mounted(profile, resolved))
        return TAKE(resolved);
    error_set(err, ERROR_UNSUPPORTED,
              "\"%.512s\": files outside " JAIL_HOME " are not supported by cellblock; code and "
              "commands can reach them",
              resolved);
    return NULL;
}

char *entry_read_path(const struct call *call, const char *key, struct error *err)
{
    const char *path = "";

    return json_field_string(call->body, key, &path, err)
               ? entry_resolve_path(session_profile(e2b_session(call)), path, err)
               : NULL;
}

static json_t *names_of(const struct file_entry *entry)
{
    AUTO_FREE char *path = path_resolve(JAIL_HOME, entry->path);

    return json_pack("{so so}", "name", json_lossy_string(strrchr(path, '/') + 1), "path",
                     json_lossy_string(path));
}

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

json_t *entry_model(const struct file_entry *entry)
{
    mode_t mode = entry->status.st_mode;
    json_t *model = names_of(entry);

    json_object_update_new(
        model, json_pack("{ss so si so ss ss ss so*}", "type", type_of(mode), "size",
                         json_sprintf("%lld", (long long)entry->status.st_size), "mode",
                         (int)(mode & 0777), "permissions", permissions_of(mode), "owner",
                         JAIL_USER, "group", JAIL_USER, "modifiedTime",
                         clock_format(file_entry_modified_us(entry)).text, "symlinkTarget",
                         entry->link_target ? json_lossy_string(entry->link_target) : NULL));
    return model;
}

json_t *entry_written_model(const struct file_entry *entry)
{
    json_t *model = names_of(entry);

    json_object_set_new(model, "type", json_string("file"));
    return model;
}
