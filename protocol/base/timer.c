#include "protocol/base/timer.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"

struct timer {
    struct event *event;
    void (*expired)(void *context);
    void *context;
};

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct timer *timer = context;

    timer->expired(timer->context);
}

struct timer *timer_new(struct event_base *loop, void (*expired)(void *context), void *context)
{
    struct timer *timer = alloc_zeroed(sizeof(*timer));

    *timer = (struct timer){alloc_check(evtimer_new(loop, on_event, timer)), expired, context};
    return timer;
}

void timer_free(struct timer *timer)
{
    if (!timer)
        return;
    event_free(timer->event);
    free(timer);
}

void timer_start(struct timer *timer, int64_t delay_ms)
{
    struct timeval delay = clock_timeval(delay_ms);

    evtimer_add(timer->event, &delay);
}

void timer_stop(struct timer *timer)
{
    evtimer_del(timer->event);
}

bool timer_is_running(const struct timer *timer)
{
    return evtimer_pending(timer->event, NULL) != 0;
}
