/* Building a template. Its id is NAME@BUILD, so that a cluster can find the node that builds it. */

#include <string.h>

#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/common/previews.h"
#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/intake.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/scoped_key.h"
#include "gateway/fronts/e2b/template_build.h"
#include "gateway/fronts/e2b/template_names.h"
#include "gateway/fronts/e2b/template_tags.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

enum {
    LOG_PAGE = 100
};

static const char *build_id_of(const char *template)
{
    const char *at = strchr(template, '@');

    return at ? at + 1 : "";
}

static json_t *id_of(const struct template_build *build)
{
    return json_sprintf("%s@%s", build->name, build->id.text);
}

static bool read_limits(const json_t *body, json_t **limits, struct error *err)
{
    int64_t cpus = 0;
    int64_t memory_mb = 0;

    if (!json_field_integer(body, "cpuCount", 1, INT32_MAX, &cpus, err) ||
        !json_field_integer(body, "memoryMB", 1, INT32_MAX, &memory_mb, err))
        return false;
    *limits = json_pack("{so* so*}", "cpus", cpus ? json_integer(cpus) : NULL, "memory_mb",
                        memory_mb ? json_integer(memory_mb) : NULL);
    return true;
}

static bool request_build(const struct call *call, struct error *err)
{
    AUTO_STRINGS struct string_list tags = {0};
    const char *given = "";
    json_t *limits = NULL;

    if (!json_field_string(call->body, "alias", &given, err) ||
        !json_field_string(call->body, "name", &given, err))
        return false;
    if (template_tag(given))
        string_list_add(&tags, template_tag(given));
    else if (json_array_size(json_object_get(call->body, "tags")) == 0)
        string_list_add(&tags, USUAL_TAG);

    AUTO_FREE char *name = template_bare_name(given);
    struct template_build *build =
        template_read_tags(call, name, &tags, err) && read_limits(call->body, &limits, err)
            ? template_build_new(call->front, call->caller, name, &tags, limits, err)
            : NULL;

    if (build)
        http_respond_json(call->request, 202,
                          json_pack("{so ss sb s[s] s[s] so}", "templateID", id_of(build),
                                    "buildID", build->id.text, "public", false, "aliases", name,
                                    "names", name, "tags", string_list_to_json(&tags)));
    return build != NULL;
}

static struct template_build *find_waiting(const struct call *call, const char *id,
                                           struct error *err)
{
    struct template_build *build = template_build_find(call->front, call->caller, id);

    if (!build)
        error_set(err, ERROR_NOT_FOUND, "there is no build %.64s", id);
    else if (build->status != BUILD_WAITING)
        error_set(err, ERROR_CONFLICT, "the build has already begun");
    return build && build->status == BUILD_WAITING ? build : NULL;
}

static struct template_build *find_uploader(const struct call *call, struct error *err)
{
    if (template_hash_is_valid(call->params[1]))
        return find_waiting(call, build_id_of(call->params[0]), err);
    error_set(err, ERROR_INVALID, "the files' hash is malformed");
    return NULL;
}

/* The SDKs send their files there with none of their own headers. */
static bool offer_upload(const struct call *call, struct error *err)
{
    const struct e2b *e2b = call->front;
    const struct template_build *build = find_uploader(call, err);
    const char *forwarded = http_request_header(call->request, "X-Forwarded-Proto") ?: "";

    if (!build)
        return false;

    AUTO_FREE char *key = scoped_key_make(e2b, call->caller, UPLOAD_SCOPE, call->params[0]);
    AUTO_FREE char *url = alloc_format(
        "%s://%s%s?key=%s",
        e2b->options.previews->options->is_https || strcasecmp(forwarded, "https") == 0 ? "https"
                                                                                        : "http",
        http_request_header(call->request, "Host") ?: "localhost", http_request_path(call->request),
        key);

    http_respond_json(call->request, 201,
                      json_pack("{sb so}", "present", false, "url", json_lossy_string(url)));
    return true;
}

static json_t *describe_upload(const struct file_entry *entry, const struct string_list *labels)
{
    return json_null();
}

static void answer_upload(struct http_request *request, json_t *models)
{
    http_respond_empty(request, 204);
}

static bool take_upload(const struct call *call, struct error *err)
{
    struct e2b *e2b = call->front;
    struct workspaces *host = manager_workspaces(e2b->manager);
    const struct template_build *build = find_uploader(call, err);
    const struct profile *profile =
        build ? owner_choose_profile(call->caller, e2b->options.profiles, NULL, err) : NULL;
    AUTO_FREE char *context = profile ? template_build_context(build->id.text) : NULL;
    AUTO_WORKSPACE struct workspace workspace = {0};

    if (!context || !named_create(host, call->caller->name, context, &(bool){false}, err) ||
        !named_locate(host, call->caller->name, context, &workspace, err))
        return false;
    workspace.limit_bytes = profile->limits.disk_mb * (int64_t)MIB;
    intake_start(call->request, upload_body_new(NULL, NULL, err),
                 &(struct intake_plan){.e2b = e2b,
                                       .owner = call->caller,
                                       .workspace = &workspace,
                                       .volume = context,
                                       .path = call->params[1],
                                       .mode = -1,
                                       .describe = describe_upload,
                                       .answer = answer_upload});
    return true;
}

static bool start_build(const struct call *call, struct error *err)
{
    struct template_build *build = find_waiting(call, call->params[1], err);

    if (!build)
        return false;
    template_build_start(build, call->body);
    http_respond_empty(call->request, 202);
    return true;
}

/* Takes over `entries` and `reason`, which may be NULL. */
static void answer_status(const struct call *call, const char *status, json_t *entries,
                          json_t *reason)
{
    http_respond_json(call->request, 200,
                      json_pack("{so so ss so s[] so*}", "templateID",
                                json_lossy_string(call->params[0]), "buildID",
                                json_lossy_string(call->params[1]), "status", status, "logEntries",
                                entries, "logs", "reason", reason));
}

/* One that has been forgotten, as in a restart, is ready if it left a snapshot. */
static bool report_forgotten(const struct call *call, struct error *err)
{
    const struct e2b *e2b = call->front;
    AUTO_JSON json_t *tags = json_array();
    AUTO_FREE char *context = template_build_context(call->params[1]);

    if (!template_list_tags(call, call->params[0], tags, err))
        return false;
    for (size_t i = 0; i < json_array_size(tags); i++) {
        const json_t *id = json_object_get(json_array_get(tags, i), "buildID");

        if (strcmp(json_string_value(id), call->params[1]) == 0) {
            answer_status(call, "ready", json_array(), NULL);
            return true;
        }
    }
    named_delete(manager_workspaces(e2b->manager), call->caller->name, context, err);
    return error_set(err, ERROR_NOT_FOUND,
                     "there is no build %.64s; if the gateway was restarted, build again",
                     call->params[1]);
}

static bool report_build(const struct call *call, struct error *err)
{
    static const char *const names[] = {[BUILD_WAITING] = "waiting",
                                        [BUILD_RUNNING] = "building",
                                        [BUILD_READY] = "ready",
                                        [BUILD_FAILED] = "error"};
    const struct template_build *build =
        template_build_find(call->front, call->caller, call->params[1]);
    int64_t offset = 0;

    if (!argument_read_integer("logsOffset", http_request_query(call->request, "logsOffset"), 0,
                               INT32_MAX, &offset, err))
        return false;
    if (!build)
        return report_forgotten(call, err);

    json_t *entries = json_array();
    for (size_t i = 0; i < LOG_PAGE; i++)
        json_array_append(entries, json_array_get(build->log, (size_t)offset + i));
    answer_status(call, names[build->status], entries,
                  build->status == BUILD_FAILED
                      ? json_pack("{so ss}", "message", json_lossy_string(build->failure.message),
                                  "step", build->step)
                      : NULL);
    return true;
}

static struct destination locate_new(const struct call *call, struct bytes body)
{
    AUTO_FREE char *given = placement_text(placement_object(body), "name");
    AUTO_FREE char *name = given ? template_snapshot(given) : NULL;

    return destination_of_snapshot(name);
}

static struct destination locate_build(const struct call *call, struct bytes body)
{
    return destination_of_id(call->params[1]);
}

static struct destination locate_uploader(const struct call *call, struct bytes body)
{
    return destination_of_id(build_id_of(call->params[0]));
}

static const struct placement as_new = {.locate = locate_new, .reads_body = true};
static const struct placement by_build = {.locate = locate_build};
static const struct placement by_uploader = {.locate = locate_uploader};

const struct route e2b_template_routes[] = {
    {"POST", "/v3/templates", ROUTE_JSON, request_build, &as_new},
    {"GET", "/templates/{id}/files/{hash}", 0, offer_upload, &by_uploader},
    {"POST", "/v2/templates/{id}/builds/{build}", ROUTE_JSON, start_build, &by_build},
    {"GET", "/templates/{id}/builds/{build}/status", 0, report_build, &by_build},
    {0},
};

const struct route e2b_template_upload_routes[] = {
    {"PUT", "/templates/{id}/files/{hash}", 0, take_upload, &by_uploader},
    {0},
};
