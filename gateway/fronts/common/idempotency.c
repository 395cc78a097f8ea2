#include "gateway/fronts/common/idempotency.h"

#include "protocol/base/alloc.h"
#include "protocol/base/hash.h"
#include "protocol/base/json_field.h"
#include "protocol/egress/secrets.h"

enum {
    MAX_KEY_BYTES = 255
};

/* A fingerprint is stored, and would let its reader test guesses at a secret. E2B's are in "rules".
 */
static json_t *without_secrets(const json_t *essence)
{
    json_t *copy = json_copy((json_t *)essence);
    json_t *secrets = json_object_get(essence, "secrets");
    json_t *network = json_object_get(essence, "network");

    if (secrets)
        json_object_set_new(copy, "secrets", egress_secrets_without_values(secrets));
    if (json_object_get(network, "rules")) {
        json_object_set_new(copy, "network", json_copy(network));
        json_object_del(json_object_get(copy, "network"), "rules");
    }
    return copy;
}

bool idempotency_read(const struct http_request *request, const json_t *essence,
                      struct idempotency *idempotency, struct error *err)
{
    const char *key = http_request_header(request, "Idempotency-Key");

    *idempotency = (struct idempotency){.key = key};
    if (!key)
        return true;
    if (key[0] == '\0' || strlen(key) > MAX_KEY_BYTES)
        return error_set(err, ERROR_INVALID, "an Idempotency-Key has 1 to %d bytes", MAX_KEY_BYTES);

    AUTO_JSON json_t *open = without_secrets(essence);
    AUTO_FREE char *body = alloc_check(json_dumps(open, JSON_COMPACT | JSON_SORT_KEYS));
    idempotency->fingerprint =
        hash_bytes(bytes_of(body)) ^ hash_bytes(bytes_of(http_request_path(request)));
    return true;
}
