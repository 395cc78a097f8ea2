/* The routes that run code. */

#include <math.h>
#include <stdlib.h>

#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/build_stream.h"
#include "gateway/fronts/v1/execution_reply.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/fronts/v1/session_model.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/nbformat/sql_options.h"
#include "sessions/executions/public.h"
#include "sessions/kernel/public.h"

#define RUN_KEYS "timeout_s", "inputs", "mode", "inline_bytes", "table_rows", "restore_on_failure"
#define SQL_KEYS "parameters", "result_variable"

enum {
    DEFAULT_TABLE_ROWS = 20
};

/* What a body says about running and answering. Starts as {0}. */
struct order {
    struct execution_request request;
    enum v1_mode mode;
    int64_t inline_bytes;
};

static void order_clear(struct order *order)
{
    string_list_clear(&order->request.options.inputs);
    free((char *)order->request.options.sql);
}

#define AUTO_ORDER CLEANUP(order_clear)

static bool read_sql_options(const json_t *body, const char **out, struct error *err)
{
    const char *parameters = NULL;
    const char *variable = NULL;
    char *options = NULL;
    bool is_valid = json_field_string(body, "parameters", &parameters, err) &&
                    json_field_string(body, "result_variable", &variable, err) &&
                    sql_options_make(parameters, variable, &options, err);

    *out = options;
    return is_valid;
}

static bool read_options(const struct call *call, struct order *order, struct error *err)
{
    struct execution_request *request = &order->request;
    json_t *body = call->body;

    request->options.table_rows = DEFAULT_TABLE_ROWS;
    request->options.actor = call->caller->name;
    return json_field_string(body, "kernel", &request->kernel, err) &&
           json_field_number(body, "timeout_s", 0.001, V1_LONGEST_S, &request->options.timeout_s,
                             err) &&
           json_field_bool(body, "restore_on_failure", &request->options.restores, err) &&
           read_sql_options(body, &request->options.sql, err) &&
           json_field_strings(body, "inputs", &request->options.inputs, err) &&
           json_field_integer(body, "inline_bytes", 1, INT32_MAX, &order->inline_bytes, err) &&
           json_field_integer(body, "table_rows", 0, TABLE_MAX_ROWS, &request->options.table_rows,
                              err);
}

static bool read_order(const struct call *call, const char *const keys[], struct order *order,
                       struct error *err)
{
    return json_field_only(call->body, keys, err) && v1_read_mode(call, &order->mode, err) &&
           v1_read_idempotency(call, &order->request.idempotency, err) &&
           read_options(call, order, err);
}

static bool read_code(const struct call *call, struct order *order, struct error *err)
{
    const char *code = NULL;

    if (!json_field_require(call->body, "code", err) ||
        !json_field_string(call->body, "code", &code, err))
        return false;
    order->request.code = bytes_of(code);
    return true;
}

static struct execution_reply plan_reply(const struct call *call, const struct order *order,
                                         struct session *session, const int64_t *key)
{
    return (struct execution_reply){.v1 = call->front,
                                    .request = call->request,
                                    .session = session,
                                    .keys = key,
                                    .count = 1,
                                    .inline_bytes = (size_t)order->inline_bytes};
}

static void answer(const struct execution_reply *reply, enum v1_mode mode)
{
    http_request_note_effect(reply->request);
    if (mode == V1_DETACH)
        execution_reply_now(reply, 202);
    else if (mode == V1_STREAM)
        execution_reply_stream(reply, 0);
    else
        execution_reply_when_done(reply, INFINITY);
}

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
    answer(reply, mode);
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
        answer(reply, call->mode);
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
    plan.reply = plan_reply(call, order, found->session, NULL);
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
    static const char *const keys[] = {"code", "kernel", SQL_KEYS, RUN_KEYS, NULL};
    AUTO_ORDER struct order order = {0};
    AUTO_FOUND struct found found = {0};
    CLEANUP(batch_clear) struct batch earlier = {0};
    int64_t key;

    if (!read_order(call, keys, &order, err) || !read_code(call, &order, err) ||
        !find_or_repeat(call, &order, &found, &earlier, err))
        return false;
    if (earlier.count > 0)
        key = earlier.keys[0];
    else if (!ops_execute(found.session, call->caller, &order.request, &key, err))
        return false;

    struct execution_reply reply = plan_reply(call, &order, found.session, &key);
    answer_one(&reply, found.record->id, order.mode);
    return true;
}

static bool run_cell(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"kernel", SQL_KEYS, RUN_KEYS, NULL};
    AUTO_ORDER struct order order = {0};
    AUTO_FOUND struct found found = {0};
    AUTO_STRINGS struct string_list ids = {0};
    CLEANUP(batch_clear) struct batch batch = {0};
    struct cell_selection selection = {.ids = &ids};

    string_list_add(&ids, call->params[1]);
    if (!read_order(call, keys, &order, err) || !find_or_repeat(call, &order, &found, &batch, err))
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

    if (!read_order(call, keys, &order, err) || !find_or_repeat(call, &order, &found, &batch, err))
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

/* A session that lasts one call. */
struct once {
    struct manager *manager;
    struct uuid id;
    bool may_be_retried;
};

static void end_once(bool is_complete, void *context)
{
    AUTO_FREE struct once *once = context;

    ops_end_once(once->manager, once->id.text, once->may_be_retried, is_complete);
}

static bool begin_once(const struct call *call, const struct order *order, struct found *found,
                       int64_t *key, struct pending **building, struct error *err)
{
    const struct v1 *v1 = call->front;
    const struct idempotency *idempotency = &order->request.idempotency;

    if (!ops_find_retried(v1->manager, call->caller, idempotency, found, err))
        return false;
    if (found->record)
        return history_find_repeated(v1->store, found->record, idempotency, key, err);

    struct session *session = v1_create_session(call, idempotency, building, err);
    if (!session || !ops_execute_once(session, call->caller, &order->request, key, err))
        return false;
    found->record = session_record(session);
    return true;
}

static struct execution_reply plan_once(const struct call *call, const struct order *order,
                                        const struct record *record, const int64_t *key)
{
    const struct v1 *v1 = call->front;

    /* A session that is stopping still has executions to finish. */
    struct session *session = manager_find_session(v1->manager, record->id.text);
    struct execution_reply reply = plan_reply(call, order, session, key);
    struct once *once = alloc_zeroed(sizeof(*once));

    *once = (struct once){v1->manager, record->id, order->request.idempotency.key != NULL};
    reply.on_end = end_once;
    reply.context = once;
    return reply;
}

static void stream_once(struct build_stream *stream)
{
    const struct call *call = &stream->call;
    AUTO_ORDER struct order order = {.request.idempotency = stream->idempotency};
    AUTO_FOUND struct found found = {0};
    struct pending *building = NULL;
    int64_t key = 0;
    struct error err;

    if (read_options(call, &order, &err) && read_code(call, &order, &err) &&
        begin_once(call, &order, &found, &key, &building, &err)) {
        struct execution_reply reply = plan_once(call, &order, found.record, &key);

        execution_reply_continue(&reply, build_stream_take_events(stream));
    } else if (building) {
        build_stream_follow(stream, building);
    } else {
        build_stream_fail(stream, &err);
    }
}

static bool execute_once(const struct call *call, struct error *err)
{
    static const char *const keys[] = {"code", V1_SESSION_KEYS, SQL_KEYS, RUN_KEYS, NULL};
    static const struct build_stream_kind kind = {"problem", stream_once};
    AUTO_ORDER struct order order = {0};
    AUTO_FOUND struct found found = {0};
    int64_t key = 0;

    if (!read_order(call, keys, &order, err) || !read_code(call, &order, err))
        return false;
    if (order.mode == V1_DETACH || order.inline_bytes > 0) {
        return error_set(err, ERROR_INVALID, "\"%s\" needs a session that outlasts the call",
                         order.mode == V1_DETACH ? "mode\": \"detach" : "inline_bytes");
    }

    struct pending *building = NULL;
    if (begin_once(call, &order, &found, &key, &building, err)) {
        struct execution_reply reply = plan_once(call, &order, found.record, &key);

        answer(&reply, order.mode);
    } else if (building && order.mode == V1_STREAM) {
        build_stream_open(call, &order.request.idempotency, building, &kind);
    } else {
        return later_answer(call, building, (struct later){.again = execute_once});
    }
    return true;
}

V1_AWAKE(execute)
V1_AWAKE(run_cell)
V1_AWAKE(run_notebook)

const struct route v1_execute_routes[] = {
    {"POST", "/v1/execute", ROUTE_LARGE_JSON | ROUTE_EXACT_PARAMETERS, execute_once,
     &as_new_session},
    {"POST", "/v1/sessions/{id}/execute", ROUTE_LARGE_JSON | ROUTE_EXACT_PARAMETERS, execute_awake,
     &by_id},
    {"POST", "/v1/sessions/{id}/cells/{cell}/run", ROUTE_JSON | ROUTE_EXACT_PARAMETERS,
     run_cell_awake, &by_id},
    {"POST", "/v1/sessions/{id}/notebook/run", ROUTE_JSON, run_notebook_awake, &by_id},
    {0},
};
