#include "sessions/executions/canceller.h"

#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/timer.h"

enum {
    REPEAT_MS = 1000
};

struct canceller {
    struct kernel *kernel;
    const struct execution *target; /* while the timer runs */
    bool repeats;
    struct timer *timer;
};

static void interrupt(const struct canceller *canceller, const struct execution *execution)
{
    if (execution->state == STATE_RUNNING)
        kernel_interrupt(canceller->kernel);
}

/* A busy machine may have kept the kernel from reaching the code even now. A second interrupt is
 * safe only here, where the cell has had no time for work that it would want to save. */
static void on_timer(void *context)
{
    struct canceller *canceller = context;

    interrupt(canceller, canceller->target);
    if (canceller->repeats)
        timer_start(canceller->timer, REPEAT_MS);
    else
        canceller->target = NULL;
    canceller->repeats = false;
}

void canceller_aim(struct canceller *canceller, const struct execution *execution)
{
    int64_t age_ms = MAX(0, clock_wall_us() - execution->result.started_us) / 1000;

    if (age_ms >= KERNEL_LEAD_IN_MS) {
        canceller_forget(canceller, execution);
        interrupt(canceller, execution);
        return;
    }
    canceller->target = execution;
    canceller->repeats = true;
    timer_start(canceller->timer, KERNEL_LEAD_IN_MS - age_ms);
}

void canceller_forget(struct canceller *canceller, const struct execution *execution)
{
    if (canceller->target != execution)
        return;
    canceller->target = NULL;
    timer_stop(canceller->timer);
}

struct canceller *canceller_new(struct event_base *loop, struct kernel *kernel)
{
    struct canceller *canceller = alloc_zeroed(sizeof(*canceller));

    canceller->kernel = kernel;
    canceller->timer = timer_new(loop, on_timer, canceller);
    return canceller;
}

void canceller_free(struct canceller *canceller)
{
    if (!canceller)
        return;
    timer_free(canceller->timer);
    free(canceller);
}
