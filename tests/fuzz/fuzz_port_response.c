/* The input is a server's response. However it is cut into reads, the gateway must be given frames
 * that it accepts, in their order, and that say the same. */

#include <assert.h>
#include <sys/param.h>

#include "kernel-shim/shim/ports/response.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns whether the response was whole. */
static bool gather(struct bytes frames, struct buffer *out)
{
    AUTO_STRINGS struct string_list headers = {0};
    struct port_frame frame;
    struct error err;

    for (size_t i = 0;; i++) {
        bool is_sound = port_frame_read(&frames, &frame, &err) && frame.type != 0;

        assert(is_sound);
        if (frame.type == PORT_FRAME_END || frame.type == PORT_FRAME_FAILURE) {
            assert(frames.len == 0 && (i > 0 || frame.type == PORT_FRAME_FAILURE));
            return frame.type == PORT_FRAME_END;
        }
        is_sound =
            i > 0 ? frame.type == PORT_FRAME_DATA
                  : frame.type == PORT_FRAME_HEAD && port_frame_read_head(&frame, &headers, &err);
        assert(is_sound);
        buffer_append(out, frame.body);
    }
}

static bool relay(struct bytes input, enum port_request_kind kind, size_t step, struct buffer *out)
{
    CLEANUP(port_response_clear) struct port_response response;
    AUTO_BUFFER struct buffer frames = {0};

    port_response_init(&response, kind);
    for (size_t at = 0; at < input.len; at += step)
        port_response_feed(&response, bytes_slice(input, at, MIN(at + step, input.len)), &frames);
    port_response_finish(&response, false, &frames);
    return gather(buffer_bytes(&frames), out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};

    for (enum port_request_kind kind = PORT_REQUEST_PLAIN; kind <= PORT_REQUEST_UPGRADE; kind++) {
        AUTO_BUFFER struct buffer whole = {0};
        AUTO_BUFFER struct buffer pieces = {0};
        bool whole_passed = relay(input, kind, PORT_MAX_FRAME_BYTES, &whole);
        bool pieces_passed = relay(input, kind, 3, &pieces);

        assert(whole_passed == pieces_passed);
        assert(!whole_passed || bytes_equal(buffer_bytes(&whole), buffer_bytes(&pieces)));
    }
    return 0;
}
