#pragma once

#include "gateway/http/server.h"
#include "gateway/server/keyring.h"
#include "gateway/server/sign_outs.h"
#include "sessions/store/public.h"

/* The tokens that admins have made while the gateway ran. The store has their digests, and the
 * keyring follows it. A name has one entry, its latest, which stays when the token is revoked. So
 * nodes can merge their entries in any order and agree. */
struct issued_tokens;

struct issued_summary {
    char text[33];
};

/* Loads them into the ring. Everything given must outlive the result. */
struct issued_tokens *issued_tokens_open(struct event_base *loop, struct store *store,
                                         struct keyring *ring, struct error *err);
void issued_tokens_free(struct issued_tokens *tokens);

/* Borrowed. They go from node to node with the tokens. */
struct sign_outs *issued_tokens_sign_outs(const struct issued_tokens *tokens);

/* Whose connections are cut, from the loop, when a token is revoked. */
void issued_tokens_set_server(struct issued_tokens *tokens, struct http_server *server);

/* `wish` has a name and rights, as an entry of the config's "tokens" has. Returns the secret, which
 * the caller frees. */
char *issued_tokens_make(struct issued_tokens *tokens, json_t *wish,
                         const struct profiles *profiles, const char *actor, struct error *err);
bool issued_tokens_revoke(struct issued_tokens *tokens, const char *name, const char *actor,
                          struct error *err);

/* After the config has changed: revokes those whose names it has taken. */
void issued_tokens_follow_config(struct issued_tokens *tokens);

/* A new model of any token of the ring, as /v1/tokens shows it. */
json_t *issued_tokens_describe(const struct issued_tokens *tokens, const struct owner *owner);

/* For a cluster. Nodes with the same tokens in force, and the same sign-outs, have the same
 * summary. */
struct issued_summary issued_tokens_summary(const struct issued_tokens *tokens);
bool issued_tokens_are_in_use(const struct issued_tokens *tokens);
char *issued_tokens_export(const struct issued_tokens *tokens);
bool issued_tokens_merge(struct issued_tokens *tokens, struct bytes exported, struct error *err);
