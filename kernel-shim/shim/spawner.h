#pragma once

#include <event2/event.h>
#include <jansson.h>

#include "protocol/base/error.h"
#include "protocol/base/rights.h"

/* Runs processes in the session's present jail, by asking its init. */
struct spawner;

/* `on_jail_end` runs when a jail has gone, before its processes are reported. */
struct spawner *spawner_new(struct event_base *loop, void (*on_jail_end)(void *context),
                            void *context);

/* Takes over the socket of a jail's init. An earlier jail ends. */
void spawner_use_jail(struct spawner *spawner, int socket);

bool spawner_has_jail(const struct spawner *spawner);

struct spawn_handlers {
    /* For commands and seeds' children, at most once. `terminal` holds its master, if any, for
     * the taking. */
    void (*on_start)(uint32_t pid, struct rights *terminal, void *context);

    /* Optional. The program was run because no process could be adopted. */
    void (*on_cold)(const char *why, void *context);

    /* Optional. Once for each spawner_signal, when the signal has been sent. */
    void (*on_signalled)(void *context);

    /* Exactly once, with a new {"code"}, {"signal"} or {"error"}. */
    void (*on_end)(json_t *outcome, void *context);
};

/* `request` is a spawn request (see init/requests.h) without "op" and "id". Returns the id, or 0
 * on failure, in which case no handler runs. */
int64_t spawner_start(struct spawner *spawner, json_t *request, const struct rights *standard_fds,
                      const struct spawn_handlers *handlers, void *context, struct error *err);

/* `request` is a call (see init/requests.h) without "op" and "id". */
void spawner_call_seed(struct spawner *spawner, json_t *request, const struct rights *rights);

/* For a terminal whose descriptor takes no size. */
void spawner_resize(struct spawner *spawner, int64_t id, int rows, int columns);

/* Signals the process's group. Returns whether init was asked. */
bool spawner_signal(struct spawner *spawner, int64_t id, int signal);
