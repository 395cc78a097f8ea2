#pragma once

#include "gateway/server/router.h"
#include "sessions/kernel/public.h"

/* A context is a kernel: one that a client created, or else its language's default. Both functions
 * take a sandbox's call. */

struct kernel *context_find(const struct call *call, const char *id, struct error *err);

/* Starts it if need be. `language` is NULL for the sandbox's usual one. */
struct kernel *context_default(const struct call *call, const char *language, struct error *err);
