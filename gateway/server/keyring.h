#pragma once

#include "sessions/policy/public.h"

/* The tokens that the gateway accepts, and who holds each. It keeps only their digests. Starts
 * as {0}. */
struct keyring {
    struct key *keys;
    size_t count;
};

struct keyring_source {
    json_t *tokens;   /* the config's "tokens"; may be NULL */
    const char *file; /* the config's own path; may be NULL */
    const char *base; /* where a relative "token_file" lies */
    const struct profiles *profiles;
};

/* Adds each file that holds a token to `secrets`. Clear the ring afterwards, whatever the
 * result. */
bool keyring_read(struct keyring *ring, const struct keyring_source *source,
                  struct string_list *secrets, struct error *err);

/* Adds the gateway's own token. */
bool keyring_add_admin(struct keyring *ring, const char *token, struct error *err);

/* Makes `ring` accept what `fresh` does. An owner stays the same object for as long as the ring
 * lasts, even once it is revoked. `on_loss` is told of each whose token no longer opens all that it
 * did. */
void keyring_update(struct keyring *ring, const struct keyring *fresh,
                    void (*on_loss)(const struct owner *owner, void *context), void *context);

void keyring_clear(struct keyring *ring);

/* Each result is borrowed, and NULL if there is none. Only the second finds a revoked owner. */
struct owner *keyring_find(const struct keyring *ring, const char *token);
struct owner *keyring_find_by_name(const struct keyring *ring, const char *name);

/* Empty unless the name has a token in force. Valid until the ring changes. */
struct bytes keyring_digest(const struct keyring *ring, const char *name);

/* That of the gateway's own token, for nodes to know each other by. */
struct bytes keyring_admin_digest(const struct keyring *ring);
