#pragma once

#include "protocol/ipc/control.h"
#include "protocol/ipc/jail_plan.h"

/* Takes commands' requests to the shim, in order, once there is a jail to run them in. */
struct send_queue;
struct sandbox;

/* `on_failure` runs from the loop if no jail could be had. What waited has then been dropped. */
struct send_queue *send_queue_new(struct sandbox *sandbox,
                                  void (*on_failure)(const struct error *err, void *context),
                                  void *context);
void send_queue_free(struct send_queue *send_queue);

/* What the jail must hold. Call it before anything is sent. */
void send_queue_require(struct send_queue *send_queue, const struct jail_mounts *mounts);

/* Starts on a jail if need be. An ERROR_UNAVAILABLE if too much is under way already. */
bool send_queue_open(struct send_queue *send_queue, struct error *err);

/* Takes over the reference to `body`, which may be NULL. It waits unless send_queue_open has
 * led to a jail. */
void send_queue_send(struct send_queue *send_queue, enum control_request type, uint32_t target,
                     uint32_t argument, struct blob *body);

/* For a jail in which commands are running already. */
void send_queue_assume_jail(struct send_queue *send_queue);

/* The jail has gone. Drops what waited. */
void send_queue_reset(struct send_queue *send_queue);
