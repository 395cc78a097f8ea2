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

/* A new {"draining", "exit", "sessions"}. */
json_t *drain_model(const struct drain *drain);
