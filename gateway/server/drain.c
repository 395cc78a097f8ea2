#include "gateway/server/drain.h"

#include <signal.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"

enum {
    LOOK_EVERY_MS = 250
};

struct drain {
    struct runtime *runtime;
    struct watch *begin_signal;
    struct watch *end_signal;
    struct timer *exit_timer; /* runs for as long as the gateway means to exit */
};

static void exit_if_empty(void *context)
{
    struct drain *drain = context;

    if (manager_session_count(drain->runtime->manager) > 0) {
        timer_start(drain->exit_timer, LOOK_EVERY_MS);
        return;
    }
    log_info(NULL, "drained: exiting");
    runtime_stop(drain->runtime);
}

void drain_begin(struct drain *drain, bool then_exit, const char *actor)
{
    struct manager *manager = drain->runtime->manager;

    log_info(NULL, "draining for %s, with %zu sessions left", actor,
             manager_session_count(manager));
    manager_set_draining(manager, true);
    if (then_exit)
        timer_start(drain->exit_timer, LOOK_EVERY_MS);
    else
        timer_stop(drain->exit_timer);
}

void drain_end(struct drain *drain, const char *actor)
{
    if (manager_is_draining(drain->runtime->manager))
        log_info(NULL, "taking sessions again for %s", actor);
    manager_set_draining(drain->runtime->manager, false);
    timer_stop(drain->exit_timer);
}

json_t *drain_model(const struct drain *drain)
{
    const struct manager *manager = drain->runtime->manager;

    return json_pack("{sb sb sI}", "draining", manager_is_draining(manager), "exit",
                     timer_is_running(drain->exit_timer), "sessions",
                     (json_int_t)manager_session_count(manager));
}

static void on_begin_signal(void *context)
{
    struct drain *drain = context;

    drain_begin(drain, timer_is_running(drain->exit_timer), "SIGUSR1");
}

static void on_end_signal(void *context)
{
    drain_end(context, "SIGUSR2");
}

struct drain *drain_new(struct runtime *runtime)
{
    struct drain *drain = alloc_zeroed(sizeof(*drain));

    drain->runtime = runtime;
    drain->begin_signal = watch_signal(runtime->loop, SIGUSR1, on_begin_signal, drain);
    drain->end_signal = watch_signal(runtime->loop, SIGUSR2, on_end_signal, drain);
    drain->exit_timer = timer_new(runtime->loop, exit_if_empty, drain);
    return drain;
}

void drain_free(struct drain *drain)
{
    if (!drain)
        return;
    watch_free(drain->begin_signal);
    watch_free(drain->end_signal);
    timer_free(drain->exit_timer);
    free(drain);
}
