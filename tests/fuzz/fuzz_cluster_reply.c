/* A node's answer must come out the same however it was cut into reads. */

#include <assert.h>
#include <sys/param.h>

#include "gateway/cluster/reply.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns whether it was a whole answer. */
static bool digest(struct bytes input, size_t stride, bool only_head, struct buffer *out)
{
    CLEANUP(reply_clear) struct reply reply;
    enum http_parse_step step;

    reply_init(&reply, only_head);
    do {
        size_t used = 0;

        step = reply_feed(&reply, bytes_slice(input, 0, MIN(stride, input.len)), &used, out);
        assert(used <= MIN(stride, input.len));
        input = bytes_slice(input, used, input.len);
    } while (step == HTTP_PARSE_HEAD || (step == HTTP_PARSE_MORE && input.len > 0));

    /* The relay gathers a short body, trusting its stated length. */
    assert(reply.head.is_chunked || out->len <= reply.head.content_length);
    assert(!reply.has_no_body || out->len == 0);
    buffer_format(out, "%d, %zu unread", reply.status, input.len);
    for (size_t i = 0; i < reply.head.headers.count; i++)
        buffer_format(out, "\n%s", reply.head.headers.items[i]);
    return step == HTTP_PARSE_END;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};

    for (int only_head = 0; only_head < 2; only_head++) {
        AUTO_BUFFER struct buffer whole = {0};
        AUTO_BUFFER struct buffer pieces = {0};
        bool is_whole = digest(input, size, only_head, &whole);
        bool is_whole_in_pieces = digest(input, 3, only_head, &pieces);

        assert(is_whole == is_whole_in_pieces);
        assert(!is_whole || bytes_equal(buffer_bytes(&whole), buffer_bytes(&pieces)));
    }
    return 0;
}
