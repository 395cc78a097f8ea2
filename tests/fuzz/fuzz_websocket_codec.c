/* Neither cutting a peer's bytes into reads nor pausing between them may change the events. */

#include <assert.h>
#include <sys/param.h>

#include "gateway/http/websocket_codec.h"
#include "protocol/base/buffer.h"

enum {
    MAX_MESSAGE_BYTES = 300
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns whether reading may go on. */
static bool describe_events(struct buffer *out, struct websocket_codec *codec, struct bytes *piece,
                            bool paused)
{
    struct websocket_event event;

    while (websocket_codec_read(codec, piece, paused, &event)) {
        bool is_message = event.opcode == WEBSOCKET_TEXT || event.opcode == WEBSOCKET_BINARY;

        assert(!is_message || !paused);
        assert(event.payload.len <= (is_message ? MAX_MESSAGE_BYTES : WEBSOCKET_MAX_CONTROL_BYTES));
        buffer_format(out, "%d %d %zu ", event.opcode, event.close_code, event.payload.len);
        buffer_append(out, event.payload);
        if (event.opcode == WEBSOCKET_CLOSE)
            return false;
    }
    return true;
}

static void describe(struct buffer *out, struct bytes input, size_t read_len, bool pauses)
{
    struct websocket_codec *codec = websocket_codec_new(MAX_MESSAGE_BYTES);

    while (input.len > 0) {
        size_t len = MIN(read_len, input.len);
        struct bytes piece = bytes_slice(input, 0, len);

        if (!describe_events(out, codec, &piece, pauses) ||
            !describe_events(out, codec, &piece, false))
            break;
        input = bytes_slice(input, len - piece.len, input.len);
    }
    websocket_codec_free(codec);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer cut = {0};

    describe(&whole, input, size, false);
    describe(&cut, input, 1 + size % 7, true);
    assert(bytes_equal(buffer_bytes(&whole), buffer_bytes(&cut)));
    return 0;
}
