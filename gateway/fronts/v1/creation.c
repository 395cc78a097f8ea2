#include "gateway/fronts/v1/creation.h"

#include <stdlib.h>

#include "gateway/fronts/common/event_stream.h"
#include "gateway/fronts/common/later.h"
#include "gateway/fronts/v1/session_model.h"
#include "gateway/fronts/v1/slow_answer.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

/* How far one attempt has come. Starts as {0}. */
struct attempt {
    struct found found;       /* the session, new or from an earlier call with the same key */
    struct pending *building; /* if there is none yet */
    struct pending *starting; /* for a new one */
    bool is_slow;
};

static void attempt_clear(struct attempt *attempt)
{
    found_clear(&attempt->found);
}

/* Leaves `repository` empty if the body names none. */
static bool read_repository(const json_t *body, struct repository *repository, struct error *err)
{
    static const char *const keys[] = {"url", "ref", NULL};
    const char *url = NULL;
    const char *ref = NULL;
    json_t *git = NULL;

    if (!json_field_object(body, "git", &git, err))
        return false;
    return !git ||
           (json_field_only(git, keys, err) && json_field_require(git, "url", err) &&
            json_field_string(git, "url", &url, err) && json_field_string(git, "ref", &ref, err) &&
            repository_parse(repository, url, ref, err)) ||
           error_wrap(err, "\"git\"");
}

/* It does not use the call's request. */
static bool make_attempt(const struct call *call, const struct idempotency *idempotency,
                         struct attempt *attempt, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_REPOSITORY struct repository repository = {0};

    if (!read_repository(call->body, &repository, err) ||
        (repository.url && !ops_check_not_cloning(v1->manager, call->caller, idempotency, err)) ||
        !ops_find_retried(v1->manager, call->caller, idempotency, &attempt->found, err))
        return false;
    if (attempt->found.record)
        return true;
    if (!json_is_null(json_object_get(call->body, "snapshot") ?: json_null())) {
        attempt->starting = v1_create_from_snapshot(call, idempotency, &attempt->building, err);
        return attempt->starting || attempt->building;
    }

    struct session *session = v1_create_session(call, idempotency, &attempt->building, err);
    if (!session)
        return attempt->building != NULL;
    attempt->found.record = session_record(session);
    attempt->is_slow = repository.url != NULL;
    attempt->starting = repository.url
                            ? ops_await_cloned(v1->manager, session, &repository)
                            : ops_await_created(v1->manager, session, idempotency->key != NULL);
    return true;
}

static json_t *model_of(const struct outcome *outcome)
{
    json_t *model = v1_session_model(session_record(outcome->session), outcome->session);

    if (outcome->not_carried)
        json_object_set(model, "not_carried", outcome->not_carried);
    return model;
}

struct streamed {
    struct call call; /* with no request */
    char *key;
    uint64_t fingerprint;
    struct event_stream *events;
    struct pending *pending;
};

static void streamed_free(void *context)
{
    struct streamed *streamed = context;

    pending_cancel(streamed->pending);
    json_decref(streamed->call.body);
    owner_release(streamed->call.caller);
    free(streamed->key);
    free(streamed);
}

static void send_event(const struct streamed *streamed, const char *name, json_t *data)
{
    AUTO_JSON json_t *taken = data;
    AUTO_FREE char *text = json_to_text(taken);

    event_stream_send(streamed->events, name, 0, bytes_of(text));
}

static void send_progress(const char *line, void *context)
{
    const struct streamed *streamed = context;

    if (event_stream_is_writable(streamed->events))
        send_event(streamed, "progress", json_pack("{ss}", "text", line));
}

static void end_with(struct streamed *streamed, const char *name, json_t *data)
{
    send_event(streamed, name, data);
    event_stream_end(streamed->events);
    streamed_free(streamed);
}

static void end_in_failure(struct streamed *streamed, const struct error *err)
{
    end_with(streamed, "error",
             json_pack("{ss ss}", "message", err->message, "reason", http_error_reason(err)));
}

static void on_started(const struct outcome *outcome, void *context)
{
    struct streamed *streamed = context;

    streamed->pending = NULL;
    if (outcome->failure)
        end_in_failure(streamed, outcome->failure);
    else
        end_with(streamed, "session", model_of(outcome));
}

static void on_built(const struct outcome *outcome, void *context)
{
    struct streamed *streamed = context;
    struct idempotency idempotency = {streamed->key, streamed->fingerprint};
    CLEANUP(attempt_clear) struct attempt attempt = {0};
    struct error err;

    streamed->pending = NULL;
    if (outcome->failure || !make_attempt(&streamed->call, &idempotency, &attempt, &err)) {
        end_in_failure(streamed, outcome->failure ?: &err);
    } else if (attempt.building) {
        pending_then(streamed->pending = attempt.building, on_built, streamed);
        ops_follow_build(attempt.building, send_progress, streamed);
    } else if (attempt.starting) {
        pending_then(streamed->pending = attempt.starting, on_started, streamed);
    } else {
        end_with(streamed, "session",
                 v1_session_model(attempt.found.record, attempt.found.session));
    }
}

static void stream(const struct call *call, const struct idempotency *idempotency,
                   struct pending *building)
{
    static const struct http_stream_handlers client = {.on_close = streamed_free};
    const struct v1 *v1 = call->front;
    struct streamed *streamed = alloc_zeroed(sizeof(*streamed));

    *streamed = (struct streamed){.call = {.body = json_incref(call->body),
                                           .front = call->front,
                                           .caller = owner_retain(call->caller)},
                                  .key = alloc_string(idempotency->key),
                                  .fingerprint = idempotency->fingerprint,
                                  .pending = building};
    streamed->events =
        event_stream_open(v1->loop, call->request, v1->keepalive_ms, &client, streamed);
    pending_then(building, on_built, streamed);
    ops_follow_build(building, send_progress, streamed);
}

static bool answer_created(const struct call *call, const struct outcome *outcome,
                           struct error *err)
{
    http_respond_json(call->request, 201, model_of(outcome));
    return true;
}

static void set_location(const struct call *call, const struct record *record)
{
    const struct v1 *v1 = call->front;
    AUTO_FREE char *location = alloc_format("%s/%s", v1->sessions_url, record->id.text);

    http_response_header(call->request, "Location", location);
}

static bool answer_from_snapshot(const struct call *call, const struct outcome *outcome,
                                 struct error *err)
{
    set_location(call, session_record(outcome->session));
    return answer_created(call, outcome, err);
}

static void describe_created(const struct outcome *outcome, struct buffer *json)
{
    AUTO_JSON json_t *model = model_of(outcome);
    AUTO_FREE char *text = json_to_text(model);

    buffer_add(json, text);
}

bool v1_create(const struct call *call, struct error *err)
{
    static const char *const keys[] = {V1_SESSION_KEYS, "snapshot", "git", NULL};
    CLEANUP(attempt_clear) struct attempt attempt = {0};
    struct idempotency idempotency;
    enum v1_mode mode;

    if (!json_field_only(call->body, keys, err) || !v1_read_mode(call, &mode, err) ||
        !v1_read_idempotency(call, &idempotency, err) ||
        !make_attempt(call, &idempotency, &attempt, err))
        return false;
    if (attempt.building && mode != V1_STREAM)
        return later_answer(call, attempt.building, (struct later){.again = v1_create});
    if (attempt.building) {
        stream(call, &idempotency, attempt.building);
        return true;
    }

    const struct record *record = attempt.found.record;
    if (!record)
        return later_answer(call, attempt.starting, (struct later){.answer = answer_from_snapshot});
    set_location(call, record);
    if (attempt.is_slow)
        return v1_answer_slowly(call, attempt.starting, 201, describe_created);
    if (attempt.starting)
        return later_answer(call, attempt.starting, (struct later){.answer = answer_created});
    http_respond_json(call->request, 201, v1_session_model(record, attempt.found.session));
    return true;
}
