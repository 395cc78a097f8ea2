#pragma once

#include "protocol/base/error.h"

struct manager;
struct profile;
struct session;

/* A session that is idle but cannot be saved *overstays*: it runs on until it is used again, or
 * until its place under the caps, or its memory, is needed. Admission does not count it. */
void session_overstay(struct session *session, const struct error *why);

/* Puts such sessions to sleep, with what can be saved of them, until the rest fit under the caps.
 * While the gateway drains, none fits. */
void room_make(struct manager *manager);

/* A session was refused for want of GPUs. Those that hold any of the profile's go to sleep, until
 * it will have enough when it is asked for again. */
void room_free_gpus(struct manager *manager, const struct profile *profile);
