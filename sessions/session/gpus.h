#pragma once

#include "sessions/session/manager.h"

/* Chooses the GPUs of a session that is about to be built, and sets `*gpus` to a new object as in
 * protocol/ipc/jail_gpus.h, or to NULL if its profile has none. With too few free, it fails with
 * ERROR_UNAVAILABLE. `parent` is that of a live fork, or NULL.
 *
 * Nothing gives them back: a hold lapses once the session's processes have gone. A session and its
 * live forks can pass each other descriptors, so what one of them has had goes to no stranger until
 * all have ended. The holds are kept in the state directory, for the next gateway. */
bool gpus_grant(const struct manager *manager, const struct gpu_policy *policy, const char *id,
                const struct session *parent, json_t **gpus, struct error *err);
