#pragma once

#include <event2/event.h>

#include "protocol/base/clock.h"

/* Starts or restarts `timer`. */
static inline void proxy_timer_set(struct event *timer, int64_t delay_ms)
{
    struct timeval delay = clock_timeval(delay_ms);

    event_add(timer, &delay);
}
