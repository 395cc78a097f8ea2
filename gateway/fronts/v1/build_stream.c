#include "gateway/fronts/v1/build_stream.h"

#include <stdlib.h>

#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

static void build_stream_free(void *context)
{
    struct build_stream *stream = context;

    pending_cancel(stream->pending);
    json_decref(stream->call.body);
    owner_release(stream->call.caller);
    free(stream->key);
    free(stream);
}

static void send_event(const struct build_stream *stream, const char *name, json_t *data)
{
    AUTO_JSON json_t *taken = data;
    AUTO_FREE char *text = json_to_text(taken);

    event_stream_send(stream->events, name, 0, bytes_of(text));
}

static void send_progress(const char *line, void *context)
{
    const struct build_stream *stream = context;

    if (event_stream_is_writable(stream->events))
        send_event(stream, "progress", json_pack("{ss}", "text", line));
}

struct event_stream *build_stream_take_events(struct build_stream *stream)
{
    struct event_stream *events = stream->events;

    build_stream_free(stream);
    return events;
}

void build_stream_end(struct build_stream *stream, const char *event, json_t *data)
{
    send_event(stream, event, data);
    event_stream_end(build_stream_take_events(stream));
}

void build_stream_fail(struct build_stream *stream, const struct error *err)
{
    build_stream_end(stream, stream->kind->failure_event,
                     json_pack("{so ss}", "message", json_lossy_string(err->message), "reason",
                               http_error_reason(err)));
}

static void on_built(const struct outcome *outcome, void *context)
{
    struct build_stream *stream = context;

    stream->pending = NULL;
    if (outcome->failure)
        build_stream_fail(stream, outcome->failure);
    else
        stream->kind->on_built(stream);
}

void build_stream_follow(struct build_stream *stream, struct pending *building)
{
    pending_then(stream->pending = building, on_built, stream);
    ops_follow_build(building, send_progress, stream);
}

void build_stream_open(const struct call *call, const struct idempotency *idempotency,
                       struct pending *building, const struct build_stream_kind *kind)
{
    static const struct http_stream_handlers client = {.on_close = build_stream_free};
    const struct v1 *v1 = call->front;
    struct build_stream *stream = alloc_zeroed(sizeof(*stream));
    char *key = alloc_string(idempotency->key);

    *stream = (struct build_stream){.call = {.body = json_incref(call->body),
                                             .front = call->front,
                                             .caller = owner_retain(call->caller)},
                                    .idempotency = {key, idempotency->fingerprint},
                                    .kind = kind,
                                    .key = key};
    stream->events = event_stream_open(v1->loop, call->request, v1->keepalive_ms, &client, stream);
    build_stream_follow(stream, building);
}
