#include "kernel-shim/shim/heartbeat.h"

#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"
#include "protocol/jupyter/port.h"

enum {
    INTERVAL_MS = 3000,
    /* A ping wakes five threads, which adds up over thousands of idle kernels. */
    IDLE_AFTER_PINGS = 10,
    IDLE_INTERVAL_MS = 30000,
    MAX_ECHO_BYTES = 1024
};

struct heartbeat {
    struct port *port;
    struct timer *timer;
    void (*on_change)(bool beating, void *context);
    void *context;
    unsigned unused_pings; /* since the kernel was last in use, up to IDLE_AFTER_PINGS */
    bool awaits_echo;
    bool silent;
};

static void set_silent(struct heartbeat *heartbeat, bool silent)
{
    if (heartbeat->silent != silent)
        heartbeat->on_change(!silent, heartbeat->context);
    heartbeat->silent = silent;
}

static void on_echo(zmsg_t *frames, void *context)
{
    struct heartbeat *heartbeat = context;

    heartbeat->awaits_echo = false;
    set_silent(heartbeat, false);
}

static void on_tick(void *context)
{
    struct heartbeat *heartbeat = context;

    heartbeat->unused_pings += heartbeat->unused_pings < IDLE_AFTER_PINGS;
    timer_start(heartbeat->timer,
                heartbeat->unused_pings < IDLE_AFTER_PINGS ? INTERVAL_MS : IDLE_INTERVAL_MS);
    if (heartbeat->awaits_echo) {
        set_silent(heartbeat, true);
        return;
    }

    /* The empty frame is what a REQ socket would put in front. */
    zmsg_t *ping = zmsg_new();
    zmsg_addstr(ping, "");
    zmsg_addstr(ping, "ping");
    heartbeat->awaits_echo = port_send(heartbeat->port, &ping);
}

struct heartbeat *heartbeat_new(struct event_base *loop, const char *endpoint,
                                void (*on_change)(bool beating, void *context), void *context)
{
    static const struct port_handlers handlers = {.on_frames = on_echo};
    struct heartbeat *heartbeat = alloc_zeroed(sizeof(*heartbeat));

    heartbeat->port = port_new(loop, ZMQ_DEALER, &handlers, heartbeat);
    heartbeat->timer = timer_new(loop, on_tick, heartbeat);
    heartbeat->on_change = on_change;
    heartbeat->context = context;
    zsock_set_maxmsgsize(port_socket(heartbeat->port), MAX_ECHO_BYTES);
    zsock_connect(port_socket(heartbeat->port), "%s", endpoint);
    timer_start(heartbeat->timer, INTERVAL_MS);
    return heartbeat;
}

void heartbeat_note_use(struct heartbeat *heartbeat)
{
    if (heartbeat->unused_pings == IDLE_AFTER_PINGS)
        timer_start(heartbeat->timer, INTERVAL_MS);
    heartbeat->unused_pings = 0;
}

void heartbeat_free(struct heartbeat *heartbeat)
{
    if (!heartbeat)
        return;
    port_free(heartbeat->port);
    timer_free(heartbeat->timer);
    free(heartbeat);
}
