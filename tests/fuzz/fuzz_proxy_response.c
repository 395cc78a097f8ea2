/* An origin's answer must come out the same however it was cut into reads. */

#include <assert.h>
#include <sys/param.h>

#include "kernel-shim/proxy/response.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool rewrite(struct bytes input, size_t step, struct buffer *out)
{
    CLEANUP(proxy_response_clear) struct proxy_response response;
    struct error err;

    proxy_response_init(&response);
    for (size_t at = 0; at < input.len; at += step) {
        struct bytes piece = bytes_slice(input, at, MIN(at + step, input.len));

        if (!proxy_response_feed(&response, piece, out, &err))
            return false;
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer pieces = {0};
    bool whole_passed = rewrite(input, size, &whole);
    bool pieces_passed = rewrite(input, 3, &pieces);

    assert(whole_passed == pieces_passed);
    assert(bytes_equal(buffer_bytes(&whole), buffer_bytes(&pieces)));
    return 0;
}
