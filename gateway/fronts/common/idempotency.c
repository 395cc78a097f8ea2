#include "gateway/fronts/common/idempotency.h"

#include "protocol/base/alloc.h"
#include "protocol/base/hash.h"

enum {
    MAX_KEY_BYTES = 255
};

bool idempotency_read(const struct http_request *request, const json_t *essence,
                      struct idempotency *idempotency, struct error *err)
{
    const char *key = http_request_header(request, "Idempotency-Key");

    *idempotency = (struct idempotency){.key = key};
    if (!key)
        return true;
    if (key[0] == '\0' || strlen(key) > MAX_KEY_BYTES)
        return error_set(err, ERROR_INVALID, "an Idempotency-Key has 1 to %d bytes", MAX_KEY_BYTES);

    AUTO_FREE char *body = alloc_check(json_dumps(essence, JSON_COMPACT | JSON_SORT_KEYS));
    idempotency->fingerprint =
        hash_bytes(bytes_of(body)) ^ hash_bytes(bytes_of(http_request_path(request)));
    return true;
}
