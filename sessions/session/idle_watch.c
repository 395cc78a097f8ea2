#include "sessions/session/idle_watch.h"

#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/timer.h"
#include "sessions/sandbox/public.h"

enum {
    FEWEST_PROBES = 4, /* in one stretch of idleness */
    LONGEST_PERIOD_MS = 60 * 1000,
    SHORTENING = 60,

    /* An idle kernel's timers, and a server that only waits, stay below this rate. */
    IDLE_CPU_US_PER_MS = 10,
    NOTICEABLE_CPU_US = 30000,
};

struct idle_watch {
    struct limiter *limiter;
    const struct idle_handlers *handlers;
    void *context;
    int64_t idle_ms;
    bool is_shortened;
    int64_t active_at_ms;
    struct timer *timer;
    struct work_probe *probe;
    bool is_last_probe;

    struct work_signs signs; /* of the latest probe */
    int64_t probed_at_ms;
    bool was_used; /* since then, which explains any change in the signs */
    int64_t excess_cpu_us;
};

static int64_t limit_ms(const struct idle_watch *watch)
{
    return watch->is_shortened ? watch->idle_ms / SHORTENING : watch->idle_ms;
}

static int64_t left_ms(const struct idle_watch *watch)
{
    return MAX(watch->active_at_ms + limit_ms(watch) - clock_now_ms(), 0);
}

static void schedule(struct idle_watch *watch)
{
    int64_t period_ms = MIN(limit_ms(watch) / FEWEST_PROBES + 1, LONGEST_PERIOD_MS);

    timer_start(watch->timer, MIN(period_ms, left_ms(watch)));
}

static bool shows_work(struct idle_watch *watch, const struct work_signs *signs, int64_t now_ms)
{
    int64_t used_us = signs->cpu_us - watch->signs.cpu_us;
    int64_t allowed_us =
        (now_ms - watch->probed_at_ms) * (IDLE_CPU_US_PER_MS + signs->resting_us_per_ms);

    watch->excess_cpu_us = MAX(watch->excess_cpu_us + used_us - allowed_us, 0);
    return watch->excess_cpu_us >= NOTICEABLE_CPU_US || signs->last_pid != watch->signs.last_pid ||
           signs->written_bytes != watch->signs.written_bytes;
}

static void on_signs(const struct work_signs *signs, void *context)
{
    struct idle_watch *watch = context;
    int64_t now_ms = clock_now_ms();
    int64_t file_age_ms = MAX(clock_wall_us() - signs->file_changed_us, 0) / 1000;

    watch->probe = NULL;
    if (!watch->was_used && shows_work(watch, signs, now_ms)) {
        idle_watch_touch(watch);
        watch->handlers->on_work(watch->context);
    }
    watch->active_at_ms = MAX(watch->active_at_ms, now_ms - file_age_ms);
    watch->signs = *signs;
    watch->probed_at_ms = now_ms;
    watch->was_used = false;
    if (watch->is_last_probe && left_ms(watch) == 0 && !watch->handlers->is_in_use(watch->context))
        watch->handlers->on_idle(watch->context);
    else
        schedule(watch);
}

static void on_timer(void *context)
{
    struct idle_watch *watch = context;

    if (watch->handlers->is_in_use(watch->context)) {
        idle_watch_touch(watch);
        schedule(watch);
        return;
    }
    watch->is_last_probe = left_ms(watch) == 0;
    watch->probe = work_probe_start(watch->limiter, watch->is_last_probe, on_signs, watch);
}

void idle_watch_touch(struct idle_watch *watch)
{
    if (!watch)
        return;
    watch->active_at_ms = clock_now_ms();
    watch->is_shortened = false;
    watch->was_used = true;
    watch->excess_cpu_us = 0;
}

void idle_watch_shorten(struct idle_watch *watch)
{
    if (!watch)
        return;
    idle_watch_touch(watch);
    watch->is_shortened = true;
    if (!watch->probe)
        schedule(watch);
}

struct idle_watch *idle_watch_new(struct event_base *loop, struct limiter *limiter, double idle_s,
                                  const struct idle_handlers *handlers, void *context)
{
    struct idle_watch *watch = alloc_zeroed(sizeof(*watch));

    watch->limiter = limiter;
    watch->handlers = handlers;
    watch->context = context;
    watch->idle_ms = (int64_t)(idle_s * 1000);
    watch->timer = timer_new(loop, on_timer, watch);
    idle_watch_touch(watch);
    schedule(watch);
    return watch;
}

void idle_watch_free(struct idle_watch *watch)
{
    if (!watch)
        return;
    work_probe_cancel(watch->probe);
    timer_free(watch->timer);
    free(watch);
}
