/* Forks, checkpoints and pauses. */

#include "gateway/fronts/common/operation_wait.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/fronts/v1/session_model.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/session/fork/checkpoints.h"
#include "sessions/session/fork/fork.h"
#include "sessions/session/fork/pause.h"
#include "sessions/session/fork/rollback.h"

enum {
    MAX_WAIT_S = 3600
};

static json_t *model_with_losses(const struct operation_result *result)
{
    json_t *model = v1_session_model(session_record(result->session), result->session);

    json_object_set(model, "not_carried", result->not_carried);
    return model;
}

static void answer_fork(const struct operation_wait *wait, const struct operation_result *result)
{
    const struct v1 *v1 = wait->front;
    AUTO_FREE char *location = alloc_format("%s/%s", v1->sessions_url, session_id(result->session));

    http_response_header(wait->request, "Location", location);
    http_respond_json(wait->request, 201, model_with_losses(result));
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

    struct operation_wait *wait = operation_wait_new(call, answer_fork);
    return operation_wait_for(wait,
                              fork_session(v1->manager, session, &request, &wait->caller, err));
}

static void answer_checkpoint(const struct operation_wait *wait,
                              const struct operation_result *result)
{
    http_respond_json(wait->request, 201, checkpoint_describe(result->session, wait->name));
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

    struct operation_wait *wait = operation_wait_new(call, answer_checkpoint);
    wait->name = alloc_string(name);
    return operation_wait_for(wait, checkpoint_take(session, name, wait_s, &wait->caller, err));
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

static void answer_rolled_back(const struct operation_wait *wait,
                               const struct operation_result *result)
{
    http_respond_json(wait->request, 200, model_with_losses(result));
}

static bool roll_back(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    struct session *session = v1_find_running(call, err);

    if (!session || !takes_no_fields(call, err))
        return false;

    struct operation_wait *wait = operation_wait_new(call, answer_rolled_back);
    return operation_wait_for(
        wait, checkpoint_roll_back(v1->manager, session, call->params[1], &wait->caller, err));
}

static void answer_model(const struct operation_wait *wait, const struct operation_result *result)
{
    http_respond_json(wait->request, 200,
                      v1_session_model(session_record(result->session), result->session));
}

static bool set_paused(const struct call *call, bool paused, struct error *err)
{
    struct session *session = v1_find_running(call, err);

    if (!session || !takes_no_fields(call, err))
        return false;

    struct operation_wait *wait = operation_wait_new(call, answer_model);
    return operation_wait_for(wait, pause_session(session, paused, &wait->caller, err));
}

static bool pause_route(const struct call *call, struct error *err)
{
    return set_paused(call, true, err);
}

static bool resume_route(const struct call *call, struct error *err)
{
    return set_paused(call, false, err);
}

const struct route v1_fork_routes[] = {
    {"POST", "/v1/sessions/{id}/fork", ROUTE_JSON, fork_route, &by_id},
    {"GET", "/v1/sessions/{id}/checkpoints", 0, list_checkpoints, &by_id},
    {"POST", "/v1/sessions/{id}/checkpoints", ROUTE_JSON, take_checkpoint, &by_id},
    {"DELETE", "/v1/sessions/{id}/checkpoints/{name}", 0, delete_checkpoint, &by_id},
    {"POST", "/v1/sessions/{id}/checkpoints/{name}/rollback", ROUTE_JSON, roll_back, &by_id},
    {"POST", "/v1/sessions/{id}/pause", ROUTE_JSON, pause_route, &by_id},
    {"POST", "/v1/sessions/{id}/resume", ROUTE_JSON, resume_route, &by_id},
    {0},
};
