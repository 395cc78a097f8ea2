/* Creating, describing and ending a sandbox. */

#include <stdio.h>

#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/common/idempotency.h"
#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/e2b/network.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/rules.h"
#include "gateway/fronts/e2b/sandbox_model.h"
#include "gateway/fronts/e2b/template_names.h"
#include "gateway/fronts/e2b/template_plan.h"
#include "gateway/fronts/e2b/template_start.h"
#include "gateway/fronts/e2b/unsupported.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"
#include "sessions/kernelspec/public.h"

static bool read_terms(const json_t *body, struct lease_terms *terms, struct error *err)
{
    const char *template = DEFAULT_TEMPLATE;
    json_t *resumption = NULL;
    json_t *network = NULL;
    bool pauses = false;
    bool keeps_memory = true;

    *terms = (struct lease_terms){.timeout_s = LEASE_DEFAULT_TIMEOUT_S, .is_public = true};
    if (!json_field_string(body, "templateID", &template, err) ||
        !sandbox_read_timeout(body, &terms->timeout_s, err) ||
        !json_field_bool(body, "autoPause", &pauses, err) ||
        !json_field_bool(body, "autoPauseMemory", &keeps_memory, err) ||
        !json_field_object(body, "network", &network, err) ||
        !json_field_bool(network, "allowPublicTraffic", &terms->is_public, err) ||
        !json_field_object(body, "autoResume", &resumption, err) ||
        !json_field_bool(resumption, "enabled", &terms->resumes_itself, err))
        return false;
    if (strlen(template) >= sizeof(terms->template))
        return error_set(err, ERROR_INVALID, "\"templateID\" is too long");
    snprintf(terms->template, sizeof(terms->template), "%s", template);
    if (pauses)
        terms->ending = keeps_memory ? LEASE_PAUSES : LEASE_SHELVES;
    return true;
}

static bool read_metadata(const json_t *body, json_t **metadata, struct error *err)
{
    const char *key;
    json_t *value;

    if (!json_field_object(body, "metadata", metadata, err))
        return false;
    json_object_foreach (*metadata, key, value) {
        if (!json_is_string(value))
            return error_set(err, ERROR_INVALID, "\"metadata\": \"%s\" must be a string", key);
    }
    return true;
}

static bool create_sandbox(const struct call *call, struct error *err);

/* The SDKs give a request a minute. */
static const struct provide_plan provide_plan = {.wait_s = 50};

/* `wish` gets a new object or NULL, which `request` borrows. */
static bool read_request(const struct call *call, struct session_request *request, json_t **wish,
                         struct error *err)
{
    static const char *const unsupported[] = {"mcp", "iam", NULL};
    AUTO_STRINGS struct string_list checked = {0};
    json_t *network = NULL;

    if (!e2b_refuse_options(call->body, unsupported, err) ||
        !read_metadata(call->body, &request->metadata, err) ||
        !json_field_array(call->body, "volumeMounts", &request->volumes, err) ||
        !json_field_object(call->body, "envVars", &request->env, err) ||
        !json_field_variables(call->body, "envVars", &checked, err) ||
        !json_field_object(call->body, "network", &network, err) ||
        !e2b_read_network(call->body, network, wish, err))
        return false;
    request->network = *wish;
    return true;
}

static struct session *create_session(const struct call *call, const char *template,
                                      struct session_request request, struct pending **building,
                                      struct error *err)
{
    const struct e2b *e2b = call->front;

    request.kernel = e2b->options.default_kernel;
    if (!(request.profile = template_profile(e2b, call->caller, template, err)) ||
        !ops_provide(e2b->manager, &request, provide_plan, building, err))
        return NULL;

    AUTO_FREE char *kernel = catalog_default(request.profile, e2b->options.default_kernel);
    request.kernel = kernel;
    return ops_create(e2b->manager, &request, NULL, err);
}

/* The call's subject is the template's facts, as JSON. */
static bool answer_filled(const struct call *call, const struct outcome *outcome, struct error *err)
{
    struct lease_terms terms;
    AUTO_JSON json_t *facts = json_parse_object(bytes_of(call->subject), err);

    if (!read_terms(call->body, &terms, err))
        return false;
    template_apply_terms(facts, &terms);
    lease_new(call->front, outcome->session, &terms);
    return template_start_sandbox(call, outcome->session, facts, err);
}

static bool create_from_snapshot(const struct call *call, const struct record *snapshot,
                                 struct session_request request, struct error *err)
{
    const struct e2b *e2b = call->front;
    AUTO_JSON json_t *none = json_object();
    AUTO_FREE char *facts =
        json_to_text(json_is_object(template_facts(snapshot)) ? template_facts(snapshot) : none);

    request.metadata = request.metadata ?: none;
    request.profile = owner_choose_profile(call->caller, e2b->options.profiles,
                                           record_setting(snapshot, "profile"), err);
    struct pending *building = NULL;
    struct pending *starting = request.profile
                                   ? ops_create_from_snapshot(e2b->manager, snapshot, &request,
                                                              provide_plan, &building, err)
                                   : NULL;
    return later_answer(call, starting,
                        (struct later){.answer = answer_filled, .subject = facts}) ||
           later_answer(call, building, (struct later){.again = create_sandbox});
}

static bool answer_repeated(const struct call *call, const struct record *earlier,
                            struct error *err)
{
    const struct lease *lease = lease_find(call->front, earlier->id.text);

    if (!lease)
        return error_set(err, ERROR_CONFLICT, "the sandbox of this Idempotency-Key has ended");
    http_respond_json(call->request, 201, sandbox_model(lease, call->request));
    return true;
}

static bool answer_created(const struct call *call, const struct outcome *outcome,
                           struct error *err)
{
    return sandbox_answer_ready(call, outcome->session, 201, err);
}

static bool create_sandbox(const struct call *call, struct error *err)
{
    struct e2b *e2b = call->front;
    AUTO_FOUND struct found earlier = {0};
    struct idempotency idempotency;
    struct lease_terms terms;

    if (!read_terms(call->body, &terms, err) ||
        !idempotency_read(call->request, call->body, &idempotency, err) ||
        !ops_find_retried(e2b->manager, call->caller, &idempotency, &earlier, err))
        return false;
    if (earlier.record)
        return answer_repeated(call, earlier.record, err);

    struct session_request request = {.owner = call->caller,
                                      .idempotency = idempotency,
                                      .keeps_tmp = true,
                                      .is_provisional = true};
    AUTO_JSON json_t *wish = NULL;
    if (!read_request(call, &request, &wish, err))
        return false;

    AUTO_JSON json_t *secrets = e2b_read_rules(json_object_get(call->body, "network"), err);
    if (!(request.secrets = secrets))
        return false;

    AUTO_FREE char *name = template_unless_profile(e2b, terms.template);
    AUTO_RECORD struct record snapshot = {0};
    if (name && snapshot_find(e2b->manager, call->caller->name, name, &snapshot, err))
        return create_from_snapshot(call, &snapshot, request, err);

    struct pending *building = NULL;
    struct session *session = create_session(call, terms.template, request, &building, err);
    if (!session)
        return later_answer(call, building, (struct later){.again = create_sandbox});
    lease_new(e2b, session, &terms);
    return later_answer(call, ops_await_created(e2b->manager, session, idempotency.key != NULL),
                        (struct later){.answer = answer_created});
}

static bool describe_sandbox(const struct call *call, struct error *err)
{
    const struct lease *lease = lease_of_call(call, err);
    AUTO_FOUND struct found found = {0};

    if (!lease || !lease_look_up(lease, &found, err))
        return false;
    http_respond_json(call->request, 200, sandbox_info(lease, found.record, call->request));
    return true;
}

static bool kill_sandbox(const struct call *call, struct error *err)
{
    const struct e2b *e2b = call->front;
    const struct lease *lease = lease_of_call(call, err);
    AUTO_FOUND struct found found = {0};

    return lease && lease_look_up(lease, &found, err) &&
           later_answer(call, ops_delete(e2b->manager, call->caller, found.record, err),
                        (struct later){0});
}

static bool set_timeout(const struct call *call, struct error *err)
{
    struct lease *lease = lease_of_call(call, err);
    double timeout_s = 0;

    if (!lease || !json_field_require(call->body, "timeout", err) ||
        !sandbox_read_timeout(call->body, &timeout_s, err))
        return false;
    if (lease_is_paused(lease))
        return error_set(err, ERROR_CONFLICT, "the sandbox is paused");
    lease_renew(lease, timeout_s);
    http_respond_empty(call->request, 204);
    return true;
}

static bool get_metrics(const struct call *call, struct error *err)
{
    const struct lease *lease = lease_of_call(call, err);
    int64_t start_s = 0;
    int64_t end_s = INT64_MAX;

    if (!lease ||
        !argument_read_integer("start", http_request_query(call->request, "start"), 0, INT64_MAX,
                               &start_s, err) ||
        !argument_read_integer("end", http_request_query(call->request, "end"), 0, INT64_MAX,
                               &end_s, err))
        return false;
    http_respond_json(call->request, 200,
                      metrics_to_json(&lease->metrics, lease_session(lease), start_s, end_s));
    return true;
}

static struct destination locate_new(const struct call *call, struct bytes body)
{
    AUTO_FREE char *template = placement_text(placement_object(body), "templateID");
    AUTO_FREE char *name = template ? template_unless_profile(call->front, template) : NULL;

    struct json_raw_cursor volume = {.container =
                                         json_raw_member(placement_object(body), "volumeMounts")};
    AUTO_FREE char *first = json_raw_next(&volume) ? placement_text(volume.value, "name") : NULL;

    if (name)
        return destination_of_snapshot(name);
    return first ? destination_of_workspace(first) : as_new_session.locate(call, body);
}

static const struct placement as_new_sandbox = {.locate = locate_new, .reads_body = true};

const struct route e2b_sandbox_routes[] = {
    {"POST", "/sandboxes", ROUTE_JSON, create_sandbox, &as_new_sandbox},
    {"POST", "/v2/sandboxes", ROUTE_JSON, create_sandbox, &as_new_sandbox},
    {"GET", "/sandboxes/{id}", 0, describe_sandbox, &by_id},
    {"DELETE", "/sandboxes/{id}", 0, kill_sandbox, &by_id},
    {"POST", "/sandboxes/{id}/timeout", ROUTE_JSON, set_timeout, &by_id},
    {"GET", "/sandboxes/{id}/metrics", 0, get_metrics, &by_id},
    {0},
};
