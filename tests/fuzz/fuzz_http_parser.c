/* However a connection's bytes are cut into reads, they must yield the same requests. */

#include <assert.h>
#include <sys/param.h>

#include "gateway/http/parser.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void describe_head(struct buffer *out, struct http_parser *parser)
{
    struct http_head head = http_parser_take_head(parser);

    assert(head.target.path[0] == '/');
    assert(head.headers.count % 2 == 0 && head.headers.count / 2 <= HTTP_MAX_HEADERS);
    assert(head.is_http_1_0 || http_head_count(&head, "Host") == 1);
    assert(!head.is_chunked || head.content_length == 0);
    buffer_format(out, "%s %s %d\n", head.method, head.target.path, head.keeps_alive);
    for (size_t i = 0; i < head.headers.count; i++) {
        assert(!strpbrk(head.headers.items[i], "\r\n"));
        buffer_format(out, "%s\n", head.headers.items[i]);
    }
    http_head_clear(&head);
}

/* Returns whether the input was accepted so far. */
static bool describe(struct buffer *out, struct bytes input, size_t read_len)
{
    struct http_parser *parser = http_parser_new();
    AUTO_BUFFER struct buffer body = {0};
    enum http_parse_step step = HTTP_PARSE_MORE;

    while (step != HTTP_PARSE_FAILED && (input.len > 0 || step != HTTP_PARSE_MORE)) {
        struct bytes piece = bytes_slice(input, 0, MIN(read_len, input.len));
        size_t used = 0;

        step = http_parser_feed(parser, piece, &used, &body);
        assert(step == HTTP_PARSE_MORE ? used == piece.len : used <= piece.len);
        input = bytes_slice(input, used, input.len);
        if (step == HTTP_PARSE_HEAD)
            describe_head(out, parser);
        if (step == HTTP_PARSE_END) {
            buffer_append(out, buffer_bytes(&body));
            buffer_clear(&body);
        }
    }
    assert(step != HTTP_PARSE_FAILED || http_parser_fault(parser)->status >= 400);
    http_parser_free(parser);
    return step != HTTP_PARSE_FAILED;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer cut = {0};
    bool whole_passed = describe(&whole, input, size);
    bool cut_passed = describe(&cut, input, 1 + size % 7);

    assert(whole_passed == cut_passed);
    assert(bytes_equal(buffer_bytes(&whole), buffer_bytes(&cut)));
    return 0;
}
