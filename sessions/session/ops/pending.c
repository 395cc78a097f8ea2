#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"
#include "sessions/session/ops/internal.h"
#include "sessions/session/private.h"

void *pending_new(size_t size, void (*cancel)(struct pending *pending))
{
    struct pending *pending = alloc_zeroed(size);

    pending->cancel = cancel;
    return pending;
}

static void pending_free(struct pending *pending)
{
    timer_free(pending->timer);
    free(pending);
}

void pending_set_timer(struct pending *pending, struct manager *manager,
                       void (*expired)(void *pending), int64_t delay_ms)
{
    pending->timer = timer_new(manager->loop, expired, pending);
    timer_start(pending->timer, delay_ms);
}

void pending_then(struct pending *pending,
                  void (*done)(const struct outcome *outcome, void *context), void *context)
{
    pending->done = done;
    pending->context = context;
}

void pending_finish(struct pending *pending, const struct outcome *outcome)
{
    struct pending finished = *pending;

    pending_free(pending);
    finished.done(outcome, finished.context);
}

void pending_cancel(struct pending *pending)
{
    if (!pending)
        return;
    if (pending->cancel)
        pending->cancel(pending);
    pending_free(pending);
}
