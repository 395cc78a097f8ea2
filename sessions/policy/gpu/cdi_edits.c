#include "sessions/policy/gpu/cdi_edits.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "host/soname.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "protocol/ipc/jail_gpus.h"
#include "protocol/ipc/jail_plan.h"

struct edits {
    json_t *mounts;
    json_t *links;
    json_t *env;
};

static bool read_paths(const json_t *entry, const char *jail_key, char **jail, const char **host,
                       struct stat *info, struct error *err)
{
    const char *named = "";
    bool is_named = json_field_string(entry, jail_key, &named, err);

    *jail = path_resolve("/", named);
    *host = named;
    if (!is_named || !json_field_string(entry, "hostPath", host, err))
        return false;
    if (named[0] != '/' || (*host)[0] != '/')
        return error_set(err, ERROR_INVALID, "\"%s\" and \"hostPath\" must be absolute", jail_key);
    return stat(*host, info) == 0 ||
           error_errno(err,
                       "the driver is not loaded, or has changed since `nvidia-ctk cdi "
                       "generate` ran: %s",
                       *host);
}

static bool add_node(struct edits *edits, const json_t *entry, struct error *err)
{
    AUTO_FREE char *jail = NULL;
    const char *host = NULL;
    struct stat info = {0};

    if (!read_paths(entry, "path", &jail, &host, &info, err))
        return false;
    if (!path_beneath("/dev", jail) || !S_ISCHR(info.st_mode))
        return error_set(err, ERROR_INVALID, "%s is not a device for a place under /dev", host);
    json_object_set_new(edits->mounts, jail, json_string(host));
    return true;
}

static bool is_named_as_library(const char *path)
{
    return fnmatch("*.so", path, 0) == 0 || fnmatch("*.so.[0-9]*", basename(path), 0) == 0;
}

static char *library_path(const char *path)
{
    return alloc_format(JAIL_GPU_LIBRARIES "/%s", basename(path));
}

static bool is_taken(const struct edits *edits, const char *path)
{
    return json_object_get(edits->mounts, path) || json_object_get(edits->links, path);
}

/* A driver's 32-bit libraries have the same names as the others, and are left out. */
static void add_library(struct edits *edits, const char *jail, const char *host)
{
    AUTO_FREE char *soname = soname_read(host);
    AUTO_FREE char *path = library_path(jail);
    AUTO_FREE char *link = soname && soname[0] ? library_path(soname) : NULL;

    if (!soname)
        return;
    json_object_del(edits->links, path);
    json_object_set_new(edits->mounts, path, json_string(host));
    if (link && !is_taken(edits, link))
        json_object_set_new(edits->links, link, json_string(basename(jail)));
}

static bool add_mount(struct edits *edits, const json_t *entry, struct error *err)
{
    AUTO_FREE char *jail = NULL;
    const char *host = NULL;
    struct stat info = {0};

    if (!read_paths(entry, "containerPath", &jail, &host, &info, err))
        return false;

    AUTO_FREE char *parent = path_parent(jail);
    AUTO_FREE char *program = alloc_format(JAIL_PROGRAMS "/%s", basename(jail));
    bool is_file = S_ISREG(info.st_mode);

    if (is_file && is_named_as_library(jail))
        add_library(edits, jail, host);
    else if (is_file && bytes_ends_with(bytes_of(parent), "bin"))
        json_object_set_new(edits->mounts, program, json_string(host));
    else if ((is_file || S_ISDIR(info.st_mode)) && !jail_shows_system_path(jail) &&
             !path_beneath("/tmp", jail) && !path_beneath("/dev", jail))
        json_object_set_new(edits->mounts, jail, json_string(host));
    return true;
}

/* `text` is TARGET::LINK. */
static void add_link(struct edits *edits, const char *text)
{
    const char *middle = strstr(text, "::");

    if (!middle || middle == text)
        return;

    AUTO_FREE char *target = alloc_substring(text, (size_t)(middle - text));
    AUTO_FREE char *link = path_resolve("/", middle + 2);
    AUTO_FREE char *library = library_path(link);

    if (path_beneath("/dev", link) && !is_taken(edits, link))
        json_object_set_new(edits->links, link, json_string(target));
    else if (is_named_as_library(link) && !is_taken(edits, library) &&
             strcmp(basename(link), basename(target)) != 0)
        json_object_set_new(edits->links, library, json_string(basename(target)));
}

static bool add_hook(struct edits *edits, const json_t *entry, struct error *err)
{
    AUTO_STRINGS struct string_list args = {0};

    if (!json_field_strings(entry, "args", &args, err))
        return false;
    for (size_t i = 0; string_list_has(&args, "create-symlinks") && i < args.count; i++) {
        if (bytes_starts_with(bytes_of(args.items[i]), "--link="))
            add_link(edits, args.items[i] + strlen("--link="));
        else if (i > 0 && strcmp(args.items[i - 1], "--link") == 0)
            add_link(edits, args.items[i]);
    }
    return true;
}

static bool add_variable(struct edits *edits, const json_t *entry, struct error *err)
{
    const char *text = json_string_value(entry);
    const char *equals = text ? strchr(text, '=') : NULL;

    if (!equals || equals == text)
        return error_set(err, ERROR_INVALID, "expected NAME=VALUE");

    AUTO_FREE char *name = alloc_substring(text, (size_t)(equals - text));
    json_object_set_new(edits->env, name, json_string(equals + 1));
    return true;
}

static const struct {
    const char *key;
    bool (*add)(struct edits *edits, const json_t *entry, struct error *err);
} lists[] = {
    {"deviceNodes", add_node},
    {"mounts", add_mount},
    {"hooks", add_hook}, /* after the mounts: a link never replaces a file */
    {"env", add_variable},
};

static bool add_all(struct edits *edits, const json_t *holder, struct error *err)
{
    json_t *json = NULL;

    if (!json_field_object(holder, "containerEdits", &json, err))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        json_t *list = NULL;

        if (!json_field_array(json, lists[i].key, &list, err))
            return false;
        for (size_t j = 0; j < json_array_size(list); j++) {
            if (!lists[i].add(edits, json_array_get(list, j), err))
                return error_wrap(err, "\"%s\"", lists[i].key);
        }
    }
    return true;
}

json_t *cdi_edits_read(const json_t *holder, struct error *err)
{
    struct edits edits = {json_object(), json_object(), json_object()};
    AUTO_JSON json_t *gpus =
        json_pack("{so so so}", "mounts", edits.mounts, "links", edits.links, "env", edits.env);

    return add_all(&edits, holder, err) && jail_gpus_check(gpus, err) ? TAKE(gpus) : NULL;
}
