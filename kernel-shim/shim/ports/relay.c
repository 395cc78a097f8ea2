#include "kernel-shim/shim/ports/relay.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "kernel-shim/shim/ports/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"

enum {
    CHECK_MS = 250
};

/* The gateway or the server. One is read only while nothing waits to be written to the other. */
struct side {
    int fd;
    struct watch *readable;
    struct watch *writable;
    struct buffer unsent;
};

struct relay {
    struct event_base *loop;
    size_t *count;
    uint16_t port;
    struct side gateway;
    struct side server;
    int family; /* of the address being tried */
    bool is_connected;
    struct port_response response;
    struct timer *check; /* while the gateway is not being read, for whether it has left */
};

static void side_close(struct side *side)
{
    watch_free(TAKE(side->readable));
    watch_free(TAKE(side->writable));
    fd_close(&side->fd);
}

static void relay_free(struct relay *relay)
{
    --*relay->count;
    side_close(&relay->gateway);
    side_close(&relay->server);
    buffer_clear(&relay->gateway.unsent);
    buffer_clear(&relay->server.unsent);
    port_response_clear(&relay->response);
    timer_free(relay->check);
    free(relay);
}

/* False if the peer takes no more, and then what waited is dropped. */
static bool side_flush(struct side *side)
{
    if (side->unsent.len == 0)
        return true;

    ssize_t len = send(side->fd, side->unsent.data, side->unsent.len, MSG_NOSIGNAL);
    bool has_failed = len < 0 && errno != EAGAIN && errno != EINTR;

    if (has_failed || len == (ssize_t)side->unsent.len)
        buffer_clear(&side->unsent);
    else if (len > 0)
        buffer_drop(&side->unsent, (size_t)len);
    return !has_failed;
}

static void watch_if(struct watch *watch, bool is_wanted)
{
    if (watch && is_wanted)
        watch_resume(watch);
    else if (watch)
        watch_pause(watch);
}

/* Writes what it can, and waits for what comes next. A server that has stopped reading may yet
 * answer, so its failure to take input ends nothing. The relay may be gone afterwards. */
static void advance(void *context)
{
    struct relay *relay = context;
    struct side *gateway = &relay->gateway;
    struct side *server = &relay->server;
    bool is_over = relay->response.phase == RESPONSE_OVER;

    if (!side_flush(gateway) || (is_over && gateway->unsent.len == 0)) {
        relay_free(relay);
        return;
    }
    if (is_over) {
        side_close(server);
        buffer_clear(&server->unsent);
    } else if (relay->is_connected) {
        side_flush(server);
    }
    watch_if(gateway->writable, gateway->unsent.len > 0);
    watch_if(gateway->readable, server->unsent.len == 0);
    watch_if(server->writable, !relay->is_connected || server->unsent.len > 0);
    watch_if(server->readable, relay->is_connected && gateway->unsent.len == 0);
    if (server->unsent.len == 0)
        timer_stop(relay->check);
    else if (!timer_is_running(relay->check))
        timer_start(relay->check, CHECK_MS);
}

static void on_check(void *context)
{
    struct relay *relay = context;
    struct pollfd state = {.fd = relay->gateway.fd};

    if (poll(&state, 1, 0) > 0)
        relay_free(relay);
    else
        timer_start(relay->check, CHECK_MS);
}

static void on_gateway_input(void *context)
{
    struct relay *relay = context;
    char data[PORT_MAX_FRAME_BYTES];
    ssize_t len = recv(relay->gateway.fd, data, sizeof(data), 0);

    if (len > 0) {
        buffer_append(&relay->server.unsent, (struct bytes){data, (size_t)len});
        advance(relay);
    } else if (len == 0 || (errno != EAGAIN && errno != EINTR)) {
        relay_free(relay);
    }
}

static void on_server_input(void *context)
{
    struct relay *relay = context;
    char data[PORT_MAX_FRAME_BYTES];
    ssize_t len = recv(relay->server.fd, data, sizeof(data), 0);

    if (len > 0)
        port_response_feed(&relay->response, (struct bytes){data, (size_t)len},
                           &relay->gateway.unsent);
    else if (len == 0 || (errno != EAGAIN && errno != EINTR))
        port_response_finish(&relay->response, len < 0, &relay->gateway.unsent);
    advance(relay);
}

static void on_server_writable(void *context);

static bool dial(struct relay *relay, int family)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET,
                             .sin_port = htons(relay->port),
                             .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr_in6 v6 = {
        .sin6_family = AF_INET6, .sin6_port = v4.sin_port, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    struct side *server = &relay->server;

    side_close(server);
    relay->family = family;
    server->fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (server->fd < 0)
        return false;
    setsockopt(server->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    int result = family == AF_INET ? connect(server->fd, (struct sockaddr *)&v4, sizeof(v4))
                                   : connect(server->fd, (struct sockaddr *)&v6, sizeof(v6));
    if (result < 0 && errno != EINPROGRESS)
        return false;
    server->readable = watch_readable(relay->loop, server->fd, on_server_input, relay);
    server->writable = watch_writable(relay->loop, server->fd, on_server_writable, relay);
    return true;
}

/* "localhost" means ::1 alone to some servers, such as Node's. */
static void dial_next(struct relay *relay)
{
    if ((relay->family == AF_UNSPEC && dial(relay, AF_INET)) ||
        (relay->family == AF_INET && dial(relay, AF_INET6)))
        return;
    port_frame_write_failure(&relay->gateway.unsent, PORT_NOT_LISTENING, "");
    relay->response.phase = RESPONSE_OVER;
}

static void on_server_writable(void *context)
{
    struct relay *relay = context;
    int errnum = 0;

    if (!relay->is_connected) {
        getsockopt(relay->server.fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){sizeof(errnum)});

        /* A server that has already hung up did listen. */
        relay->is_connected = errnum == 0 || errnum == ECONNRESET || errnum == EPIPE;
        if (!relay->is_connected)
            dial_next(relay);
    }
    advance(relay);
}

void port_relay_start(struct event_base *loop, int gateway, uint16_t port,
                      enum port_request_kind request, size_t *count)
{
    struct relay *relay = alloc_zeroed(sizeof(*relay));

    *relay = (struct relay){
        .loop = loop,
        .count = count,
        .port = port,
        .gateway = {.fd = gateway,
                    .readable = watch_readable(loop, gateway, on_gateway_input, relay),
                    .writable = watch_writable(loop, gateway, advance, relay)},
        .server = {.fd = -1},
        .family = AF_UNSPEC,
        .check = timer_new(loop, on_check, relay),
    };
    ++*count;
    port_response_init(&relay->response, request);
    dial_next(relay);
    advance(relay);
}
