#include "gateway/server/runtime.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "gateway/server/local_state.h"
#include "gateway/server/tag.h"
#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/base/path.h"
#include "protocol/base/uuid.h"
#include "protocol/base/watch.h"
#include "sessions/store/public.h"

bool runtime_open(struct runtime *runtime, const struct config_sources *sources,
                  enum runtime_state state, struct error *err)
{
    runtime->config = config_load(sources, err);
    if (!runtime->config)
        return false;
    config_set_up_log(runtime->config,
                      state == RUNTIME_SHARED_STATE ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING);

    if (state == RUNTIME_SHARED_STATE && runtime->config->cluster.node)
        uuid_set_tag(tag_of_name(runtime->config->cluster.node));

    struct manager_options options = runtime->config->manager;
    AUTO_FREE char *local_cache = alloc_format("%s/cache/local", options.state_dir);
    options.may_overlay = state == RUNTIME_SHARED_STATE;
    if (state != RUNTIME_SHARED_STATE) {
        options.state_dir = runtime->own_state_dir =
            local_state_choose(runtime->config, runtime->state_key);
        if (path_beneath(runtime->config->manager.state_dir, options.state_dir))
            options.cache_dir = local_cache;
        options.cull_connected = false;
        options.is_brief = state == RUNTIME_BRIEF_STATE;
    }
    runtime->loop = alloc_check(event_base_new());
    runtime->signals[0] = watch_signal(runtime->loop, SIGINT, runtime_stop, runtime);
    runtime->signals[1] = watch_signal(runtime->loop, SIGTERM, runtime_stop, runtime);
    runtime->signals[2] = watch_signal(runtime->loop, SIGHUP, runtime_stop, runtime);
    runtime->manager = manager_new(runtime->loop, &options, err);
    if (runtime->manager && runtime->own_state_dir)
        local_state_begin(runtime->own_state_dir);
    else if (runtime->manager && !vault_prepare(manager_state_dir(runtime->manager), err))
        log_warning(NULL, "sessions cannot have secrets: %s", err->message);
    return runtime->manager != NULL;
}

void runtime_on_interrupt(struct runtime *runtime, void (*interrupted)(void *context),
                          void *context)
{
    struct watch *previous = runtime->signals[0];

    runtime->signals[0] = watch_signal(runtime->loop, SIGINT, interrupted, context);
    watch_free(previous);
}

void runtime_on_hangup(struct runtime *runtime, void (*hung_up)(void *context), void *context)
{
    struct watch *previous = runtime->signals[2];

    runtime->signals[2] = watch_signal(runtime->loop, SIGHUP, hung_up, context);
    watch_free(previous);
}

static void on_shut_down(void *context)
{
    struct runtime *runtime = context;

    /* One more turn lets the last answers and close frames out. */
    event_base_loopexit(runtime->loop, &(struct timeval){.tv_usec = 1000});
}

void runtime_stop(void *context)
{
    struct runtime *runtime = context;

    if (runtime->stopping || runtime->is_stop_planned)
        return;
    if (runtime->may_leave_sessions && manager_session_count(runtime->manager) > 0) {
        runtime->is_leaving = true;
        event_base_loopbreak(runtime->loop);
        return;
    }
    runtime->stopping = true;

    /* The records of a command's own state go with it. */
    manager_shut_down(runtime->manager, !runtime->own_state_dir, on_shut_down, runtime);
}

void runtime_run(struct runtime *runtime)
{
    if (!runtime->is_leaving)
        event_base_dispatch(runtime->loop);
}

void runtime_close(struct runtime *runtime)
{
    if (runtime->manager && !runtime->stopping) {
        runtime_stop(runtime);
        runtime_run(runtime);
    }
    manager_free(runtime->manager);

    /* One with a key that could not be opened may be in another's use. */
    if (runtime->own_state_dir && (runtime->manager || !runtime->state_key))
        local_state_end(runtime->own_state_dir, runtime->config);
    free(runtime->own_state_dir);
    for (size_t i = 0; i < ARRAY_LEN(runtime->signals); i++)
        watch_free(runtime->signals[i]);
    if (runtime->loop)
        event_base_free(runtime->loop);
    config_free(runtime->config);
}

struct providing {
    struct runtime *runtime;
    struct pending *pending;
    struct error *err;
    bool is_built;
};

static void print_progress(const char *line, void *context)
{
    fprintf(stderr, "cellblock: %s\n", line);
}

static void on_built(const struct outcome *outcome, void *context)
{
    struct providing *providing = context;

    providing->pending = NULL;
    providing->is_built = !outcome->failure;
    if (outcome->failure)
        *providing->err = *outcome->failure;
    if (!providing->runtime->stopping)
        event_base_loopbreak(providing->runtime->loop);
}

bool runtime_provide(struct runtime *runtime, struct session_request *request, json_t *wishes,
                     struct error *err)
{
    struct providing providing = {.runtime = runtime, .err = err};

    while (!ops_provide(runtime->manager, request, (struct provide_plan){.wishes = wishes},
                        &providing.pending, err)) {
        if (!providing.pending)
            return false;
        providing.is_built = false;
        pending_then(providing.pending, on_built, &providing);
        ops_follow_build(providing.pending, print_progress, NULL);
        runtime_run(runtime);
        pending_cancel(providing.pending);
        if (runtime->stopping)
            return error_set(err, ERROR_UNAVAILABLE, "interrupted");
        if (!providing.is_built)
            return false;
    }
    return true;
}

void runtime_warm_up(struct runtime *runtime)
{
    const struct config *config = runtime->config;

    manager_warm_up(runtime->manager,
                    profiles_find(&config->profiles, "default", &(struct error){0}),
                    config->default_kernel);
}
