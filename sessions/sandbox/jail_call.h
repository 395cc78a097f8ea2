#pragma once

#include <event2/event.h>

#include "protocol/base/rights.h"
#include "protocol/ipc/jail_plan.h"

/* One run of cellblock-jail. */
struct jail_call;

/* `done` gets the helper's answer and descriptors, or else NULL for both and the error. It should
 * free the call. The caller keeps the descriptors in `rights`. */
struct jail_call *jail_call_start(struct event_base *loop, const struct jail_plan *plan,
                                  const struct rights *rights,
                                  void (*done)(const json_t *answer, struct rights *rights,
                                               const struct error *err, void *context),
                                  void *context, struct error *err);

/* Kills a helper that is still at work. */
void jail_call_free(struct jail_call *call);

/* The two halves, for a caller that waits in its own way. The first returns the helper's pidfd, or
 * -1, and sets `*ours` to its socket, which the caller closes whatever the result. */
int jail_call_spawn(const struct jail_plan *plan, const struct rights *rights, int *ours,
                    struct error *err);
json_t *jail_call_read_answer(int socket, struct rights *rights, struct error *err);
