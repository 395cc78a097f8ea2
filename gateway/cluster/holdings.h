#pragma once

#include "gateway/cluster/asked_keys.h"
#include "gateway/cluster/cluster.h"

/* What a node may hold under a name that bears no tag. In a question, "about" is one of these, and
 * "owner" and "name" say which. */

#define HOLDING_WORKSPACE "workspace"
#define HOLDING_KEY "key" /* a session's idempotency key; MCP's default sessions have one */
#define HOLDING_NOTEBOOK "notebook"   /* the path of a binding */
#define HOLDING_SIGNATURE "signature" /* the question has the method and query of a signed URL */

/* A question with this parameter is about a key whose request must run once at most. */
#define HOLDING_ONCE "once"

bool holdings_include(const struct cluster_setting *node, const struct http_request *question);

/* Remembers the key of such a question. */
struct key_history holdings_note_key(const struct cluster_setting *node,
                                     const struct http_request *question);
