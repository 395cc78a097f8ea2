/* The routes that run code in a session. */

#include <stdlib.h>

#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/order.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/executions/public.h"
#include "sessions/kernel/public.h"

/* With this header, a client whose connection breaks knows where to look. */
static void answer_one(const struct execution_reply *reply, struct uuid session_id,
                       enum v1_mode mode)
{
    struct execution_summary summary;
    struct error err;

    if (history_summarize(reply->v1->store, reply->keys[0], &summary, &err)) {
        AUTO_FREE char *location = alloc_format("%s/%s/executions/%s", reply->v1->sessions_url,
                                                session_id.text, summary.id.text);
        http_response_header(reply->request, "Location", location);
    }
    order_answer(reply, mode);
}

/* A call whose cells are on their way into the queue. They go on if its client leaves. */
struct batch_call {
    struct execution_reply reply; /* its request is NULL once the client has left */
    struct uuid session_id;
    enum v1_mode mode;
    const char *cell_id; /* if the URL names one */
    const char *fields;  /* that name cells, if the body does */
    const char *doing;   /* what a failure is to be prefixed with, or NULL */
};

static void on_client_left(void *context)
{
    struct batch_call *call = context;

    call->reply.request = NULL;
}

static void refuse(const struct batch_call *call, struct error err)
{
    /* It is a field that is wrong, not the URL. */
    if (call->fields && err.kind == ERROR_NOT_FOUND) {
        err.kind = ERROR_INVALID;
        error_wrap(&err, "%s", call->fields);
    }
    if (call->doing)
        error_wrap(&err, "%s", call->doing);
    http_respond_error(call->reply.request, &err);
}

static void on_queued(const struct batch *batch, const struct error *failure, void *context)
{
    AUTO_FREE struct batch_call *call = context;
    struct execution_reply *reply = &call->reply;

    if (!reply->request)
        return;
    http_request_on_cancel(reply->request, NULL, NULL);
    if (failure) {
        refuse(call, *failure);
        return;
    }
    reply->keys = batch->keys;
    reply->count = batch->count;
    reply->is_list = !call->cell_id;
    if (reply->is_list)
        order_answer(reply, call->mode);
    else if (batch->count > 0)
        answer_one(reply, call->session_id, call->mode);
    else
        http_respond_problem(reply->request, 400, "invalid_request", "cell \"%s\" holds no code",
                             call->cell_id);
}

static struct batch_caller await_batch(struct batch_call plan)
{
    struct batch_call *call = alloc_zeroed(sizeof(*call));

    *call = plan;
    http_request_on_cancel(call->reply.request, on_client_left, call);
    return (struct batch_caller){on_queued, call};
}

/* `earlier` is what find_or_repeat gave. */
static void run_selection(const struct call *call, const struct order *order,
                          const struct found *found, const struct batch *earlier,
                          const struct cell_selection *selection, struct batch_call plan)
{
    plan.reply = order_plan_reply(call, order, found->session, NULL);
    plan.session_id = found->record->id;
    plan.mode = order->mode;

    struct batch_caller caller = await_batch(plan);
    if (earlier->count > 0)
        caller.done(earlier, NULL, caller.context);
    else
        batch_submit(session_runner(found->session), selection, &order->request, caller);
}

void v1_replay(const struct call *call, struct session *session, const struct kernel *only)
{
    struct batch_call plan = {
        .reply = {.v1 = call->front, .request = call->request, .session = session},
        .mode = V1_WAIT,
        .doing = "it is restarting, but its cells cannot be replayed"};

    replay_submit(session_runner(session), only, call->caller->name, await_batch(plan));
}

/* Finds the session, which must be running unless the call is a retry. `earlier` then gets the
 * executions of the first call. */
static bool find_or_repeat(const struct call *call, const struct order *order, struct found *found,
                           struct batch *earlier, struct error *err)
{
    const struct v1 *v1 = call->front;
    const struct idempotency *idempotency = &order->request.idempotency;

    if (!v1_find(call, found, err))
        return false;
    if (idempotency->key) {
        if (batch_find_repeated(v1->store, found->record, idempotency, earlier, err))
            return true;
        if (err->kind != ERROR_NOT_FOUND)
            return false;
    }
    return found->session || v1_find_running(call, err);
}

static bool execute(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"code", "kernel", CELL_KEYS, RUN_KEYS, NULL};
    AUTO_ORDER struct order order = {0};
    AUTO_FOUND struct found found = {0};
    CLEANUP(batch_clear) struct batch earlier = {0};
    int64_t key;

    if (!order_read(call, keys, &order, err) || !order_read_code(call, &order, err) ||
        !find_or_repeat(call, &order, &found, &earlier, err))
        return false;
    if (earlier.count > 0)
        key = earlier.keys[0];
    else if (!ops_execute(found.session, call->caller, &order.request, &key, err))
        return false;

    struct execution_reply reply = order_plan_reply(call, &order, found.session, &key);
    answer_one(&reply, found.record->id, order.mode);
    return true;
}

static bool run_cell(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"kernel", CELL_KEYS, RUN_KEYS, NULL};
    AUTO_ORDER struct order order = {0};
    AUTO_FOUND struct found found = {0};
    AUTO_STRINGS struct string_list ids = {0};
    CLEANUP(batch_clear) struct batch batch = {0};
    struct cell_selection selection = {.ids = &ids};

    string_list_add(&ids, call->params[1]);
    if (!order_read(call, keys, &order, err) || !find_or_repeat(call, &order, &found, &batch, err))
        return false;
    run_selection(call, &order, &found, &batch, &selection,
                  (struct batch_call){.cell_id = call->params[1]});
    return true;
}

static bool run_notebook(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"cells", "from", "to", "stop_on_error", RUN_KEYS, NULL};
    AUTO_ORDER struct order order = {.request.options.stops_batch = true};
    AUTO_FOUND struct found found = {0};
    AUTO_STRINGS struct string_list ids = {0};
    CLEANUP(batch_clear) struct batch batch = {0};
    struct cell_selection selection = {
        .ids = json_is_array(json_object_get(call->body, "cells")) ? &ids : NULL};

    if (!order_read(call, keys, &order, err) || !find_or_repeat(call, &order, &found, &batch, err))
        return false;
    if (order.mode == V1_STREAM)
        return error_set(err, ERROR_INVALID, "\"mode\": detach, and stream each execution");
    if (!json_field_strings(call->body, "cells", &ids, err) ||
        !json_field_string(call->body, "from", &selection.from, err) ||
        !json_field_string(call->body, "to", &selection.to, err) ||
        !json_field_bool(call->body, "stop_on_error", &order.request.options.stops_batch, err))
        return false;
    run_selection(
        call, &order, &found, &batch, &selection,
        (struct batch_call){.fields = selection.ids ? "\"cells\"" : "\"from\" or \"to\""});
    return true;
}

V1_AWAKE(execute)
V1_AWAKE(run_cell)
V1_AWAKE(run_notebook)

const struct route v1_execute_routes[] = {
    {"POST", "/v1/sessions/{id}/execute", ROUTE_LARGE_JSON | ROUTE_EXACT_PARAMETERS, execute_awake,
     &by_id},
    {"POST", "/v1/sessions/{id}/cells/{cell}/run", ROUTE_JSON | ROUTE_EXACT_PARAMETERS,
     run_cell_awake, &by_id},
    {"POST", "/v1/sessions/{id}/notebook/run", ROUTE_JSON, run_notebook_awake, &by_id},
    {0},
};
