#pragma once

#include "sessions/policy/public.h"

/* The tokens that the gateway accepts, and who holds each. It keeps only their digests. Starts
 * as {0}. */
struct keyring {
    struct key *keys;
    size_t count;
};

struct key_digest {
    unsigned char bytes[32];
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

/* Makes `ring` accept what `fresh` does, beside issued tokens of other names. An owner stays the
 * same object for as long as the ring lasts, even once it is revoked. `on_loss` is told of each
 * whose token no longer opens all that it did. */
void keyring_update(struct keyring *ring, const struct keyring *fresh,
                    void (*on_loss)(const struct owner *owner, void *context), void *context);

/* For issued_tokens.h. */

struct key_digest keyring_digest_token(const char *token);

/* A new owner, with the rights of an entry of "tokens". With no `profiles`, any may be named. */
struct owner *keyring_read_owner(const char *name, const json_t *rights,
                                 const struct profiles *profiles, struct error *err);

/* Whether the name has a token in force that is the config's. The next two leave such a one alone.
 * The last returns whether it revoked any. */
bool keyring_is_configured(const struct keyring *ring, const char *name);
void keyring_issue(struct keyring *ring, struct owner *model, struct key_digest digest);
bool keyring_withdraw(struct keyring *ring, const char *name);

/* Below `count`. It may be revoked. */
struct owner *keyring_owner_at(const struct keyring *ring, size_t index);

void keyring_clear(struct keyring *ring);

/* Each result is borrowed, and NULL if there is none. Only the second finds a revoked owner. */
struct owner *keyring_find(const struct keyring *ring, const char *token);
struct owner *keyring_find_by_name(const struct keyring *ring, const char *name);

/* Empty unless the name has a token in force. Valid until the ring changes. */
struct bytes keyring_digest(const struct keyring *ring, const char *name);

/* That of the gateway's own token, for nodes to know each other by. */
struct bytes keyring_admin_digest(const struct keyring *ring);
