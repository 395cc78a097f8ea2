#pragma once

#include "gateway/cluster/asked_keys.h"
#include "gateway/cluster/cluster.h"

/* What this node holds. In a question, "about" is a HOLDING_ of gateway/server/placement.h, and
 * "owner" and "name" say which. Or it is this, with the method and query of a signed URL. */
#define HOLDING_SIGNATURE "signature"

/* A question with this parameter is about a key whose request must run once at most. */
#define HOLDING_ONCE "once"

bool holdings_include(const struct cluster_setting *node, const struct http_request *question);

/* Remembers the key of such a question. */
struct key_history holdings_note_key(const struct cluster_setting *node,
                                     const struct http_request *question);
