#pragma once

#include "gateway/server/runtime.h"

/* For a command that runs a whole gateway for a client of its own. */
struct serve_guest {
    /* In place of the banner. `address` is HOST:PORT. A failure stops the gateway. */
    bool (*on_open)(struct runtime *runtime, const char *address, const char *token, void *context,
                    struct error *err);

    /* Before the loop is freed, whether or not the gateway opened. */
    void (*on_close)(void *context);
    void *context;
};

/* Returns the exit status, once the gateway has stopped. `guest` may be NULL. */
int serve(const struct config_sources *sources, const struct serve_guest *guest);
