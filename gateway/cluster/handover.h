#pragma once

#include "gateway/cluster/forward.h"
#include "gateway/server/drain.h"

/* Gives all that a draining node has to the others, a few at a time, and holds back the requests
 * for what is on its way. */
struct handover;

/* It takes up the moves that an earlier gateway left in doubt. */
struct handover *handover_new(struct cluster *cluster, struct error *err);

/* After moves_stop. Accepts NULL. */
void handover_free(struct handover *handover);

struct drain_mover handover_mover(struct handover *handover);

/* Whether anything may be about to leave, or have just left. */
bool handover_is_under_way(const struct handover *handover);

/* For a request that concerns a subject on this node: see moves.h. Returns false if it is to be
 * served here. Otherwise it has taken the request, to pass on, refuse, or place again later. */
bool handover_divert(struct handover *handover, const struct forward *forward, const char *subject);
