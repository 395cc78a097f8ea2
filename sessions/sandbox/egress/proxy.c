#include "sessions/sandbox/egress/proxy.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "host/child.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/packet.h"
#include "protocol/base/watch.h"

struct proxy {
    const struct proxy_handlers *handlers;
    void *context;
    int pidfd;
    int socket;
    struct watch *events;
};

/* One packet per turn of the loop, so that a flood of them delays nobody else. */
static void read_event(void *context)
{
    struct proxy *proxy = context;
    struct egress_event event;
    struct error err;
    AUTO_JSON json_t *packet = packet_receive(proxy->socket, NULL, &err);

    if (packet && egress_event_read(packet, &event, &err))
        proxy->handlers->on_event(&event, proxy->context);
    else if (err.errnum != EAGAIN)
        proxy->handlers->on_end(proxy->context);
}

struct proxy *proxy_start(struct event_base *loop, int listener, const json_t *start,
                          const struct proxy_handlers *handlers, void *context, struct error *err)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0) {
        error_errno(err, "make a socket pair");
        return NULL;
    }

    AUTO_CLOSE int ours = pair[0];
    AUTO_CLOSE int theirs = pair[1];
    struct child_plan plan = {
        .helper = "cellblock-proxy", .error_fd = -1, .fds = {theirs, listener}, .fd_count = 2};
    int pidfd = packet_send(ours, start, NULL, err) ? child_spawn(&plan, err) : -1;

    if (pidfd < 0)
        return NULL;

    struct proxy *proxy = alloc_zeroed(sizeof(*proxy));
    *proxy = (struct proxy){handlers, context, pidfd, fd_take(&ours), NULL};
    proxy->events = watch_readable(loop, proxy->socket, read_event, proxy);
    return proxy;
}

void proxy_free(struct proxy *proxy)
{
    if (!proxy)
        return;
    child_kill(proxy->pidfd);
    fd_close(&proxy->pidfd);
    watch_free(proxy->events);
    fd_close(&proxy->socket);
    free(proxy);
}

int proxy_pidfd(const struct proxy *proxy)
{
    return proxy->pidfd;
}

void proxy_update(struct proxy *proxy, json_t *update)
{
    struct error ignored;

    packet_send(proxy->socket, update, NULL, &ignored);
    json_decref(update);
}
