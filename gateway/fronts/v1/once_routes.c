/* `POST /v1/execute`: a session that lasts one call. */

#include <stdlib.h>

#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/placements.h"
#include "gateway/fronts/v1/build_stream.h"
#include "gateway/fronts/v1/order.h"
#include "gateway/fronts/v1/routes.h"
#include "gateway/fronts/v1/session_model.h"
#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/json_field.h"

/* How far the call has come. Unless it must wait for one of two things, its code is under way. */
struct attempt {
    struct order order;
    struct once once;
    struct pending *building; /* there is no session yet */
    struct pending *writing;  /* its input files */
};

static void attempt_clear(struct attempt *attempt)
{
    order_clear(&attempt->order);
}

#define AUTO_ATTEMPT CLEANUP(attempt_clear)

static bool read_content(json_t *value, struct buffer *out, struct error *err)
{
    const char *encoded = json_string_value(json_object_get(value, "base64"));

    if (json_is_string(value)) {
        buffer_append(out, (struct bytes){json_string_value(value), json_string_length(value)});
        return true;
    }
    if (!encoded || json_object_size(value) != 1)
        return error_set(err, ERROR_INVALID, "must be text, or {\"base64\": text}");
    return base64_decode(bytes_of(encoded), out) ||
           error_set(err, ERROR_INVALID, "\"base64\" is not that");
}

static bool read_files(const json_t *body, struct input_files *files, struct error *err)
{
    json_t *given = NULL;
    const char *path;
    json_t *value;

    if (!json_field_object(body, "files", &given, err))
        return false;
    if (json_object_size(given) > MAX_INPUT_FILES)
        return error_set(err, ERROR_TOO_LARGE, "\"files\" has over %d", MAX_INPUT_FILES);
    json_object_foreach (given, path, value) {
        if (!read_content(value, input_files_add(files, path), err))
            return error_wrap(err, "\"files\": \"%.512s\"", path);
    }
    return true;
}

static bool run(const struct call *call, struct session *session, struct attempt *attempt,
                struct error *err)
{
    attempt->once.id = session_record(session)->id;
    return ops_execute_once(session, call->caller, &attempt->order.request, &attempt->once.key,
                            err);
}

static bool create(const struct call *call, struct attempt *attempt, struct error *err)
{
    const struct v1 *v1 = call->front;
    CLEANUP(input_files_clear) struct input_files files = {0};

    if (!read_files(call->body, &files, err))
        return false;

    struct session *session =
        v1_create_session(call, &attempt->order.request.idempotency, &attempt->building, err);
    if (!session)
        return attempt->building != NULL;
    if (files.count == 0)
        return run(call, session, attempt, err);
    attempt->writing = ops_write_input_files(v1->manager, session, &files, err);
    return attempt->writing != NULL;
}

/* `prepared` is the session whose input files have been written, or NULL. It does not use the
 * call's request. */
static bool advance(const struct call *call, struct session *prepared, struct attempt *attempt,
                    struct error *err)
{
    const struct v1 *v1 = call->front;
    const struct idempotency *idempotency = &attempt->order.request.idempotency;
    AUTO_FOUND struct found earlier = {0};

    attempt->once = (struct once){v1->manager, .may_be_retried = idempotency->key != NULL};

    /* A named workspace keeps the files by itself. */
    attempt->once.keeps_files = !json_is_string(json_object_get(call->body, "workspace"));
    if (!order_read_code(call, &attempt->order, err) ||
        !json_field_bool(call->body, "keep_files", &attempt->once.keeps_files, err))
        return false;
    if (prepared)
        return run(call, prepared, attempt, err);
    if (!ops_check_prepared(v1->manager, call->caller, idempotency, "writing its files", err) ||
        !ops_find_retried(v1->manager, call->caller, idempotency, &earlier, err))
        return false;
    if (!earlier.record)
        return create(call, attempt, err);
    attempt->once.id = earlier.record->id;
    return history_find_repeated(v1->store, earlier.record, idempotency, &attempt->once.key, err);
}

static void on_reply_end(bool is_complete, void *context)
{
    AUTO_FREE struct once *once = context;

    ops_end_once(once, is_complete);
}

static struct execution_reply plan_reply(const struct call *call, const struct attempt *attempt)
{
    /* A session that is stopping still has executions to finish. */
    struct session *session = manager_find_session(attempt->once.manager, attempt->once.id.text);
    struct execution_reply reply =
        order_plan_reply(call, &attempt->order, session, &attempt->once.key);
    struct once *once = alloc_zeroed(sizeof(*once));

    *once = attempt->once;
    reply.on_end = on_reply_end;
    reply.context = once;
    return reply;
}

static void on_stream_prepared(const struct outcome *outcome, void *context);

/* Goes on with an answer that began as the progress of a build. */
static void advance_stream(struct build_stream *stream, struct session *prepared)
{
    const struct call *call = &stream->call;
    AUTO_ATTEMPT struct attempt attempt = {.order.request.idempotency = stream->idempotency};
    struct error err;

    if (!order_read_options(call, &attempt.order, &err) ||
        !advance(call, prepared, &attempt, &err)) {
        build_stream_fail(stream, &err);
    } else if (attempt.building) {
        build_stream_follow(stream, attempt.building);
    } else if (attempt.writing) {
        pending_then(stream->pending = attempt.writing, on_stream_prepared, stream);
    } else {
        struct execution_reply reply = plan_reply(call, &attempt);

        execution_reply_continue(&reply, build_stream_take_events(stream));
    }
}

static void on_stream_prepared(const struct outcome *outcome, void *context)
{
    struct build_stream *stream = context;

    stream->pending = NULL;
    if (outcome->failure)
        build_stream_fail(stream, outcome->failure);
    else
        advance_stream(stream, outcome->session);
}

static void on_stream_built(struct build_stream *stream)
{
    advance_stream(stream, NULL);
}

/* `outcome` is that of what the call last waited for. Only that of its files has a session. */
static bool serve(const struct call *call, const struct outcome *outcome, struct error *err)
{
    static const char *const keys[] = {"code",    "files",  "keep_files", V1_SESSION_KEYS,
                                       CELL_KEYS, RUN_KEYS, NULL};
    static const struct build_stream_kind kind = {"problem", on_stream_built};
    AUTO_ATTEMPT struct attempt attempt = {0};
    const struct order *order = &attempt.order;

    if (!order_read(call, keys, &attempt.order, err))
        return false;
    if (order->mode == V1_DETACH || order->inline_bytes > 0) {
        return error_set(err, ERROR_INVALID, "\"%s\" needs a session that outlasts the call",
                         order->mode == V1_DETACH ? "mode\": \"detach" : "inline_bytes");
    }
    if (!advance(call, outcome->session, &attempt, err))
        return false;
    if (attempt.building && order->mode == V1_STREAM) {
        build_stream_open(call, &order->request.idempotency, attempt.building, &kind);
        return true;
    }
    if (attempt.building || attempt.writing)
        return later_answer(call, attempt.building ?: attempt.writing,
                            (struct later){.answer = serve});

    struct execution_reply reply = plan_reply(call, &attempt);
    order_answer(&reply, order->mode);
    return true;
}

static bool execute_once(const struct call *call, struct error *err)
{
    return serve(call, &(struct outcome){0}, err);
}

const struct route v1_once_routes[] = {
    {"POST", "/v1/execute", ROUTE_LARGE_JSON | ROUTE_EXACT_PARAMETERS, execute_once,
     &as_new_session},
    {0},
};
