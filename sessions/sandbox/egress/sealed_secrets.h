#pragma once

#include "sessions/policy/public.h"
#include "sessions/store/public.h"

/* What a session that has secrets, its own or its profile's, keeps among its settings as
 * VAULT_SETTING. Later versions read it: never change what a key means.
 *
 *   {"entries":   its own secrets, without their values,
 *    "authority": the certificate that its jails trust,
 *    "sealed":    {"secrets", "authority_key"}, as the proxy takes them, through store/vault.h}
 *
 * Below, `sealed` is such an object, or NULL for a session that has none. */

/* Makes a new authority. `wish` has been checked, and may be NULL. */
json_t *sealed_secrets_new(const struct state_dir *state, json_t *wish, struct error *err);

/* Borrowed PEM text, or NULL. */
const char *sealed_secrets_authority(const json_t *sealed);

/* A new object of the session's secrets, with no values. `profile` may be NULL, for only its own.
 */
json_t *sealed_secrets_describe(const json_t *sealed, const struct profile *profile);

/* Sets the placeholders, and what makes programs trust the authority. */
void sealed_secrets_set_variables(const json_t *sealed, const struct profile *profile,
                                  struct string_list *env);

/* Adds the values to a proxy's first packet. */
bool sealed_secrets_open(const json_t *sealed, const struct part_context *part, json_t *packet,
                         struct error *err);
