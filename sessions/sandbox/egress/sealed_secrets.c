#include "sessions/sandbox/egress/sealed_secrets.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/egress/authority.h"

/* Each takes the place of its program's own roots, so the file has the public ones too. */
static const char *const bundle_variables[] = {
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO",  "HTTPLIB2_CA_CERTS",
};

/* These add to their program's. */
static const char *const authority_variables[] = {"NODE_EXTRA_CA_CERTS", "DENO_CERT"};

json_t *sealed_secrets_new(const struct state_dir *state, json_t *wish, struct error *err)
{
    AUTO_BUFFER struct buffer certificate = {0};
    AUTO_BUFFER struct buffer key = {0};

    if (!egress_authority_make(&certificate, &key, err))
        return NULL;

    AUTO_JSON json_t *hidden = json_pack("{sO* ss}", "secrets", wish, "authority_key", key.data);
    AUTO_FREE char *text = json_to_text(hidden);
    AUTO_FREE char *sealed = vault_seal(state, bytes_of(text), err);

    return sealed ? json_pack("{so ss ss}", "entries", egress_secrets_without_values(wish),
                              "authority", certificate.data, VAULT_MEMBER, sealed)
                  : NULL;
}

const char *sealed_secrets_authority(const json_t *sealed)
{
    return json_string_value(json_object_get(sealed, "authority"));
}

json_t *sealed_secrets_describe(const json_t *sealed, const struct profile *profile)
{
    json_t *all = egress_secrets_without_values(sealed && profile ? profile->secrets.wish : NULL);

    json_object_update_missing(all, json_object_get(sealed, "entries"));
    return all;
}

void sealed_secrets_set_variables(const json_t *sealed, const struct profile *profile,
                                  struct string_list *env)
{
    if (!sealed)
        return;

    AUTO_JSON json_t *all = sealed_secrets_describe(sealed, profile);
    const char *name;
    json_t *entry;

    for (size_t i = 0; i < ARRAY_LEN(bundle_variables); i++)
        string_list_set_variable(env, bundle_variables[i], JAIL_TRUST_BUNDLE);
    for (size_t i = 0; i < ARRAY_LEN(authority_variables); i++)
        string_list_set_variable(env, authority_variables[i], JAIL_TRUST_AUTHORITY);
    json_object_foreach (all, name, entry) {
        AUTO_FREE char *placeholder = egress_placeholder(name);

        if (!json_is_string(json_object_get(entry, "header")))
            string_list_set_variable(env, name, placeholder);
    }
}

bool sealed_secrets_open(const json_t *sealed, const struct part_context *part, json_t *packet,
                         struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!sealed)
        return true;
    if (!vault_open(part->state, json_string_value(json_object_get(sealed, VAULT_MEMBER)) ?: "",
                    &text, err))
        return false;

    AUTO_JSON json_t *hidden = json_parse_object(buffer_bytes(&text), err);
    if (!hidden)
        return error_set(err, ERROR_FAILED, "they are damaged");
    json_object_update(packet, hidden);
    json_object_update_new(packet,
                           json_pack("{ss* sO* ss*}", "authority", sealed_secrets_authority(sealed),
                                     "profile_secrets", part->profile->secrets.wish, "ca_file",
                                     part->profile->network.ca_file));
    return true;
}
