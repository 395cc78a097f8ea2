#pragma once

#include "sessions/commands/public.h"

struct session;

/* A command that the gateway runs for its own ends. The session's list forgets it afterwards. */
struct errand;

enum {
    ERRAND_NEVER_RAN = 127 /* as a shell has it */
};

struct errand_end {
    int exit_code;      /* -1 if it did not exit by itself, or ERRAND_NEVER_RAN */
    const char *reason; /* the end of its standard error, or else what became of it */
};

/* `done` runs once, after which the errand is gone. */
struct errand *errand_start(struct session *session, const struct command_request *request,
                            void (*done)(const struct errand_end *end, void *context),
                            void *context, struct error *err);

/* Kills it, and `done` will not run. Accepts NULL. */
void errand_cancel(struct errand *errand);
