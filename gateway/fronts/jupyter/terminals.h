#pragma once

#include "gateway/fronts/jupyter/registry.h"

/* Jupyter's terminals. Each is a shell in a session of its own, on a named workspace. All that is
 * known of one is among that session's settings, so the next gateway knows it too. */
struct terminals;

/* Good until the caller returns to the loop. */
struct terminal {
    const char *name;
    struct session *session;
    struct command *shell;
};

struct terminals *terminals_new(struct event_base *loop, struct manager *manager);
void terminals_free(struct terminals *terminals);

/* Steps through those of an owner's workspace, from a zeroed `terminal`. */
bool terminals_next(const struct terminals *terminals, const char *owner, const char *workspace,
                    struct terminal *terminal);

/* Starts the shell in a provisional session, which it confirms or else deletes. `cwd` is in the
 * jail. */
bool terminals_start(struct terminals *terminals, struct session *session, const char *name,
                     const char *cwd, struct terminal *terminal, struct error *err);
