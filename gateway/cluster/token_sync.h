#pragma once

#include "gateway/cluster/forward.h"

/* Keeps the tokens that admins make the same on every node. Two nodes whose reports show different
 * ones send each other all their entries. */
struct token_sync;

#define TOKEN_SYNC_PATH "/cluster/tokens"

struct token_sync *token_sync_new(struct cluster *cluster);

/* No request may be left. Accepts NULL. */
void token_sync_free(struct token_sync *sync);

/* False while a node that has just started may yet learn that one of its tokens was revoked. */
bool token_sync_is_settled(const struct token_sync *sync);

/* The route's handler. The call's front is the cluster. */
bool token_sync_receive(const struct call *call, struct error *err);

/* For struct token_spreader. `context` is the sync. */
void token_sync_spread(void *context, struct http_request *request, int status, json_t *model);
