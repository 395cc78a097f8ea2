#pragma once

#include "sessions/session/manager.h"

/* Hands running sessions from one gateway to the next, through the state directory. A gateway that
 * never calls adoption_run takes its sessions with it when it ends. Both functions turn the event
 * loop themselves, so neither may be called from it. */

struct adoption_options {
    const struct profiles *profiles;
    double linger_s; /* how long sessions will wait for the gateway after this one */

    /* A borrowed owner, or NULL if no token has that name. */
    struct owner *(*find_owner)(const char *name, void *context);
    void *context;
};

/* Adopts the sessions that an earlier gateway left running, and stops and clears those that it
 * cannot. Call it before any session is made and any client is served. */
bool adoption_run(struct manager *manager, const struct adoption_options *options,
                  struct error *err);

/* Ends the spares, stores what is pending, and closes the store. The sessions run
 * on, so the manager cannot be freed: the process must exit. */
void adoption_leave(struct manager *manager);
