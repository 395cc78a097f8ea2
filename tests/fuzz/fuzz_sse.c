#include <assert.h>
#include <stdint.h>

#include "gateway/client/sse.h"

enum {
    MAX_EVENT_BYTES = 256
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool note(const struct sse_event *event, void *context, struct error *err)
{
    const struct bytes parts[] = {event->name, event->id, event->data};

    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        assert(parts[i].len <= MAX_EVENT_BYTES && parts[i].data[parts[i].len] == '\0');
        assert(!memchr(parts[i].data, '\r', parts[i].len));
        buffer_append(context, parts[i]);
        buffer_add(context, "\r");
    }
    return true;
}

static bool parse(struct bytes text, size_t piece_len, struct buffer *events)
{
    CLEANUP(sse_clear)
    struct sse_parser parser = {
        .max_event_bytes = MAX_EVENT_BYTES, .take = note, .context = events};
    struct error err;

    for (size_t at = 0; at < text.len; at += piece_len) {
        size_t end = text.len - at > piece_len ? at + piece_len : text.len;

        if (!sse_feed(&parser, bytes_slice(text, at, end), &err))
            return false;
    }
    return true;
}

/* Where the pieces break makes no difference. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes text = {(const char *)data, size};
    AUTO_BUFFER struct buffer whole = {0};
    bool is_taken = parse(text, size, &whole);

    for (size_t piece_len = 1; piece_len < 8; piece_len += 3) {
        AUTO_BUFFER struct buffer pieces = {0};

        assert(parse(text, piece_len, &pieces) == is_taken);
        assert(bytes_equal(buffer_bytes(&pieces), buffer_bytes(&whole)));
    }
    return 0;
}
