#pragma once

#include "gateway/api/router.h"
#include "gateway/commands/runtime.h"

/* What operators and their tools call. docs/operations.md describes it. This is the `front` of
 * each of its calls. */
struct operations {
    struct runtime *runtime;
    struct drain *drain;
};

/* Adds its routes, and takes SIGUSR1 and SIGUSR2. Everything given must outlive it. */
struct operations *operations_front_new(struct runtime *runtime, struct router *router);
void operations_front_free(struct operations *operations);
