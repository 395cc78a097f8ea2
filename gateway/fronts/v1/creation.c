#include "gateway/fronts/v1/creation.h"

#include <stdlib.h>

#include "gateway/fronts/common/later.h"
#include "gateway/fronts/v1/build_stream.h"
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
        (repository.url &&
         !ops_check_prepared(v1->manager, call->caller, idempotency, "cloning", err)) ||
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

static void on_started(const struct outcome *outcome, void *context)
{
    struct build_stream *stream = context;

    stream->pending = NULL;
    if (outcome->failure)
        build_stream_fail(stream, outcome->failure);
    else
        build_stream_end(stream, "session", model_of(outcome));
}

static void on_built(struct build_stream *stream)
{
    CLEANUP(attempt_clear) struct attempt attempt = {0};
    struct error err;

    if (!make_attempt(&stream->call, &stream->idempotency, &attempt, &err))
        build_stream_fail(stream, &err);
    else if (attempt.building)
        build_stream_follow(stream, attempt.building);
    else if (attempt.starting)
        pending_then(stream->pending = attempt.starting, on_started, stream);
    else
        build_stream_end(stream, "session",
                         v1_session_model(attempt.found.record, attempt.found.session));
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
        static const struct build_stream_kind kind = {"error", on_built};

        build_stream_open(call, &idempotency, attempt.building, &kind);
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
