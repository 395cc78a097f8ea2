#pragma once

#include <event2/event.h>

#include "gateway/http/stream.h"
#include "protocol/base/error.h"

/* Server-sent events. The handlers are those of an http_stream, and follow its rules. */
struct event_stream;

/* Answers 200 and ends the request. After `keepalive_ms` of silence a comment is sent, so that
 * proxies keep the connection. */
struct event_stream *event_stream_open(struct event_base *loop, struct http_request *request,
                                       int64_t keepalive_ms,
                                       const struct http_stream_handlers *handlers, void *context);

/* The same for events in another protocol's framing, which go to event_stream_write. */
struct event_framing {
    const char *content_type;
    struct bytes keepalive; /* must outlive the stream */
};

struct event_stream *event_stream_open_framed(struct event_base *loop, struct http_request *request,
                                              struct event_framing framing, int64_t keepalive_ms,
                                              const struct http_stream_handlers *handlers,
                                              void *context);
void event_stream_write(struct event_stream *stream, struct bytes events);

void event_stream_set_handlers(struct event_stream *stream,
                               const struct http_stream_handlers *handlers, void *context);

bool event_stream_is_writable(const struct event_stream *stream);

/* `event` is a word of ours, or NULL; an `id` of 0 is left out. The client gets each line ending in
 * `data`, whether LF, CR or CR LF, as LF. */
void event_stream_send(struct event_stream *stream, const char *event, int64_t id,
                       struct bytes data);

/* One event in pieces, with nothing else between them. `event` counts only for the first. */
void event_stream_send_piece(struct event_stream *stream, const char *event, struct bytes data,
                             bool is_last);

/* As event_stream_send, for a stream whose ids are not numbers. `id` is text of ours, or NULL. */
void event_stream_send_at(struct event_stream *stream, const char *event, const char *id,
                          struct bytes data);

/* Each frees the stream, as its http_stream namesake does, and accepts NULL. */
void event_stream_end(struct event_stream *stream);
void event_stream_abort(struct event_stream *stream);

/* The id of the last event that the client has, from Last-Event-ID or else ?after=; NULL if it
 * names none. `*source` says which of the two, for a message. */
const char *event_stream_last_id(const struct http_request *request, const char **source);

/* The same, for a stream whose ids are numbers; 0 if it names none. */
bool event_stream_cursor(const struct http_request *request, int64_t *after, struct error *err);
