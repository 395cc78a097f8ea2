#pragma once

#include <event2/event.h>
#include <openssl/types.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "gateway/http/overflow.h"
#include "gateway/http/shares.h"
#include "protocol/base/bytes.h"

/* One accepted connection, plain or TLS, with back-pressure in both directions. Handlers run only
 * from the loop and from socket_group_close, and may finish the socket. */
struct socket;

/* Every socket belongs to a group until it is closed, even after socket_finish. */
struct socket_group {
    TAILQ_HEAD(, socket) sockets;
    size_t count;
    struct shares shares;
    struct overflow_place overflow; /* none at first */
};

struct socket_handlers {
    /* Input arrived or ended, the socket became writable, or socket_wake was called. */
    void (*on_change)(void *context);

    /* The socket failed, or its group was closed. The socket has already been freed. */
    void (*on_gone)(void *context);
};

void socket_group_init(struct socket_group *group);
void socket_group_close_oldest(struct socket_group *group);
void socket_group_close(struct socket_group *group);

/* Each closes those whose latest tag is `tag`, dropping what they have yet to send. */
void socket_group_close_tagged(struct socket_group *group, const void *tag);
void socket_group_close_oldest_tagged(struct socket_group *group, const void *tag);

/* At most `max_tagged` sockets of a group bear tags other than NULL. Past that, the tag that has
 * the most loses one in the loop's next turn; if that would be no fairer, this fails. */
bool socket_set_tag(struct socket *socket, const void *tag, size_t max_tagged);

/* An idle socket is the first that its tag loses. */
void socket_set_idle(struct socket *socket, bool is_idle);

/* Takes over `fd`, which must not block. `tls` is NULL for a plain socket. The caller must set
 * handlers or finish the socket before it returns to the loop. */
struct socket *socket_new(struct event_base *loop, struct socket_group *group, int fd,
                          SSL_CTX *tls);
void socket_set_handlers(struct socket *socket, const struct socket_handlers *handlers,
                         void *context);
struct event_base *socket_loop(const struct socket *socket);

/* The socket fails once the peer has taken no output for this long. 0 waits for ever. */
void socket_set_stall_timeout(struct socket *socket, int64_t timeout_ms);

/* Runs on_change in the loop's next turn. */
void socket_wake(struct socket *socket);

/* The start of the unread input, valid until it is consumed or the handler returns. The socket is
 * read only while little is unread, so to stop consuming is to slow the peer down. */
struct bytes socket_peek(const struct socket *socket);
void socket_consume(struct socket *socket, size_t len);

/* The peer will send no more, though some of its input may be unread. It may still be reading. */
bool socket_has_hung_up(const struct socket *socket);

/* The peer has hung up, and all of its input is consumed. */
bool socket_is_exhausted(const struct socket *socket);

/* The peer answered a TLS socket with something else. The socket is now plain, so that it can be
 * told why; its input is incomplete. */
bool socket_lacks_tls(const struct socket *socket);

/* Queues a copy. Nothing leaves before socket_flush. */
void socket_write(struct socket *socket, struct bytes bytes);

/* Queues `parts`, copying only the short ones, and calls `release(owner)` once it is done with
 * them all. `release` may be NULL, and must not use the socket. */
void socket_lend(struct socket *socket, const struct bytes *parts, size_t part_count,
                 void (*release)(void *owner), void *owner);

/* Sends what the socket takes at once, and the rest from the loop. */
void socket_flush(struct socket *socket);

/* False from when much output is waiting until nearly all of it has left. */
bool socket_is_writable(const struct socket *socket);

/* Gives the socket up: no handler runs again. It sends what is queued, within `deadline_ms` unless
 * that is 0, and closes without resetting a peer that is still sending. */
void socket_finish(struct socket *socket, int64_t deadline_ms);

/* Closes it at once, dropping what is queued. No handler runs again. */
void socket_abort(struct socket *socket);

/* For asking about the socket, never for reading or writing. */
int socket_fd(const struct socket *socket);
