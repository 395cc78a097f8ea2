#pragma once

#include "gateway/server/issued_tokens.h"
#include "gateway/server/runtime.h"

/* Reads the config again on SIGHUP, and takes up all that can change in it, or none. */
struct reloader {
    struct runtime *runtime;
    const struct config_sources *sources;
    struct http_server *server;
    struct issued_tokens *tokens;
    uint64_t successes;
    uint64_t failures;
    bool last_failed;
};

/* `context` is the reloader. The outcome goes to the log. */
void reload(void *context);
