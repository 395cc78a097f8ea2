#include "protocol/base/watch.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"

struct watch {
    struct event *event;
    void (*ready)(void *context);
    void *context;
};

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct watch *watch = context;

    watch->ready(watch->context);
}

static struct watch *watch_new(struct event_base *loop, int source, short what,
                               void (*ready)(void *context), void *context)
{
    struct watch *watch = alloc_zeroed(sizeof(*watch));
    struct event *event = event_new(loop, source, (short)(what | EV_PERSIST), on_event, watch);

    *watch = (struct watch){alloc_check(event), ready, context};
    watch_resume(watch);
    return watch;
}

struct watch *watch_readable(struct event_base *loop, int fd, void (*ready)(void *context),
                             void *context)
{
    return watch_new(loop, fd, EV_READ, ready, context);
}

struct watch *watch_writable(struct event_base *loop, int fd, void (*ready)(void *context),
                             void *context)
{
    return watch_new(loop, fd, EV_WRITE, ready, context);
}

struct watch *watch_signal(struct event_base *loop, int signal, void (*ready)(void *context),
                           void *context)
{
    return watch_new(loop, signal, EV_SIGNAL, ready, context);
}

void watch_free(struct watch *watch)
{
    if (!watch)
        return;
    event_free(watch->event);
    free(watch);
}

void watch_pause(struct watch *watch)
{
    event_del(watch->event);
}

void watch_resume(struct watch *watch)
{
    event_add(watch->event, NULL);
}
