/* What a token may ask for, and changing what a session has. */

#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/fronts/v1/session_model.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/kernelspec/public.h"

static bool answer_amended(const struct call *call, const struct outcome *outcome,
                           struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!v1_find(call, &found, err))
        return false;
    http_respond_json(call->request, 200, v1_session_model(found.record, found.session));
    return true;
}

static bool amend_session(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"limits", "metadata", NULL};
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};
    json_t *limits = NULL;
    json_t *metadata = NULL;

    if (!v1_find(call, &found, err) || !json_field_only(call->body, keys, err) ||
        !json_field_object(call->body, "limits", &limits, err) ||
        !json_field_object(call->body, "metadata", &metadata, err))
        return false;

    struct pending *pending = ops_amend(v1->manager, call->caller, &found, limits, metadata, err);
    if (pending)
        return later_answer(call, pending, (struct later){.answer = answer_amended});
    return err->kind == ERROR_UNAVAILABLE &&
           later_answer(call, ops_await_resumable(v1->manager, found.record->id.text),
                        (struct later){.again = amend_session});
}

/* An image in a file goes by its path on this host, which is not for clients to learn. */
static bool names_file(const char *reference)
{
    struct bytes text = bytes_of(reference);

    return bytes_starts_with(text, "oci:") || bytes_starts_with(text, "oci-archive:") ||
           bytes_starts_with(text, "docker-archive:");
}

static json_t *describe_images(const struct profile *profile)
{
    const struct image_policy *images = &profile->images;
    json_t *patterns = json_array();
    bool has_files = false;

    for (size_t i = 0; i < images->patterns.count; i++) {
        if (names_file(images->patterns.items[i]))
            has_files = true;
        else
            json_array_append_new(patterns, json_lossy_string(images->patterns.items[i]));
    }
    return json_pack("{ss? so sb}", "default",
                     images->own && !names_file(images->own) ? images->own : NULL, "may_ask",
                     patterns, "may_ask_for_files", has_files);
}

/* Those of an image are known only once it is pulled, which a listing does not set off. */
static json_t *list_kernels(const struct profile *profile)
{
    AUTO_STRINGS struct string_list names = {0};

    if (profile->images.own)
        return json_null();
    catalog_list(profile, &names);
    return string_list_to_json(&names);
}

static json_t *describe_profile(const struct profile *profile)
{
    return json_pack("{ss so so s{so so} s{sb} so s{sI sb} so sb ss}", "name", profile->name,
                     "limits", limits_to_json(&profile->limits), "ceilings",
                     limits_to_json(&profile->ceilings), "network", "allow",
                     egress_rules_to_json(&profile->network.allow), "may_allow",
                     egress_rules_to_json(&profile->network.ceiling), "packages", "may_ask",
                     profile->packages.may_ask, "images", describe_images(profile), "gpus", "count",
                     (json_int_t)profile->gpus.count, "shared", profile->gpus.is_shared, "kernels",
                     list_kernels(profile), "fork", profile->allows_fork, "isolation",
                     isolation_name(profile->guest.kind));
}

static json_t *cap(int64_t value)
{
    return value > 0 ? json_integer(value) : json_null();
}

static bool list_profiles(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    const struct profiles *profiles = v1->options->profiles;
    const struct profile *usual = owner_choose_profile(call->caller, profiles, NULL, err);

    if (!usual)
        return false;

    json_t *list = json_array();
    for (size_t i = 0; i < profiles->count; i++) {
        if (owner_choose_profile(call->caller, profiles, profiles->items[i]->name, err))
            json_array_append_new(list, describe_profile(profiles->items[i]));
    }
    http_respond_json(call->request, 200,
                      json_pack("{so ss so so}", "profiles", list, "default", usual->name,
                                "max_sessions", cap(call->caller->max_sessions), "max_memory_mb",
                                cap(call->caller->max_memory_mb)));
    return true;
}

const struct route v1_limit_routes[] = {
    {"GET", "/v1/profiles", 0, list_profiles, NULL},
    {"PATCH", "/v1/sessions/{id}", ROUTE_JSON, amend_session, &by_id},
    {0},
};
