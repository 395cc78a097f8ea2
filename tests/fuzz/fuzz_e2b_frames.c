/* Frames that are taken apart must go back together as they were. */

#include <assert.h>
#include <stdint.h>

#include "gateway/fronts/e2b/frames.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    struct bytes rest = input;
    struct bytes message = {0};
    AUTO_BUFFER struct buffer rebuilt = {0};
    struct error err;
    size_t count = 0;

    for (; frame_take(&rest, &message, &err) == FRAME_FOUND; count++)
        frame_add(&rebuilt, 0, message);
    assert(bytes_equal(buffer_bytes(&rebuilt), bytes_slice(input, 0, size - rest.len)));

    bool is_one = frame_unwrap(&input, &err);
    assert(is_one == (count == 1 && rest.len == 0));
    assert(!is_one || bytes_equal(input, message));
    return 0;
}
