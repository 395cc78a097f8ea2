/* An upload must yield the same files however it was cut into reads. The input's first line is its
 * Content-Type, or "gzip". */

#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

#include "gateway/fronts/e2b/upload_body.h"
#include "protocol/base/alloc.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool unpack(const char *header, struct bytes body, size_t step_bytes, struct buffer *out)
{
    struct error err;
    struct upload_body *upload_body =
        upload_body_new(header, strcmp(header, "gzip") == 0 ? header : NULL, &err);
    enum part_step step = upload_body ? PARTS_HUNGRY : PARTS_FAILED;
    bool is_in_file = false;

    while (step != PARTS_OVER && step != PARTS_FAILED) {
        struct bytes bytes = {0};

        if (step == PARTS_HUNGRY && body.len == 0) {
            upload_body_end(upload_body);
        } else if (step == PARTS_HUNGRY) {
            upload_body_feed(upload_body, bytes_slice(body, 0, MIN(step_bytes, body.len)));
            body = bytes_slice(body, MIN(step_bytes, body.len), body.len);
        }
        step = upload_body_next(upload_body, &bytes, &err);
        assert(is_in_file ? step != PART_BEGINS && step != PARTS_OVER
                          : step != PART_DATA && step != PART_ENDS);
        is_in_file = step == PART_BEGINS || (is_in_file && step != PART_ENDS);
        if (step == PART_BEGINS)
            buffer_format(out, "<%s>", bytes.data);
        else if (step == PART_DATA)
            buffer_append(out, bytes);
    }
    upload_body_free(upload_body);
    return step == PARTS_OVER;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    const char *newline = memchr(input.data, '\n', size);

    if (!newline)
        return 0;

    size_t len = (size_t)(newline - input.data);
    AUTO_FREE char *header = alloc_substring(input.data, len);
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer pieces = {0};
    bool whole_passed = unpack(header, bytes_slice(input, len + 1, size), size, &whole);
    bool pieces_passed = unpack(header, bytes_slice(input, len + 1, size), 3, &pieces);

    assert(whole_passed == pieces_passed);
    assert(!whole_passed || bytes_equal(buffer_bytes(&whole), buffer_bytes(&pieces)));
    return 0;
}
