#pragma once

#include "protocol/ipc/control.h"
#include "protocol/ipc/jail_plan.h"

/* Takes commands' requests to the shim, in order, once there is a jail to run them in. */
struct courier;
struct session;

/* `on_failure` runs from the loop if no jail could be had. What waited has then been dropped. */
struct courier *courier_new(struct session *session,
                            void (*on_failure)(const struct error *err, void *context),
                            void *context);
void courier_free(struct courier *courier);

/* What the jail must hold. Call it before anything is sent. */
void courier_require(struct courier *courier, const struct jail_mounts *mounts);

/* Starts on a jail if need be. An ERROR_UNAVAILABLE if too much is under way already. */
bool courier_open(struct courier *courier, struct error *err);

/* Takes over the reference to `body`, which may be NULL. It waits unless courier_open has
 * led to a jail. */
void courier_send(struct courier *courier, enum control_request type, uint32_t target,
                  uint32_t argument, struct blob *body);

/* For a jail in which commands are running already. */
void courier_assume_jail(struct courier *courier);

/* The jail has gone. Drops what waited. */
void courier_reset(struct courier *courier);
