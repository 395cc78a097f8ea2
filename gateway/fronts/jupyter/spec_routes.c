#include <stdlib.h>

#include "gateway/fronts/common/later.h"
#include "gateway/fronts/jupyter/registry.h"
#include "gateway/fronts/jupyter/routes.h"
#include "gateway/fronts/jupyter/workspace_choice.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/media_type.h"
#include "sessions/kernelspec/public.h"

#define MAX_RESOURCE_BYTES (4 * MIB)

static json_t *spec_model(const struct registry *registry, const struct kernelspec *spec)
{
    AUTO_STRINGS struct string_list files = {0};
    json_t *resources = json_object();

    kernelspec_list_resources(spec, &files);
    for (size_t i = 0; i < files.count; i++) {
        const char *file = files.items[i];
        bool is_logo = bytes_starts_with(bytes_of(file), "logo-");
        AUTO_FREE char *key =
            alloc_substring(file, is_logo ? (size_t)(strrchr(file, '.') - file) : strlen(file));

        json_object_set_new(
            resources, key,
            json_sprintf("%s/kernelspecs/%s/%s", registry->base_url, spec->name, file));
    }
    return json_pack("{ss sO so}", "name", spec->name, "spec", spec->json, "resources", resources);
}

/* Most clients ask for kernelspecs before they name a profile, and see those of their usual one. */
static bool with_profile(const struct call *call,
                         bool (*answer)(const struct call *call, const struct profile *profile,
                                        struct error *err),
                         bool (*again)(const struct call *call, struct error *err),
                         struct error *err)
{
    const struct registry *registry = call->front;
    struct profile *chosen = owner_choose_profile(call->caller, registry->options->profiles,
                                                  workspace_choice_profile(call->request), err);
    const char *image = http_request_header(call->request, "Cellblock-Image");
    AUTO_JSON json_t *wishes =
        json_pack("{so*}", "image", image && image[0] ? json_lossy_string(image) : NULL);
    struct provide_plan plan = {.wishes = wishes, .wait_s = OPS_READY_WAIT_S};
    struct pending *pulling = NULL;
    const struct profile *profile =
        chosen ? ops_provide_catalog(registry->manager, call->caller, chosen, plan, &pulling, err)
               : NULL;

    return profile ? answer(call, profile, err)
                   : later_answer(call, pulling, (struct later){.again = again});
}

static bool answer_spec(const struct call *call, const struct profile *profile, const char *name,
                        struct error *err)
{
    struct kernelspec *spec = catalog_load(profile, name, err);

    if (!spec)
        return false;
    http_respond_json(call->request, 200, spec_model(call->front, spec));
    kernelspec_free(spec);
    return true;
}

static bool answer_one(const struct call *call, const struct profile *profile, struct error *err)
{
    return answer_spec(call, profile, call->params[0], err);
}

static bool answer_all(const struct call *call, const struct profile *profile, struct error *err)
{
    const struct registry *registry = call->front;
    const char *user = http_request_query(call->request, "user");

    /* With KERNEL_USERNAME set, jupyter_server asks for one spec as ?user=USER/NAME. */
    if (user && strchr(user, '/'))
        return answer_spec(call, profile, strrchr(user, '/') + 1, err);

    AUTO_STRINGS struct string_list names = {0};
    AUTO_FREE char *default_name = catalog_default(profile, registry->options->default_kernel);
    json_t *specs = json_object();

    catalog_list(profile, &names);
    for (size_t i = 0; i < names.count; i++) {
        struct kernelspec *spec = catalog_load(profile, names.items[i], err);

        if (spec)
            json_object_set_new(specs, spec->name, spec_model(registry, spec));
        else
            log_warning(NULL, "leaving out a kernelspec: %s", err->message);
        kernelspec_free(spec);
    }
    http_respond_json(call->request, 200,
                      json_pack("{ss so}", "default", default_name, "kernelspecs", specs));
    return true;
}

static bool read_resource(const struct call *call, const struct profile *profile,
                          struct buffer *out, struct error *err)
{
    const char *name = call->params[0];
    const char *file = call->params[1];
    struct kernelspec *spec = catalog_load(profile, name, err);
    AUTO_STRINGS struct string_list files = {0};

    if (!spec)
        return false;

    AUTO_FREE char *path =
        alloc_format("%s%s/%s", spec->root ? spec->root : "", spec->directory, file);
    kernelspec_list_resources(spec, &files);
    kernelspec_free(spec);
    if (!string_list_has(&files, file))
        return error_set(err, ERROR_NOT_FOUND, "the kernelspec has no resource \"%.128s\"", file);
    return file_read(path, MAX_RESOURCE_BYTES, out, err);
}

static bool answer_resource(const struct call *call, const struct profile *profile,
                            struct error *err)
{
    AUTO_BUFFER struct buffer bytes = {0};

    if (!read_resource(call, profile, &bytes, err))
        return false;

    /* An SVG may carry a script, which must not run as this origin. */
    http_response_header(call->request, "Content-Security-Policy", "sandbox");
    http_respond(call->request, 200, media_type_of(call->params[1]), buffer_bytes(&bytes));
    return true;
}

static bool get_spec(const struct call *call, struct error *err)
{
    return with_profile(call, answer_one, get_spec, err);
}

static bool list_specs(const struct call *call, struct error *err)
{
    return with_profile(call, answer_all, list_specs, err);
}

static bool get_resource(const struct call *call, struct error *err)
{
    return with_profile(call, answer_resource, get_resource, err);
}

/* For a jupyter_server on this machine, which asks whether kernels see its folder. */
static bool get_mounted(const struct call *call, struct error *err)
{
    const struct registry *registry = call->front;
    const char *name = http_request_query(call->request, "profile");
    const char *path = http_request_query(call->request, "path");
    const struct profile *profile = owner_choose_profile(call->caller, registry->options->profiles,
                                                         name && name[0] ? name : NULL, err);

    if (!profile)
        return false;
    if (!path || path[0] != '/')
        return error_set(err, ERROR_INVALID, "\"path\" must be an absolute path");

    AUTO_FREE char *place = profile_locate(profile, path);
    http_respond_json(call->request, 200,
                      json_pack("{so?}", "path", place ? json_lossy_string(place) : NULL));
    return true;
}

const struct route spec_routes[] = {
    {"GET", "/api/kernelspecs", 0, list_specs, NULL},
    {"GET", "/api/kernelspecs/{name}", 0, get_spec, NULL},
    {"GET", "/kernelspecs/{name}/{file}", 0, get_resource, NULL},
    {"GET", "/api/mounted", 0, get_mounted, NULL},
    {0},
};
