#include "gateway/server/drain.h"

#include <signal.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"

enum {
    LOOK_EVERY_MS = 250,
    QUIT_WAIT_DIVISOR = 5, /* running work gets this part of a quit's time */
};

struct drain {
    struct runtime *runtime;
    struct watch *begin_signal;
    struct watch *end_signal;
    struct timer *exit_timer; /* runs for as long as the gateway means to exit */
    struct drain_mover mover;
    int64_t quit_at_ms; /* while the runtime's stop is planned */
};

static json_t *describe_move(const struct drain *drain)
{
    return drain->mover.describe ? drain->mover.describe(drain->mover.context) : NULL;
}

static bool must_stay(const struct drain *drain)
{
    AUTO_JSON json_t *move = describe_move(drain);
    bool is_moving = move && !json_is_true(json_object_get(move, "finished"));

    if (drain->runtime->is_stop_planned)
        return is_moving && clock_now_ms() < drain->quit_at_ms;
    return is_moving || manager_session_count(drain->runtime->manager) > 0;
}

static void exit_if_empty(void *context)
{
    struct drain *drain = context;

    if (must_stay(drain)) {
        timer_start(drain->exit_timer, LOOK_EVERY_MS);
        return;
    }
    log_info(NULL, "drained: exiting");
    drain->runtime->is_stop_planned = false;
    runtime_stop(drain->runtime);
}

void drain_begin(struct drain *drain, bool then_exit, const char *actor)
{
    struct manager *manager = drain->runtime->manager;

    log_info(NULL, "draining for %s, with %zu sessions left", actor,
             manager_session_count(manager));
    manager_set_draining(manager, true);
    if (then_exit || drain->runtime->is_stop_planned)
        timer_start(drain->exit_timer, LOOK_EVERY_MS);
    else
        timer_stop(drain->exit_timer);
}

void drain_set_mover(struct drain *drain, struct drain_mover mover)
{
    drain->mover = mover;
}

bool drain_can_move(const struct drain *drain, struct error *err)
{
    return drain->mover.begin ||
           error_set(err, ERROR_CONFLICT, "only a node of a cluster can move its sessions (peers)");
}

void drain_move(struct drain *drain, double wait_s)
{
    drain->mover.begin(drain->mover.context, wait_s);
}

void drain_quit(struct drain *drain, double limit_s)
{
    struct runtime *runtime = drain->runtime;

    if (limit_s <= 0 || !drain->mover.begin || runtime->stopping || runtime->is_stop_planned) {
        runtime_stop(runtime);
        return;
    }
    runtime->is_stop_planned = true;
    drain->quit_at_ms = clock_now_ms() + (int64_t)(limit_s * 1000);
    drain_begin(drain, true, "SIGQUIT");
    drain_move(drain, limit_s / QUIT_WAIT_DIVISOR);
}

void drain_end(struct drain *drain, const char *actor)
{
    if (drain->runtime->is_stop_planned)
        return;
    if (drain->mover.end)
        drain->mover.end(drain->mover.context);
    if (manager_is_draining(drain->runtime->manager))
        log_info(NULL, "taking sessions again for %s", actor);
    manager_set_draining(drain->runtime->manager, false);
    timer_stop(drain->exit_timer);
}

json_t *drain_model(const struct drain *drain)
{
    const struct manager *manager = drain->runtime->manager;

    return json_pack("{sb sb sI so*}", "draining", manager_is_draining(manager), "exit",
                     timer_is_running(drain->exit_timer), "sessions",
                     (json_int_t)manager_session_count(manager), "move", describe_move(drain));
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
    drain->runtime->is_stop_planned = false;
    watch_free(drain->begin_signal);
    watch_free(drain->end_signal);
    timer_free(drain->exit_timer);
    free(drain);
}
