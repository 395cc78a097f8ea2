/* Pausing a sandbox, and connecting to one, which resumes it. */

#include <stdlib.h>

#include "gateway/fronts/common/kernel_wait.h"
#include "gateway/fronts/common/operation_wait.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/e2b/routes.h"
#include "gateway/fronts/e2b/sandbox_model.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "sessions/session/fork/pause.h"
#include "sessions/store/audit.h"

enum {
    RETRY_MS = 20,
    PATIENCE_MS = 10 * 1000,
};

/* A request to connect. The last jail of a shelved sandbox may still be on its way out. */
struct revival {
    struct e2b *e2b;
    struct http_request *request;
    const struct owner *caller;
    struct uuid id;
    double timeout_s;
    struct timer *retry;
    int64_t deadline_ms;
};

static void on_paused(const struct operation_wait *wait, const struct operation_result *result)
{
    http_respond_empty(wait->request, 204);
}

static bool pause_with_memory(const struct call *call, struct session *session, struct error *err)
{
    struct operation_wait *wait = operation_wait_new(call, on_paused);

    if (!operation_wait_for(wait, pause_session(session, true, &wait->caller, err))) {
        /* The SDKs take a conflict to mean that it is paused already. */
        err->kind = err->kind == ERROR_CONFLICT ? ERROR_UNAVAILABLE : err->kind;
        return false;
    }
    lease_find(call->front, session_id(session)); /* which stops its clock */
    return true;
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
    if (keeps_memory)
        return pause_with_memory(call, session, err);
    audit_record(audit_on(session_record(session), call->caller->name), "session_stop", NULL);
    lease_shelve(lease);
    kernel_wait_until_session_gone(call->request, lease->e2b->manager, lease->id.text, NULL);
    return true;
}

static void revival_free(void *context)
{
    struct revival *revival = context;

    timer_free(revival->retry);
    free(revival);
}

/* Connecting never shortens a sandbox's time. */
static void answer_running(struct http_request *request, struct lease *lease, double timeout_s)
{
    if (clock_wall_us() + (int64_t)(timeout_s * 1e6) > lease->ends_us)
        lease_renew(lease, timeout_s);
    http_respond_json(request, 200, sandbox_model(lease));
}

static bool revive(const struct revival *revival, struct lease *lease, struct error *err)
{
    bool starts_afresh = lease->state == LEASE_SHELVED;

    lease->terms.timeout_s = revival->timeout_s;
    if (!lease_resume(lease, revival->caller->name, err))
        return false;
    if (starts_afresh) {
        lease_renew(lease, LEASE_DEFAULT_TIMEOUT_S);
        sandbox_answer_resumed(revival->e2b, revival->request,
                               session_kernel_at(lease_session(lease), 0));
    } else {
        http_respond_json(revival->request, 200, sandbox_model(lease));
    }
    return true;
}

static void try_revival(void *context)
{
    struct revival *revival = context;
    struct lease *lease = lease_find(revival->e2b, revival->id.text);
    struct error err;

    if (!lease) {
        http_respond_problem(revival->request, 404, "not_found", "the sandbox has been killed");
    } else if (!lease_is_paused(lease)) {
        answer_running(revival->request, lease, revival->timeout_s);
    } else if (!revive(revival, lease, &err)) {
        if (err.kind == ERROR_UNAVAILABLE && clock_now_ms() < revival->deadline_ms) {
            timer_start(revival->retry, RETRY_MS);
            return;
        }
        http_respond_error(revival->request, &err);
    }
    revival_free(revival);
}

static bool connect_sandbox(const struct call *call, struct error *err)
{
    struct lease *lease = lease_of_call(call, err);
    double timeout_s = LEASE_DEFAULT_TIMEOUT_S;
    bool keeps_memory = true;

    if (!lease || !sandbox_read_timeout(call->body, &timeout_s, err) ||
        !json_field_bool(call->body, "memory", &keeps_memory, err))
        return false;
    if (!keeps_memory && lease->state == LEASE_PAUSED)
        lease_shelve(lease);

    struct revival *revival = alloc_zeroed(sizeof(*revival));
    *revival = (struct revival){.e2b = lease->e2b,
                                .request = call->request,
                                .caller = call->caller,
                                .id = lease->id,
                                .timeout_s = timeout_s,
                                .retry = timer_new(lease->e2b->loop, try_revival, revival),
                                .deadline_ms = clock_now_ms() + PATIENCE_MS};
    http_request_on_cancel(call->request, revival_free, revival);
    try_revival(revival);
    return true;
}

const struct route e2b_pause_routes[] = {
    {"POST", "/sandboxes/{id}/pause", ROUTE_JSON, pause_sandbox, &by_id},
    {"POST", "/sandboxes/{id}/connect", ROUTE_JSON, connect_sandbox, &by_id},
    {"POST", "/v2/sandboxes/{id}/connect", ROUTE_JSON, connect_sandbox, &by_id},
    {0},
};
