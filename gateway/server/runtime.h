#pragma once

#include "gateway/server/config.h"

/* What every command that runs sessions stands on: a loop, a manager, and an orderly stop. */
struct runtime {
    struct event_base *loop;
    struct config *config;
    struct manager *manager;
    char *own_state_dir;   /* set if it is this process's alone: see local_state.h */
    const char *state_key; /* may be set before runtime_open, for local_state_choose */
    struct watch *signals[3];
    bool stopping;
    bool may_leave_sessions; /* a stop then ends the loop, and not them */
    bool is_leaving;
    bool is_stop_planned; /* see drain_quit. Until then, runtime_stop does nothing */
};

enum runtime_state {
    RUNTIME_SHARED_STATE,  /* the configured state directory */
    RUNTIME_PRIVATE_STATE, /* one of its own, of which only files outlast it */
    RUNTIME_BRIEF_STATE,   /* the same, for about one kernel: see struct manager_options */
};

/* Fills a zeroed runtime. Close it afterwards, whatever the result. SIGTERM and SIGHUP stop it. */
bool runtime_open(struct runtime *runtime, const struct config_sources *sources,
                  enum runtime_state state, struct error *err);

/* Sets what SIGINT does. */
void runtime_on_interrupt(struct runtime *runtime, void (*interrupted)(void *context),
                          void *context);

/* And SIGHUP. */
void runtime_on_hangup(struct runtime *runtime, void (*hung_up)(void *context), void *context);

/* Runs the loop until the runtime is stopped and its last session has ended. */
void runtime_run(struct runtime *runtime);

/* `context` is the runtime. It suits any callback. */
void runtime_stop(void *context);

/* Ends any sessions that are left. */
void runtime_close(struct runtime *runtime);

/* As ops_provide, but it runs the loop until a build is over, with progress on standard error. */
bool runtime_provide(struct runtime *runtime, struct session_request *request, json_t *wishes,
                     struct error *err);

/* Begins to start spares of the default kernel, in the default profile. */
void runtime_warm_up(struct runtime *runtime);
