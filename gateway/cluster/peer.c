#include "gateway/cluster/peer.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"

enum {
    MAX_SPARES = 16,
    SPARE_FOR_MS = 30000, /* well within the 75 s that a server keeps an idle connection */
    LAST_WORDS_MS = 30000,
};

struct spare {
    LIST_ENTRY(spare) entry;
    struct peer *peer;
    struct socket *socket;
    int64_t since_ms;
};

struct peer {
    struct peering *peering;
    union egress_sockaddr address;
    socklen_t address_len;     /* 0 for this node */
    LIST_HEAD(, spare) spares; /* newest first */
    size_t spare_count;
    LIST_HEAD(, hop) hops;
};

struct hop {
    LIST_ENTRY(hop) entry;
    struct peer *peer; /* NULL once it has failed */
    char *failure;
    struct timer *timer; /* ends the wait for a connection, or reports a failure */
    struct socket *socket;
    struct reply reply;
    bool was_sent;
    bool is_written;

    /* Until it is connected. */
    int fd;
    struct watch *connecting;
    struct buffer unsent;

    void (*on_change)(void *context);
    void *context;
};

static void spare_forget(void *context)
{
    struct spare *spare = context;

    LIST_REMOVE(spare, entry);
    spare->peer->spare_count--;
    free(spare);
}

static void spare_close(struct spare *spare)
{
    socket_abort(spare->socket);
    spare_forget(spare);
}

static bool is_quiet(const struct socket *socket)
{
    return !socket_has_hung_up(socket) && socket_peek(socket).len == 0;
}

static void on_spare_change(void *context)
{
    struct spare *spare = context;

    if (!is_quiet(spare->socket))
        spare_close(spare);
}

static void keep_spare(struct peer *peer, struct socket *socket)
{
    static const struct socket_handlers handlers = {on_spare_change, spare_forget};
    struct spare *spare = alloc_zeroed(sizeof(*spare));

    *spare = (struct spare){.peer = peer, .socket = socket, .since_ms = clock_now_ms()};
    LIST_INSERT_HEAD(&peer->spares, spare, entry);
    peer->spare_count++;
    socket_set_handlers(socket, &handlers, spare);
}

static void close_spares(struct peer *peer, int64_t before_ms)
{
    for (struct spare *spare = LIST_FIRST(&peer->spares), *next; spare; spare = next) {
        next = LIST_NEXT(spare, entry);
        if (spare->since_ms < before_ms)
            spare_close(spare);
    }
}

static void stop_connecting(struct hop *hop)
{
    watch_free(TAKE(hop->connecting));
    timer_stop(hop->timer);
    fd_close(&hop->fd);
    buffer_clear(&hop->unsent);
}

static void detach(struct hop *hop)
{
    if (TAKE(hop->peer))
        LIST_REMOVE(hop, entry);
    if (hop->socket)
        socket_abort(TAKE(hop->socket));
    stop_connecting(hop);
}

static void fail(struct hop *hop, const char *why)
{
    detach(hop);
    hop->failure = alloc_string(why);
    timer_start(hop->timer, 0);
}

static void on_timer(void *context)
{
    struct hop *hop = context;

    if (hop->failure)
        hop->on_change(hop->context);
    else
        fail(hop, strerror(ETIMEDOUT));
}

static void on_socket_change(void *context)
{
    struct hop *hop = context;

    hop->on_change(hop->context);
}

static void on_socket_gone(void *context)
{
    struct hop *hop = context;

    hop->socket = NULL;
    fail(hop, "the connection broke");
}

static void attach(struct hop *hop, struct socket *socket)
{
    static const struct socket_handlers handlers = {on_socket_change, on_socket_gone};

    hop->socket = socket;
    hop->was_sent = true;
    socket_set_handlers(socket, &handlers, hop);
}

static void attach_descriptor(struct hop *hop, int fd)
{
    struct peering *peering = hop->peer->peering;

    attach(hop, socket_new(peering->loop, &peering->sockets, fd, NULL));
}

static void on_connected(void *context)
{
    struct hop *hop = context;
    int errnum = 0;

    if (getsockopt(hop->fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){sizeof(errnum)}) < 0)
        errnum = errno;
    if (errnum != 0) {
        fail(hop, strerror(errnum));
        return;
    }
    attach_descriptor(hop, fd_take(&hop->fd));
    socket_write(hop->socket, buffer_bytes(&hop->unsent));
    socket_flush(hop->socket);
    stop_connecting(hop);
    hop->on_change(hop->context);
}

static bool dial(struct hop *hop)
{
    const struct peer *peer = hop->peer;

    hop->fd = socket(peer->address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (hop->fd < 0 || setsockopt(hop->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        (connect(hop->fd, &peer->address.any, peer->address_len) < 0 && errno != EINPROGRESS))
        return false;
    hop->connecting = watch_writable(peer->peering->loop, hop->fd, on_connected, hop);
    timer_start(hop->timer, peer->peering->timeout_ms);
    return true;
}

static bool dial_self(struct hop *hop)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    http_server_accept(hop->peer->peering->own_server, ends[0]);
    attach_descriptor(hop, ends[1]);
    return true;
}

struct peer *peer_new(struct peering *peering, const struct egress_target *address)
{
    struct peer *peer = alloc_zeroed(sizeof(*peer));

    peer->peering = peering;
    if (address)
        peer->address_len =
            egress_address_to_sockaddr(&address->host.address, address->port, &peer->address);
    return peer;
}

void peer_cut(struct peer *peer, const char *why)
{
    close_spares(peer, INT64_MAX);
    for (struct hop *hop = LIST_FIRST(&peer->hops), *next; hop; hop = next) {
        next = LIST_NEXT(hop, entry);
        fail(hop, why);
    }
}

void peer_free(struct peer *peer)
{
    if (!peer)
        return;
    peer_cut(peer, "it has left the cluster");
    free(peer);
}

void peer_sweep(struct peer *peer)
{
    close_spares(peer, clock_now_ms() - SPARE_FOR_MS);
}

struct hop *hop_new(struct peer *peer, const char *method, void (*on_change)(void *context),
                    void *context)
{
    struct hop *hop = alloc_zeroed(sizeof(*hop));
    struct spare *spare = LIST_FIRST(&peer->spares);

    *hop = (struct hop){.peer = peer, .fd = -1, .on_change = on_change, .context = context};
    hop->timer = timer_new(peer->peering->loop, on_timer, hop);
    reply_init(&hop->reply, strcmp(method, "HEAD") == 0);
    LIST_INSERT_HEAD(&peer->hops, hop, entry);
    if (spare) {
        attach(hop, spare->socket);
        spare_forget(spare);
    } else if (!(peer->address_len > 0 ? dial(hop) : dial_self(hop))) {
        fail(hop, strerror(errno));
    }
    return hop;
}

void hop_free(struct hop *hop)
{
    if (!hop)
        return;
    if (hop->socket && hop->reply.status == 101)
        socket_finish(TAKE(hop->socket), LAST_WORDS_MS);
    if (hop->socket && hop->is_written && hop->reply.step == HTTP_PARSE_END &&
        hop->reply.head.keeps_alive && is_quiet(hop->socket) && hop->peer->spare_count < MAX_SPARES)
        keep_spare(hop->peer, TAKE(hop->socket));
    detach(hop);
    timer_free(hop->timer);
    reply_clear(&hop->reply);
    free(hop->failure);
    free(hop);
}

void hop_write(struct hop *hop, struct bytes bytes)
{
    if (hop->socket)
        socket_write(hop->socket, bytes);
    else if (!hop->failure)
        buffer_append(&hop->unsent, bytes);
}

void hop_flush(struct hop *hop, bool is_all)
{
    hop->is_written = is_all;
    if (hop->socket)
        socket_flush(hop->socket);
}

bool hop_is_writable(const struct hop *hop)
{
    return hop->socket && socket_is_writable(hop->socket);
}

enum http_parse_step hop_read(struct hop *hop, struct buffer *body)
{
    enum http_parse_step step;

    if (!hop->socket)
        return hop->failure ? HTTP_PARSE_FAILED : HTTP_PARSE_MORE;
    do {
        size_t used = 0;

        step = reply_feed(&hop->reply, socket_peek(hop->socket), &used, body);
        socket_consume(hop->socket, used);
    } while (step == HTTP_PARSE_MORE && socket_peek(hop->socket).len > 0);

    if (step == HTTP_PARSE_FAILED)
        fail(hop, "its answer is not a gateway's HTTP");
    else if (step == HTTP_PARSE_MORE && socket_is_exhausted(hop->socket))
        fail(hop, "it closed the connection");
    return hop->failure ? HTTP_PARSE_FAILED : step;
}

const struct reply *hop_reply(const struct hop *hop)
{
    return &hop->reply;
}

const char *hop_failure(const struct hop *hop)
{
    return hop->failure;
}

bool hop_was_sent(const struct hop *hop)
{
    return hop->was_sent;
}

struct socket *hop_socket(const struct hop *hop)
{
    return hop->socket;
}

void hop_redirect(struct hop *hop, void (*on_change)(void *context), void *context)
{
    hop->on_change = on_change;
    hop->context = context;
}
