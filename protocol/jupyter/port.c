#include "protocol/jupyter/port.h"

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"

/* Messages handled before the loop's other work gets a turn. */
enum {
    BATCH = 64
};

/* A stream of small messages costs a wake-up in three threads for each. So once that many have come
 * singly and close together, which shows that nothing is backing up, the port lets some gather. */
enum {
    STREAK = 12,
    STREAK_MESSAGE_BYTES = 2048,
    NAP_MS = 16,
};

struct port {
    zsock_t *socket;
    struct watch *watch;
    struct timer *recheck;
    const struct port_handlers *handlers;
    void *context;
    bool paused;
    bool awaits_writable;

    bool may_nap;
    unsigned streak;
    int64_t last_at_ms;
};

void port_init_library(void)
{
    zsys_handler_set(NULL);
}

/* ZMQ_FD signals only that the socket's state may have changed, and any call on the socket can
 * swallow that signal. So every use ends by asking for the state, and acting on it later. */
static int poll_state(struct port *port)
{
    int state = zsock_events(port->socket);

    if (((state & ZMQ_POLLIN) && !port->paused) || ((state & ZMQ_POLLOUT) && port->awaits_writable))
        timer_start(port->recheck, 0);
    return state;
}

/* Returns the size of the one message that it handled, or 0 if it was not exactly one. */
static size_t drain(struct port *port)
{
    size_t only_bytes = 0;

    for (int i = 0; i < BATCH; i++) {
        int state = zsock_events(port->socket);

        if ((state & ZMQ_POLLOUT) && port->awaits_writable) {
            port->awaits_writable = false;
            if (port->handlers->on_writable)
                port->handlers->on_writable(port->context);
        } else if ((state & ZMQ_POLLIN) && !port->paused) {
            zmsg_t *frames = zmsg_recv(port->socket);

            only_bytes = frames && i == 0 ? zmsg_content_size(frames) : 0;
            if (frames)
                port->handlers->on_frames(frames, port->context);
            zmsg_destroy(&frames);
        } else {
            return only_bytes;
        }
    }
    timer_start(port->recheck, 0);
    return 0;
}

void port_drain(struct port *port)
{
    drain(port);
}

static void on_change(void *context)
{
    struct port *port = context;
    size_t only_bytes = drain(port);

    if (!port->may_nap || only_bytes == 0 || only_bytes > STREAK_MESSAGE_BYTES)
        return;

    int64_t now_ms = clock_now_ms();
    if (now_ms - port->last_at_ms > 2 * NAP_MS)
        port->streak = 0;
    port->last_at_ms = now_ms;
    if (++port->streak >= STREAK) {
        watch_pause(port->watch);
        timer_start(port->recheck, NAP_MS);
    }
}

static void on_recheck(void *context)
{
    struct port *port = context;

    watch_resume(port->watch);
    on_change(port);
}

bool port_is_napping(const struct port *port)
{
    return port->streak >= STREAK;
}

void port_allow_naps(struct port *port, bool allowed)
{
    port->may_nap = allowed;
    if (allowed)
        return;
    if (port_is_napping(port))
        timer_start(port->recheck, 0);
    port->streak = 0;
}

struct port *port_new(struct event_base *loop, int type, const struct port_handlers *handlers,
                      void *context)
{
    struct port *port = alloc_zeroed(sizeof(*port));

    port->socket = alloc_check(zsock_new(type));
    zsock_set_linger(port->socket, 0);
    zsock_set_rcvtimeo(port->socket, 0);
    zsock_set_sndtimeo(port->socket, 0);
    port->watch = watch_readable(loop, zsock_fd(port->socket), on_change, port);
    port->recheck = timer_new(loop, on_recheck, port);
    port->handlers = handlers;
    port->context = context;
    timer_start(port->recheck, 0);
    return port;
}

void port_free(struct port *port)
{
    if (!port)
        return;
    watch_free(port->watch);
    timer_free(port->recheck);
    zsock_destroy(&port->socket);
    free(port);
}

zsock_t *port_socket(struct port *port)
{
    return port->socket;
}

void port_review(struct port *port)
{
    poll_state(port);
}

bool port_is_writable(struct port *port)
{
    bool writable = poll_state(port) & ZMQ_POLLOUT;

    port->awaits_writable |= !writable;
    return writable;
}

bool port_send(struct port *port, zmsg_t **frames)
{
    bool sent = zmsg_send(frames, port->socket) == 0;

    zmsg_destroy(frames);
    poll_state(port);
    return sent;
}

void port_set_paused(struct port *port, bool paused)
{
    bool resumed = port->paused && !paused;

    port->paused = paused;
    if (resumed)
        timer_start(port->recheck, 0);
}
