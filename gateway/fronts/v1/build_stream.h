#pragma once

#include "gateway/fronts/common/event_stream.h"
#include "gateway/fronts/v1/front.h"

/* An answer of events that begins with the progress of an environment's build. */
struct build_stream;

struct build_stream_kind {
    const char *failure_event;

    /* After a build. It must pass the stream to one of the functions below. */
    void (*on_built)(struct build_stream *stream);
};

struct build_stream {
    struct call call; /* with no request */
    struct idempotency idempotency;

    const struct build_stream_kind *kind;
    char *key;
    struct event_stream *events;
    struct pending *pending;
};

/* Takes over the call's request, and `building`, which is from ops_provide. `kind` is static. */
void build_stream_open(const struct call *call, const struct idempotency *idempotency,
                       struct pending *building, const struct build_stream_kind *kind);

/* Takes over `building`, which is one more build. */
void build_stream_follow(struct build_stream *stream, struct pending *building);

/* Each of these frees it. The first takes over `data`. */
void build_stream_end(struct build_stream *stream, const char *event, json_t *data);
void build_stream_fail(struct build_stream *stream, const struct error *err);

/* The caller must give the events new handlers before it returns to the loop. */
struct event_stream *build_stream_take_events(struct build_stream *stream);
