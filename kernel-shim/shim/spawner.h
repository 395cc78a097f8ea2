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

/* `request` is a spawn request (see init/requests.h) without "op" and "id". Returns the id, or 0
 * on failure. `on_end` then runs exactly once, with a new {"code"}, {"signal"} or {"error"}. */
int64_t spawner_start(struct spawner *spawner, json_t *request, const struct rights *standard_fds,
                      void (*on_end)(json_t *outcome, void *context), void *context,
                      struct error *err);

/* Signals the process's group. */
void spawner_signal(struct spawner *spawner, int64_t id, int signal);
