#pragma once

#include "gateway/cluster/asked_keys.h"
#include "gateway/cluster/cluster.h"

/* What this node holds. In a question, "about" is a HOLDING_ of gateway/server/placement.h, and
 * "owner" and "name" say which. Or it is this, with the method and query of a signed URL. */
#define HOLDING_SIGNATURE "signature"

/* A question with this parameter is about a key whose request must run once at most. */
#define HOLDING_ONCE "once"

bool holdings_include(const struct cluster_setting *node, const struct http_request *question);

/* Whether it has the session, kernel or binding that the question's "id" names. */
bool holdings_include_id(const struct cluster_setting *node, const struct http_request *question);

/* What would move with an id, or with a name: see moves.h. Each is NULL if this node does not have
 * it, and is the caller's to free. `request` is for a signature. */
char *holdings_subject_of_id(const struct cluster_setting *node, const char *id);
char *holdings_subject_of_name(const struct cluster_setting *node, const char *about,
                               const char *owner_name, const char *name,
                               const struct http_request *request);

/* Remembers the key of such a question. */
struct key_history holdings_note_key(const struct cluster_setting *node,
                                     const struct http_request *question);
