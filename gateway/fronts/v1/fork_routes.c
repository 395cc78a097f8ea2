/* Forks, checkpoints and pauses. */

#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/fronts/v1/session_model.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

enum {
    MAX_WAIT_S = 3600
};

static json_t *model_with_losses(const struct outcome *outcome)
{
    json_t *model = v1_session_model(session_record(outcome->session), outcome->session);

    json_object_set_new(model, "not_carried", json_incref(outcome->not_carried) ?: json_array());
    return model;
}

static bool answer_fork(const struct call *call, const struct outcome *outcome, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FREE char *location =
        alloc_format("%s/%s", v1->sessions_url, session_id(outcome->session));

    http_response_header(call->request, "Location", location);
    http_respond_json(call->request, 201, model_with_losses(outcome));
    return true;
}

static bool fork_route(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"limits", "metadata", "variables", "timeout_s", NULL};
    const struct v1 *v1 = call->front;
    struct session *session = v1_find_running(call, err);
    struct fork_request request = {0};
    bool with_variables = true;

    if (!session || !json_field_only(call->body, keys, err) ||
        !json_field_object(call->body, "limits", &request.limits, err) ||
        !json_field_object(call->body, "metadata", &request.metadata, err) ||
        !json_field_bool(call->body, "variables", &with_variables, err) ||
        !json_field_number(call->body, "timeout_s", 0.001, MAX_WAIT_S, &request.wait_s, err))
        return false;
    request.without_variables = !with_variables;

    return later_answer(call, ops_fork(v1->manager, session, call->caller, &request, err),
                        (struct later){.answer = answer_fork});
}

static bool answer_checkpoint(const struct call *call, const struct outcome *outcome,
                              struct error *err)
{
    http_respond_json(call->request, 201, checkpoint_describe(outcome->session, call->subject));
    return true;
}

static bool take_checkpoint(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"name", "timeout_s", NULL};
    struct session *session = v1_find_running(call, err);
    const char *name = NULL;
    double wait_s = 0;

    if (!session || !json_field_only(call->body, keys, err) ||
        !json_field_require(call->body, "name", err) ||
        !json_field_string(call->body, "name", &name, err) ||
        !json_field_number(call->body, "timeout_s", 0.001, MAX_WAIT_S, &wait_s, err))
        return false;
    return later_answer(call, ops_checkpoint(session, call->caller, name, wait_s, err),
                        (struct later){.answer = answer_checkpoint, .subject = name});
}

static bool list_checkpoints(const struct call *call, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!v1_find(call, &found, err))
        return false;
    http_respond_json(call->request, 200,
                      json_pack("{so}", "checkpoints",
                                found.session ? checkpoints_list(found.session) : json_array()));
    return true;
}

static bool delete_checkpoint(const struct call *call, struct error *err)
{
    struct session *session = v1_find_running(call, err);

    if (!session || !checkpoint_delete(session, call->params[1], err))
        return false;
    http_respond_empty(call->request, 204);
    return true;
}

static bool takes_no_fields(const struct call *call, struct error *err)
{
    return json_field_only(call->body, (const char *const[]){NULL}, err);
}

static bool answer_rolled_back(const struct call *call, const struct outcome *outcome,
                               struct error *err)
{
    http_respond_json(call->request, 200, model_with_losses(outcome));
    return true;
}

static bool roll_back(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    struct session *session = v1_find_running(call, err);

    if (!session || !takes_no_fields(call, err))
        return false;
    return later_answer(call,
                        ops_roll_back(v1->manager, session, call->caller, call->params[1], err),
                        (struct later){.answer = answer_rolled_back});
}

static bool answer_model(const struct call *call, const struct outcome *outcome, struct error *err)
{
    http_respond_json(call->request, 200,
                      v1_session_model(session_record(outcome->session), outcome->session));
    return true;
}

static bool set_paused(const struct call *call, bool paused, struct error *err)
{
    struct session *session = v1_find_running(call, err);

    if (!session || !takes_no_fields(call, err))
        return false;
    return later_answer(call, ops_pause(session, call->caller, paused, err),
                        (struct later){.answer = answer_model});
}

static bool pause_route(const struct call *call, struct error *err)
{
    return set_paused(call, true, err);
}

static bool answer_woken(const struct call *call, const struct outcome *outcome, struct error *err)
{
    http_respond_json(call->request, 200, model_with_losses(outcome));
    return true;
}

static bool resume_route(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_FOUND struct found found = {0};

    if (!v1_find(call, &found, err) || !takes_no_fields(call, err))
        return false;
    if (later_answer(call, ops_await_resumable(v1->manager, found.record->id.text),
                     (struct later){.again = resume_route}))
        return true;
    if (found.session && !session_is_waking(found.session))
        return set_paused(call, false, err);
    return later_answer(call,
                        ops_revive(v1->manager, call->caller, &found, v1->options->profiles, err),
                        (struct later){.answer = answer_woken});
}

V1_AWAKE(fork_route)
V1_AWAKE(take_checkpoint)

const struct route v1_fork_routes[] = {
    {"POST", "/v1/sessions/{id}/fork", ROUTE_JSON, fork_route_awake, &by_id},
    {"GET", "/v1/sessions/{id}/checkpoints", 0, list_checkpoints, &by_id},
    {"POST", "/v1/sessions/{id}/checkpoints", ROUTE_JSON, take_checkpoint_awake, &by_id},
    {"DELETE", "/v1/sessions/{id}/checkpoints/{name}", 0, delete_checkpoint, &by_id},
    {"POST", "/v1/sessions/{id}/checkpoints/{name}/rollback", ROUTE_JSON, roll_back, &by_id},
    {"POST", "/v1/sessions/{id}/pause", ROUTE_JSON, pause_route, &by_id},
    {"POST", "/v1/sessions/{id}/resume", ROUTE_JSON, resume_route, &by_id},
    {0},
};
