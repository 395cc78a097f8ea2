#include "kernel-shim/shim/deadline.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/timer.h"

struct deadline {
    LIST_ENTRY(deadline) entry;
    struct deadlines *clock;
    struct timer *timer;
    int64_t due_ms;
    bool is_held; /* its timer is to start when the pause ends */
};

struct deadlines {
    struct event_base *loop;
    LIST_HEAD(, deadline) all;
    bool paused;
    int64_t paused_at_ms;
};

struct deadlines *deadlines_new(struct event_base *loop)
{
    struct deadlines *deadlines = alloc_zeroed(sizeof(*deadlines));

    deadlines->loop = loop;
    return deadlines;
}

void deadlines_set_paused(struct deadlines *deadlines, bool paused)
{
    struct deadline *each;

    if (paused == deadlines->paused)
        return;
    deadlines->paused = paused;
    LIST_FOREACH (each, &deadlines->all, entry) {
        if (paused) {
            each->is_held = timer_is_running(each->timer);
            timer_stop(each->timer);
        } else if (each->is_held) {
            deadline_start(each, MAX(each->due_ms - deadlines->paused_at_ms, 0));
        }
    }
    deadlines->paused_at_ms = clock_now_ms();
}

struct deadline *deadline_new(struct deadlines *deadlines, void (*expired)(void *context),
                              void *context)
{
    struct deadline *deadline = alloc_zeroed(sizeof(*deadline));

    deadline->clock = deadlines;
    deadline->timer = timer_new(deadlines->loop, expired, context);
    LIST_INSERT_HEAD(&deadlines->all, deadline, entry);
    return deadline;
}

void deadline_free(struct deadline *deadline)
{
    if (!deadline)
        return;
    LIST_REMOVE(deadline, entry);
    timer_free(deadline->timer);
    free(deadline);
}

void deadline_start(struct deadline *deadline, int64_t delay_ms)
{
    const struct deadlines *clock = deadline->clock;

    deadline->is_held = clock->paused;
    deadline->due_ms = (clock->paused ? clock->paused_at_ms : clock_now_ms()) + delay_ms;
    if (!clock->paused)
        timer_start(deadline->timer, delay_ms);
}

void deadline_stop(struct deadline *deadline)
{
    deadline->is_held = false;
    timer_stop(deadline->timer);
}
