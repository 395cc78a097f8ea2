#pragma once

#include "gateway/server/reload.h"
#include "gateway/server/router.h"
#include "gateway/server/runtime.h"
#include "gateway/server/token_spreader.h"

/* What operators and their tools call. docs/operations.md describes it. This is the `front` of
 * each of its calls. */
struct operations {
    struct runtime *runtime;
    struct drain *drain;
    struct issued_tokens *tokens;
    struct token_spreader spreader; /* set in a cluster */
    struct reloader reloader;
    int64_t started_us;
};

/* Adds its routes, and takes SIGHUP, SIGUSR1 and SIGUSR2. Everything given must outlive it. */
struct operations *operations_front_new(struct runtime *runtime,
                                        const struct config_sources *sources,
                                        struct issued_tokens *tokens, struct http_server *server,
                                        struct router *router);
void operations_front_free(struct operations *operations);
