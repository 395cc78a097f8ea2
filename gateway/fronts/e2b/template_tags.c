/* Finding, tagging and deleting templates. */

#include "gateway/fronts/e2b/template_tags.h"

#include <string.h>

#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/template_build.h"
#include "gateway/fronts/e2b/template_names.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"

enum {
    MAX_TAGS = 16 /* in one request */
};

static bool check_name(const struct call *call, const char *template, struct error *err)
{
    AUTO_FREE char *name = template_bare_name(template);
    AUTO_FREE char *snapshot = template_unless_profile(call->front, name);

    if (!snapshot)
        return error_set(err, ERROR_CONFLICT, "\"%s\" names a profile: choose another name", name);
    return snapshot_check_name(name, err);
}

bool template_read_tags(const struct call *call, const char *template, struct string_list *tags,
                        struct error *err)
{
    AUTO_STRINGS struct string_list given = {0};

    if (!check_name(call, template, err) || !json_field_strings(call->body, "tags", &given, err))
        return false;
    if (given.count > MAX_TAGS || tags->count + given.count == 0)
        return error_set(err, ERROR_INVALID, "give 1 to %d \"tags\"", MAX_TAGS);
    for (size_t i = 0; i < given.count; i++) {
        const char *tag = template_tag(given.items[i]) ?: given.items[i];

        if (!string_list_has(tags, tag))
            string_list_add(tags, tag);
    }
    for (size_t i = 0; i < tags->count; i++) {
        AUTO_FREE char *snapshot = template_snapshot_of_tag(template, tags->items[i]);

        if (!snapshot_check_name(tags->items[i], err) || !snapshot_check_name(snapshot, err))
            return error_wrap(err, "the tag \"%.64s\", with its template's name", tags->items[i]);
    }
    return true;
}

/* A snapshot that no build made has its own id in place of one. */
static const char *build_of(const json_t *facts, const char *otherwise)
{
    const char *id = json_string_value(json_object_get(facts, "build"));

    return id && uuid_is_valid(id) ? id : otherwise;
}

bool template_list_tags(const struct call *call, const char *template, json_t *models,
                        struct error *err)
{
    const struct e2b *e2b = call->front;
    struct snapshot_page page = {.owner = call->caller->name, .limit = INT64_MAX};
    AUTO_JSON json_t *all = json_array();

    if (!snapshots_list(e2b->manager, &page, all, err))
        return false;
    for (size_t i = 0; i < json_array_size(all); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(all, i), "name"));
        const char *tag = template_tag_of(template, name);
        AUTO_RECORD struct record record = {0};

        if (tag && snapshot_find(e2b->manager, call->caller->name, name, &record, err))
            json_array_append_new(models,
                                  json_pack("{ss ss ss}", "tag", tag, "buildID",
                                            build_of(template_facts(&record), record.id.text),
                                            "createdAt", clock_format(record.created_us).text));
    }
    return true;
}

/* Those that the call's first parameter means: one if it has a tag, and otherwise all. */
static bool find_tags(const struct call *call, json_t *models, struct error *err)
{
    const char *wanted = template_tag(call->params[0]);

    if (!template_list_tags(call, call->params[0], models, err))
        return false;
    for (size_t i = json_array_size(models); wanted && i-- > 0;) {
        const json_t *tag = json_object_get(json_array_get(models, i), "tag");

        if (strcmp(json_string_value(tag), wanted) != 0)
            json_array_remove(models, i);
    }
    return json_array_size(models) > 0 ||
           error_set(err, ERROR_NOT_FOUND, "there is no template \"%.128s\"", call->params[0]);
}

static bool list_tags(const struct call *call, struct error *err)
{
    AUTO_JSON json_t *models = json_array();

    if (!find_tags(call, models, err))
        return false;
    http_respond_json(call->request, 200, TAKE(models));
    return true;
}

static bool find_alias(const struct call *call, struct error *err)
{
    AUTO_FREE char *snapshot = template_unless_profile(call->front, call->params[0]);
    AUTO_JSON json_t *models = json_array();

    if (snapshot ? !find_tags(call, models, err)
                 : !template_profile(call->front, call->caller, call->params[0], err))
        return false;
    http_respond_json(
        call->request, 200,
        json_pack("{so sb}", "templateID", json_lossy_string(call->params[0]), "public", false));
    return true;
}

static bool delete_tag(const struct call *call, const char *template, const char *tag,
                       struct error *err)
{
    const struct e2b *e2b = call->front;
    AUTO_FREE char *snapshot = template_snapshot_of_tag(template, tag);

    return ops_delete_snapshot(e2b->manager, call->caller, snapshot, err);
}

static bool delete_template(const struct call *call, struct error *err)
{
    AUTO_JSON json_t *models = json_array();

    if (!find_tags(call, models, err))
        return false;
    for (size_t i = 0; i < json_array_size(models); i++) {
        const json_t *tag = json_object_get(json_array_get(models, i), "tag");

        if (!delete_tag(call, call->params[0], json_string_value(tag), err))
            return false;
    }
    http_respond_empty(call->request, 204);
    return true;
}

static bool remove_tags(const struct call *call, struct error *err)
{
    AUTO_STRINGS struct string_list tags = {0};
    const char *name = "";

    if (!json_field_string(call->body, "name", &name, err) ||
        !template_read_tags(call, name, &tags, err))
        return false;
    for (size_t i = 0; i < tags.count; i++) {
        if (!delete_tag(call, name, tags.items[i], err))
            return false;
    }
    http_respond_empty(call->request, 204);
    return true;
}

static void answer_tagged(struct template_build *build, void *request)
{
    AUTO_FREE char *name = template_snapshot_of_tag(build->name, build->tags.items[0]);
    AUTO_RECORD struct record record = {0};
    struct error err = build->failure;

    if (build->status == BUILD_FAILED ||
        !snapshot_find(build->e2b->manager, build->owner->name, name, &record, &err))
        http_respond_error(request, &err);
    else
        http_respond_json(request, 201,
                          json_pack("{ss so}", "buildID",
                                    build_of(template_facts(&record), record.id.text), "tags",
                                    string_list_to_json(&build->tags)));
}

static void stop_waiting(void *build)
{
    ((struct template_build *)build)->on_end = NULL;
}

/* A build with no steps copies the target. */
static bool assign_tags(const struct call *call, struct error *err)
{
    AUTO_STRINGS struct string_list tags = {0};
    const char *target = "";

    if (!json_field_string(call->body, "target", &target, err) ||
        !template_read_tags(call, target, &tags, err))
        return false;

    AUTO_FREE char *name = template_bare_name(target);
    AUTO_JSON json_t *definition = json_pack("{ss}", "fromTemplate", target);
    struct template_build *build =
        template_build_new(call->front, call->caller, name, &tags, NULL, err);

    if (!build)
        return false;
    build->only_tags = true;
    build->on_end = answer_tagged;
    build->context = call->request;
    http_request_on_cancel(call->request, stop_waiting, build);
    template_build_start(build, definition);
    return true;
}

static struct destination locate(const struct call *call, struct bytes body)
{
    AUTO_FREE char *name = template_snapshot(call->params[0]);

    return destination_of_snapshot(name);
}

static struct destination locate_by_body(const struct call *call, struct bytes body)
{
    AUTO_FREE char *given = placement_text(placement_object(body), "target")
                                ?: placement_text(placement_object(body), "name");
    AUTO_FREE char *name = given ? template_snapshot(given) : NULL;

    return destination_of_snapshot(name);
}

static const struct placement by_template = {.locate = locate};
static const struct placement by_body = {.locate = locate_by_body, .reads_body = true};

const struct route e2b_tag_routes[] = {
    {"POST", "/templates/tags", ROUTE_JSON, assign_tags, &by_body},
    {"DELETE", "/templates/tags", ROUTE_JSON, remove_tags, &by_body},
    {"GET", "/templates/aliases/{name}", 0, find_alias, &by_template},
    {"GET", "/templates/{id}/tags", 0, list_tags, &by_template},
    {"DELETE", "/templates/{id}", 0, delete_template, &by_template},
    {0},
};
