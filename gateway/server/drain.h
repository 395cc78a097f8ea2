#pragma once

#include "gateway/server/runtime.h"

/* While it drains, a gateway starts no session and goes on serving those that it has. SIGUSR1
 * begins that, and SIGUSR2 ends it. */
struct drain;

struct drain *drain_new(struct runtime *runtime);
void drain_free(struct drain *drain);

/* With `then_exit`, the runtime stops once no session is left, never from within this call.
 * `actor` is for the log. */
void drain_begin(struct drain *drain, bool then_exit, const char *actor);
void drain_end(struct drain *drain, const char *actor);

/* What gives a node's sessions to the others. */
struct drain_mover {
    void (*begin)(void *context, double wait_s);
    void (*end)(void *context);

    /* A new {"moved", "left", "finished", "trouble"}, or NULL unless it has begun. */
    json_t *(*describe)(void *context);
    void *context;
};

/* It must outlive the drain. */
void drain_set_mover(struct drain *drain, struct drain_mover mover);

/* For a gateway that drains. Work that is running gets `wait_s` to end. */
bool drain_can_move(const struct drain *drain, struct error *err);
void drain_move(struct drain *drain, double wait_s);

/* Stops the runtime, once it has moved what it can within `limit_s`. */
void drain_quit(struct drain *drain, double limit_s);

/* A new {"draining", "exit", "sessions", "move"?}. */
json_t *drain_model(const struct drain *drain);
