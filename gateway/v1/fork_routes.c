/* Forks, checkpoints and pauses. */

#include <stdlib.h>

#include "gateway/http/response.h"
#include "gateway/v1/routes.h"
#include "gateway/v1/session_model.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/fork/checkpoints.h"
#include "sessions/fork/fork.h"
#include "sessions/fork/pause.h"

enum {
    MAX_WAIT_S = 3600
};

/* A request that waits for an operation. */
struct pending {
    const struct v1 *v1;
    struct http_request *request;
    void (*answer)(const struct pending *pending, const struct operation_result *result);
    char *name; /* of a checkpoint, or NULL */
    struct operation *operation;
    struct operation_caller caller;
};

static void pending_free(struct pending *pending)
{
    free(pending->name);
    free(pending);
}

static void on_done(const struct operation_result *result, void *context)
{
    struct pending *pending = context;

    if (result->failure)
        http_respond_error(pending->request, result->failure);
    else
        pending->answer(pending, result);
    pending_free(pending);
}

static void on_cancel(void *context)
{
    struct pending *pending = context;

    operation_abandon(pending->operation);
    pending_free(pending);
}

static struct pending *pending_new(const struct call *call,
                                   void (*answer)(const struct pending *pending,
                                                  const struct operation_result *result))
{
    struct pending *pending = alloc_zeroed(sizeof(*pending));

    *pending = (struct pending){.v1 = call->front,
                                .request = call->request,
                                .answer = answer,
                                .caller = {on_done, pending, call->caller->name}};
    return pending;
}

static bool await(struct pending *pending, struct operation *operation)
{
    pending->operation = operation;
    if (operation)
        http_request_on_cancel(pending->request, on_cancel, pending);
    else
        pending_free(pending);
    return operation != NULL;
}

static json_t *model_with_losses(const struct operation_result *result)
{
    json_t *model = v1_session_model(session_record(result->session), result->session);

    json_object_set(model, "not_carried", result->not_carried);
    return model;
}

static void answer_fork(const struct pending *pending, const struct operation_result *result)
{
    AUTO_FREE char *location =
        alloc_format("%s/%s", pending->v1->sessions_url, session_id(result->session));

    http_response_header(pending->request, "Location", location);
    http_respond_json(pending->request, 201, model_with_losses(result));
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

    struct pending *pending = pending_new(call, answer_fork);
    return await(pending, fork_session(v1->manager, session, &request, &pending->caller, err));
}

static void answer_checkpoint(const struct pending *pending, const struct operation_result *result)
{
    http_respond_json(pending->request, 201, checkpoint_describe(result->session, pending->name));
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

    struct pending *pending = pending_new(call, answer_checkpoint);
    pending->name = alloc_string(name);
    return await(pending, checkpoint_take(session, name, wait_s, &pending->caller, err));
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

static void answer_rolled_back(const struct pending *pending, const struct operation_result *result)
{
    http_respond_json(pending->request, 200, model_with_losses(result));
}

static bool roll_back(const struct call *call, struct error *err)
{
    const struct v1 *v1 = call->front;
    struct session *session = v1_find_running(call, err);

    if (!session || !takes_no_fields(call, err))
        return false;

    struct pending *pending = pending_new(call, answer_rolled_back);
    return await(pending, checkpoint_roll_back(v1->manager, session, call->params[1],
                                               &pending->caller, err));
}

static void answer_model(const struct pending *pending, const struct operation_result *result)
{
    http_respond_json(pending->request, 200,
                      v1_session_model(session_record(result->session), result->session));
}

static bool set_paused(const struct call *call, bool paused, struct error *err)
{
    struct session *session = v1_find_running(call, err);

    if (!session || !takes_no_fields(call, err))
        return false;

    struct pending *pending = pending_new(call, answer_model);
    return await(pending, pause_session(session, paused, &pending->caller, err));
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
    {"POST", "/v1/sessions/{id}/fork", ROUTE_JSON, fork_route},
    {"GET", "/v1/sessions/{id}/checkpoints", 0, list_checkpoints},
    {"POST", "/v1/sessions/{id}/checkpoints", ROUTE_JSON, take_checkpoint},
    {"DELETE", "/v1/sessions/{id}/checkpoints/{name}", 0, delete_checkpoint},
    {"POST", "/v1/sessions/{id}/checkpoints/{name}/rollback", ROUTE_JSON, roll_back},
    {"POST", "/v1/sessions/{id}/pause", ROUTE_JSON, pause_route},
    {"POST", "/v1/sessions/{id}/resume", ROUTE_JSON, resume_route},
    {0},
};
