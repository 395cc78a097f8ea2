#pragma once

#include <event2/event.h>
#include <openssl/types.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "protocol/base/bytes.h"

/* One accepted socket, plain or TLS, with back-pressure in both directions. Handlers run only from
 * the loop and from stream_group_close, and may finish the stream. */
struct stream;

/* Every stream belongs to a group until its socket is closed, even after stream_finish. */
struct stream_group {
    TAILQ_HEAD(, stream) streams;
    size_t count;
};

struct stream_handlers {
    /* Input arrived or ended, the stream became writable, or stream_wake was called. */
    void (*on_change)(void *context);

    /* The socket failed, or its group was closed. The stream has already been freed. */
    void (*on_gone)(void *context);
};

void stream_group_init(struct stream_group *group);
void stream_group_close_oldest(struct stream_group *group);
void stream_group_close(struct stream_group *group);

/* Takes over `fd`, which must not block. `tls` is NULL for a plain stream. The caller must set
 * handlers or finish the stream before it returns to the loop. */
struct stream *stream_new(struct event_base *loop, struct stream_group *group, int fd,
                          SSL_CTX *tls);
void stream_set_handlers(struct stream *stream, const struct stream_handlers *handlers,
                         void *context);
struct event_base *stream_loop(const struct stream *stream);

/* The stream fails once the peer has taken no output for this long. 0 waits for ever. */
void stream_set_stall_timeout(struct stream *stream, int64_t timeout_ms);

/* Runs on_change in the loop's next turn. */
void stream_wake(struct stream *stream);

/* The start of the unread input, valid until it is consumed or the handler returns. The socket is
 * read only while little is unread, so to stop consuming is to slow the peer down. */
struct bytes stream_peek(const struct stream *stream);
void stream_consume(struct stream *stream, size_t len);

/* The peer will send no more, though some of its input may be unread. It may still be reading. */
bool stream_has_hung_up(const struct stream *stream);

/* The peer has hung up, and all of its input is consumed. */
bool stream_is_exhausted(const struct stream *stream);

/* The peer answered a TLS stream with something else. The stream is now plain, so that it can be
 * told why; its input is incomplete. */
bool stream_lacks_tls(const struct stream *stream);

/* Queues a copy. Nothing leaves before stream_flush. */
void stream_write(struct stream *stream, struct bytes bytes);

/* Queues `parts`, copying only the short ones, and calls `release(owner)` once it is done with
 * them all. `release` may be NULL, and must not use the stream. */
void stream_lend(struct stream *stream, const struct bytes *parts, size_t part_count,
                 void (*release)(void *owner), void *owner);

/* Sends what the socket takes at once, and the rest from the loop. */
void stream_flush(struct stream *stream);

/* False from when much output is waiting until nearly all of it has left. */
bool stream_is_writable(const struct stream *stream);

/* Gives the stream up: no handler runs again. It sends what is queued, within `deadline_ms` unless
 * that is 0, and closes without resetting a peer that is still sending. */
void stream_finish(struct stream *stream, int64_t deadline_ms);
