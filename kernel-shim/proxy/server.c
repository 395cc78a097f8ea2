#include "kernel-shim/proxy/server.h"

#include <errno.h>
#include <unistd.h>

#include "kernel-shim/proxy/connection.h"
#include "kernel-shim/proxy/timer.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/packet.h"

enum {
    ACCEPT_RETRY_MS = 100
};

struct slot {
    struct server *server;
    struct proxy_connection *connection;
};

struct server {
    struct proxy_context *context;
    struct event *control;
    struct event *listener;
    struct event *accept_retry;
    struct event *idle;
    struct slot slots[EGRESS_MAX_CONNECTIONS];
    size_t count;
    bool orphaned; /* the gateway has gone */
    bool failed;
    struct error *err;
};

/* Brings what is watched into line with the number of connections. */
static void adjust(struct server *server)
{
    if (!server->orphaned && server->count < EGRESS_MAX_CONNECTIONS)
        event_add(server->listener, NULL);
    else
        event_del(server->listener);

    if (server->count > 0)
        event_del(server->idle);
    else
        proxy_timer_set(server->idle, server->orphaned ? 0 : server->context->settings.idle_ms);
}

static void on_closed(void *owner)
{
    struct slot *slot = owner;

    slot->connection = NULL;
    slot->server->count--;
    adjust(slot->server);
}

static void fail(struct server *server)
{
    server->failed = true;
    event_base_loopbreak(server->context->base);
}

static void handle_accept_error(struct server *server)
{
    if (errno == EINVAL || errno == ENOTSOCK || errno == EPERM || errno == ENOSYS) {
        error_errno(server->err, "accept a connection");
        fail(server);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        /* Short of descriptors or memory: the listener stays readable, and the loop would spin. */
        event_del(server->listener);
        proxy_timer_set(server->accept_retry, ACCEPT_RETRY_MS);
    }
}

static void on_listener(evutil_socket_t listener, short what, void *context)
{
    struct server *server = context;
    struct slot *slot = server->slots;
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)what;
    if (fd < 0) {
        handle_accept_error(server);
        return;
    }
    while (slot->connection)
        slot++;
    slot->server = server;
    slot->connection = proxy_connection_new(server->context, fd, on_closed, slot);
    server->count++;
    adjust(server);
}

static void on_accept_retry(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    adjust(context);
}

static void on_idle(evutil_socket_t fd, short what, void *context)
{
    struct server *server = context;

    (void)fd, (void)what;
    if (proxy_reporter_flush(server->context->reporter) || server->orphaned)
        event_base_loopbreak(server->context->base);
    else
        adjust(server);
}

static bool apply_update(struct server *server, const json_t *packet, struct error *err)
{
    struct proxy_context *context = server->context;
    int64_t serial = 0;

    egress_policy_clear(&context->policy);
    if (!egress_update_read(packet, &context->policy, &serial, err))
        return error_wrap(err, "replace the policy");
    for (size_t i = 0; i < ARRAY_LEN(server->slots); i++) {
        if (server->slots[i].connection)
            proxy_connection_review(server->slots[i].connection);
    }
    proxy_reporter_applied(context->reporter, serial);
    return true;
}

static void on_control(evutil_socket_t fd, short what, void *context)
{
    struct server *server = context;
    AUTO_JSON json_t *packet = packet_receive(fd, NULL, server->err);

    (void)what;
    if (packet) {
        /* To carry on would keep in force a policy that the gateway meant to replace. */
        if (!apply_update(server, packet, server->err))
            fail(server);
    } else if (server->err->errnum == EPIPE) {
        server->orphaned = true;
        event_del(server->control);
        adjust(server);
        close(EGRESS_LISTENER_FD);
    } else if (server->err->errnum != EAGAIN) {
        fail(server);
    }
}

static bool serve(struct server *server, int64_t serial, struct error *err)
{
    if (event_add(server->control, NULL) < 0)
        return error_errno(err, "watch the gateway's socket");
    adjust(server);
    proxy_reporter_applied(server->context->reporter, serial);
    if (event_base_dispatch(server->context->base) < 0)
        return error_errno(err, "wait for events");
    return !server->failed;
}

bool proxy_server_run(struct proxy_context *context, int64_t serial, struct error *err)
{
    struct event_base *base = context->base;
    struct server server = {.context = context, .err = err};

    server.control =
        alloc_check(event_new(base, EGRESS_CONTROL_FD, EV_READ | EV_PERSIST, on_control, &server));
    server.listener = alloc_check(
        event_new(base, EGRESS_LISTENER_FD, EV_READ | EV_PERSIST, on_listener, &server));
    server.accept_retry = alloc_check(evtimer_new(base, on_accept_retry, &server));
    server.idle = alloc_check(evtimer_new(base, on_idle, &server));

    bool served = serve(&server, serial, err);

    event_free(server.control);
    event_free(server.listener);
    event_free(server.accept_retry);
    event_free(server.idle);
    return served;
}
