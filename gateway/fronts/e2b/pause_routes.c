/* Pausing a sandbox, and connecting to one, which resumes it. */

#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/sandbox_model.h"
#include "gateway/http/response.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"

static bool freeze(const struct call *call, struct session *session, struct error *err)
{
    if (later_answer(call, ops_pause(session, call->caller, true, err), (struct later){0}))
        return true;

    /* The SDKs take a conflict to mean that it is paused already. */
    err->kind = err->kind == ERROR_CONFLICT ? ERROR_UNAVAILABLE : err->kind;
    return false;
}

static bool pause_sandbox(const struct call *call, struct error *err)
{
    struct lease *lease = lease_of_call(call, err);
    bool keeps_memory = true;

    if (!lease || !json_field_bool(call->body, "memory", &keeps_memory, err))
        return false;

    struct session *session = lease_session(lease);
    if (!session)
        return error_set(err, ERROR_CONFLICT, "the sandbox is already paused");
    if (keeps_memory && !lease_can_sleep(lease))
        return freeze(call, session, err);
    return later_answer(call,
                        lease_shelve_for(lease, call->caller,
                                         keeps_memory ? STOP_AND_SAVE : STOP_AND_SAVE_FILES, err),
                        (struct later){0});
}

/* Connecting never shortens a sandbox's time. */
static void answer_running(struct http_request *request, struct lease *lease, double timeout_s)
{
    if (clock_wall_us() + (int64_t)(timeout_s * 1e6) > lease->ends_us)
        lease_renew(lease, timeout_s);
    http_respond_json(request, 200, sandbox_model(lease, request));
}

static bool answer_resumed(const struct call *call, const struct outcome *outcome,
                           struct error *err)
{
    return sandbox_answer_ready(call, outcome->session, 200, err);
}

/* Its files must not go with a lease that nobody is using. */
static void shelve_again(const struct call *call, const struct outcome *outcome)
{
    struct lease *lease = lease_find(call->front, call->params[0]);

    if (lease && outcome->death)
        lease_shelve(lease);
    later_refuse(call, outcome);
}

static bool resume(const struct call *call, struct lease *lease, double timeout_s,
                   bool keeps_memory, struct error *err)
{
    bool starts_afresh = lease->state != LEASE_PAUSED;

    lease->terms.timeout_s = timeout_s;
    if (!lease_resume(lease, call->caller, err))
        return false;
    if (!starts_afresh) {
        http_respond_json(call->request, 200, sandbox_model(lease, call->request));
        return true;
    }
    lease_renew(lease, LEASE_DEFAULT_TIMEOUT_S);

    struct session *session = lease_session(lease);
    if (!keeps_memory)
        waking_forget(session, NULL);
    return later_answer(call, ops_await_awake(lease->e2b->manager, session, OPS_READY_WAIT_S),
                        (struct later){.answer = answer_resumed, .refuse = shelve_again});
}

static bool connect_sandbox(const struct call *call, struct error *err)
{
    struct lease *lease = lease_of_call(call, err);
    double timeout_s = LEASE_DEFAULT_TIMEOUT_S;
    bool keeps_memory = true;

    if (!lease || !sandbox_read_timeout(call->body, &timeout_s, err) ||
        !json_field_bool(call->body, "memory", &keeps_memory, err))
        return false;
    if (!lease_is_paused(lease)) {
        answer_running(call->request, lease, timeout_s);
        return true;
    }
    if (!keeps_memory && lease->state == LEASE_PAUSED)
        pending_cancel(lease_shelve_for(lease, call->caller, STOP_AND_SAVE_FILES, err));

    struct pending *stopping = ops_await_resumable(lease->e2b->manager, lease->id.text);
    return stopping ? later_answer(call, stopping, (struct later){.again = connect_sandbox})
                    : resume(call, lease, timeout_s, keeps_memory, err);
}

const struct route e2b_pause_routes[] = {
    {"POST", "/sandboxes/{id}/pause", ROUTE_JSON, pause_sandbox, &by_id},
    {"POST", "/sandboxes/{id}/connect", ROUTE_JSON, connect_sandbox, &by_id},
    {"POST", "/v2/sandboxes/{id}/connect", ROUTE_JSON, connect_sandbox, &by_id},
    {0},
};
