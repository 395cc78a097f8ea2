#pragma once

#include "gateway/cluster/forward.h"

/* The ways to choose a request's node. */

void place_here(const struct forward *forward);

/* On the node whose tag `id` starts with, or the one that it has moved to. What is not an id, or
 * has no node, is left for this node to find or refuse. */
void place_by_id(const struct forward *forward, const char *id);

/* A new session: on the emptiest node that takes it. */
void place_anywhere(const struct forward *forward);

struct claim {
    const char *about; /* static; a HOLDING_ */
    const char *owner;
    const char *name; /* NULL for a signature */
    enum doubt doubt;
    const char *bound_to; /* as in struct destination */
};

/* On the node that holds the name. If none does, on one with room that the name picks, so that
 * requests which race to make it meet. */
void place_by_claim(const struct forward *forward, const struct claim *claim);

/* On every node that answers. The client gets 202 once they all have. */
void place_everywhere(const struct forward *forward);
