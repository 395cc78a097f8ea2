/* The input's first line is a value, and the rest a text. Masking must keep the text's length, and
 * give the same however the text was cut. The input is also tried as settings. */

#include <assert.h>
#include <sys/param.h>

#include "kernel-shim/proxy/mask.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/egress/secrets.h"
#include "protocol/egress/upstream.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void try_mask(const char *value, struct bytes text, size_t step)
{
    CLEANUP(proxy_mask_clear) struct proxy_mask mask = {0};
    CLEANUP(proxy_masking_clear) struct proxy_masking masking = {.mask = &mask};
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer pieces = {0};

    proxy_mask_add_header(&mask, value);
    proxy_mask_apply(&mask, text, &whole);
    for (size_t at = 0; at < text.len; at += step)
        proxy_masking_feed(&masking, bytes_slice(text, at, MIN(at + step, text.len)), &pieces);
    proxy_masking_end(&masking, &pieces);
    assert(whole.len == text.len);
    assert(bytes_equal(buffer_bytes(&whole), buffer_bytes(&pieces)));
    assert(strlen(value) < EGRESS_MIN_MASKED_BYTES || strchr(value, '*') ||
           !memmem(buffer_bytes(&whole).data, whole.len, value, strlen(value)));
}

static void try_settings(struct bytes text)
{
    AUTO_EGRESS_SECRETS struct egress_secrets secrets = {0};
    CLEANUP(egress_upstream_clear) struct egress_upstream upstream = {0};
    struct error err;
    AUTO_JSON json_t *json = json_parse_object(text, &err);

    egress_secrets_read(json, &secrets, &err);
    egress_upstream_read(json, &upstream, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    size_t len = 0;

    while (len < size && data[len] >= ' ' && data[len] <= '~')
        len++;

    AUTO_FREE char *value = alloc_substring(input.data, len);
    try_mask(value, bytes_slice(input, len, size), 1 + size % 7);
    try_settings(input);
    return 0;
}
