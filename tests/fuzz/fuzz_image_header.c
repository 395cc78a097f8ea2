#include <assert.h>
#include <stdint.h>

#include "gateway/fronts/mcp/image_header.h"
#include "protocol/base/base64.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* An image comes from a kernel as base64, has its header read, and goes out as base64. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes file = {(const char *)data, size};
    AUTO_BUFFER struct buffer encoded = {0};
    AUTO_BUFFER struct buffer decoded = {0};
    struct image_header header;

    if (image_header_read(file, &header))
        assert(header.width > 0 && header.height > 0 && header.type);
    base64_encode(file, &encoded);
    assert(base64_decode(buffer_bytes(&encoded), &decoded));
    assert(bytes_equal(buffer_bytes(&decoded), file));
    base64_decode(file, &decoded);
    return 0;
}
