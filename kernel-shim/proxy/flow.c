#include "kernel-shim/proxy/flow.h"

#include <errno.h>
#include <sys/socket.h>

#include "protocol/base/alloc.h"

enum {
    READ_BYTES = 60 * 1024
};

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct proxy_flow *flow = context;
    char data[READ_BYTES];
    ssize_t len = recv(fd, data, sizeof(data), 0);

    (void)what;
    if (len < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (len <= 0) {
        flow->source_errnum = len < 0 ? errno : 0;
        flow->source_ended = true;
    } else if (!flow->discarding) {
        flow->handlers->received(flow->owner, (struct bytes){data, (size_t)len});
    }
    flow->handlers->moved(flow->owner);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct proxy_flow *flow = context;

    (void)fd, (void)what;
    flow->handlers->moved(flow->owner);
}

void proxy_flow_init(struct proxy_flow *flow, const struct proxy_flow_handlers *handlers,
                     void *owner)
{
    *flow = (struct proxy_flow){.handlers = handlers, .owner = owner};
}

void proxy_flow_set_source(struct proxy_flow *flow, struct event_base *base, int fd)
{
    flow->readable = alloc_check(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, flow));
}

void proxy_flow_set_sink(struct proxy_flow *flow, struct event_base *base, int fd)
{
    flow->writable = alloc_check(event_new(base, fd, EV_WRITE | EV_PERSIST, on_writable, flow));
}

void proxy_flow_drop_source(struct proxy_flow *flow)
{
    if (flow->readable)
        event_free(TAKE(flow->readable));
    flow->source_ended = true;
    flow->source_errnum = 0;
}

void proxy_flow_drop_sink(struct proxy_flow *flow)
{
    if (flow->writable)
        event_free(TAKE(flow->writable));
    flow->discarding = true;
    buffer_clear(&flow->pending);
}

static void write_pending(struct proxy_flow *flow)
{
    ssize_t len =
        send(event_get_fd(flow->writable), flow->pending.data, flow->pending.len, MSG_NOSIGNAL);

    if (len >= 0)
        buffer_drop(&flow->pending, (size_t)len);
    else if (errno != EAGAIN && errno != EINTR)
        proxy_flow_drop_sink(flow);
}

static void watch(struct event *event, bool wanted)
{
    if (event && wanted)
        event_add(event, NULL);
    else if (event)
        event_del(event);
}

void proxy_flow_advance(struct proxy_flow *flow, bool may_read)
{
    if (flow->writable && flow->pending.len > 0)
        write_pending(flow);

    bool drained = flow->pending.len == 0;

    if (drained && flow->source_ended && !flow->finished && (flow->writable || flow->discarding)) {
        /* A half-close would make a stream that was cut look complete. */
        if (flow->writable && flow->source_errnum == 0)
            shutdown(event_get_fd(flow->writable), SHUT_WR);
        flow->finished = true;
    }
    watch(flow->writable, !drained);
    watch(flow->readable, drained && may_read && !flow->source_ended);
}

void proxy_flow_clear(struct proxy_flow *flow)
{
    proxy_flow_drop_source(flow);
    proxy_flow_drop_sink(flow);
}
