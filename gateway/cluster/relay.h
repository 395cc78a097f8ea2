#pragma once

#include "gateway/cluster/forward.h"

/* Passes a request to a node, and its answer back, each no faster than it is taken.
 *
 * There is at least one tag. The next is tried when a node cannot be connected to or answers 503
 * with Retry-After, which says that it has done nothing; but only if the request can be sent again:
 * its body has been read, or it has none. */
void relay_start(const struct forward *forward, const uint32_t *tags, size_t count);

/* To the node that a session or a name has moved to. */
void relay_follow(const struct forward *forward, uint32_t tag);

/* Ends a request with a node's whole answer. */
void relay_answer(struct http_request *request, const struct reply *reply, struct bytes body);
