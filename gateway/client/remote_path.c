#include "gateway/client/remote_path.h"

#include <stdlib.h>

#include "gateway/client/listing.h"
#include "protocol/base/alloc.h"
#include "sessions/policy/public.h"

void remote_path_clear(struct remote_path *path)
{
    free(path->route);
    free(path->shown);
}

bool remote_path_is_meant(const char *operand)
{
    size_t len = strcspn(operand, ":/");

    return len > 0 && operand[len] == ':';
}

static char *find_owner(struct api *api, const char *operand, struct error *err)
{
    AUTO_FREE char *name = alloc_substring(operand, strcspn(operand, ":"));

    if (name[0] == '@') {
        AUTO_FREE char *segment = address_escape(name + 1);

        return alloc_format("/v1/workspaces/%s", segment);
    }

    AUTO_FREE char *id = listing_resolve(api, name, err);
    return id ? listing_path(id) : NULL;
}

/* libcurl would act on "." and "..", and so could leave the files' routes. */
static bool add_segments(struct buffer *route, const char *path, struct error *err)
{
    AUTO_FREE char *copy = alloc_string(path);
    char *rest = NULL;

    for (char *name = strtok_r(copy, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        AUTO_FREE char *segment = address_escape(name);

        if (strcmp(name, "..") == 0)
            return error_set(err, ERROR_INVALID, "a path on the server cannot hold \"..\"");
        if (strcmp(name, ".") != 0)
            buffer_format(route, "/%s", segment);
    }
    return true;
}

bool remote_path_parse(struct api *api, const char *operand, struct remote_path *path,
                       struct error *err)
{
    const char *given = strchr(operand, ':') + 1;
    bool starts_at_home = home_skip_tilde(given) != given;
    AUTO_FREE char *owner = find_owner(api, operand, err);
    AUTO_BUFFER struct buffer route = {0};

    if (!owner)
        return false;
    if (given[0] == '/' && operand[0] == '@')
        return error_set(err, ERROR_INVALID, "a path in a named workspace starts from its top");
    buffer_format(&route, "%s/files%s", owner, given[0] == '/' || starts_at_home ? "" : "/~");
    if (!add_segments(&route, given, err))
        return false;
    *path = (struct remote_path){api, buffer_take(&route), alloc_string(operand), given[0] == '/'};
    return true;
}

struct remote_path remote_path_child(const struct remote_path *folder, const char *name)
{
    AUTO_FREE char *segment = address_escape(name);
    const char *joint = strchr(":/", folder->shown[strlen(folder->shown) - 1]) ? "" : "/";

    return (struct remote_path){folder->api, alloc_format("%s/%s", folder->route, segment),
                                alloc_format("%s%s%s", folder->shown, joint, name),
                                folder->is_absolute};
}

char *remote_path_url(const struct remote_path *path, const char *query)
{
    if (path->is_absolute)
        return alloc_format("%s?absolute=true%s%s", path->route, query[0] ? "&" : "", query);
    return alloc_format("%s%s%s", path->route, query[0] ? "?" : "", query);
}

bool remote_path_is_folder(const struct remote_path *path)
{
    AUTO_FREE char *url = remote_path_url(path, "limit=1");

    return api_send(path->api, &(struct api_request){.method = "HEAD", .path = url},
                    &(struct error){0}) &&
           api_answers_json(path->api);
}
