/* Every way of reading a Jupyter message. Whatever one accepts must survive each encoding. */

#include <stdlib.h>

#include "protocol/base/buffer.h"
#include "protocol/base/json_check.h"
#include "protocol/base/json_raw.h"
#include "protocol/jupyter/framing.h"
#include "protocol/jupyter/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

/* An envelope drops the space around each object. */
static struct bytes trim(struct bytes object)
{
    const char *start = memchr(object.data, '{', object.len);
    const char *end = memrchr(object.data, '}', object.len);

    return (struct bytes){start, (size_t)(end + 1 - start)};
}

static void require_same(const struct message *message, const struct message *copy)
{
    require(copy && copy->channel == message->channel && copy->part_count == message->part_count);
    for (size_t i = 0; i < message->part_count; i++) {
        struct bytes ours = i < PART_BUFFERS ? trim(message->parts[i]) : message->parts[i];
        struct bytes theirs = i < PART_BUFFERS ? trim(copy->parts[i]) : copy->parts[i];

        require(ours.len == theirs.len && memcmp(ours.data, theirs.data, ours.len) == 0);
    }
}

static void check_framing(enum framing framing, struct message *message)
{
    AUTO_BUFFER struct buffer frame = {0};
    struct framed *framed = framing_encode(framing, message);
    bool named_channel = false;
    struct error err;

    for (size_t i = 0; i < framed->piece_count; i++)
        buffer_append(&frame, framed->pieces[i]);
    require(frame.len == framed->len);
    framed_free(framed);

    AUTO_MESSAGE struct message *copy =
        framing_decode(framing, buffer_bytes(&frame), &named_channel, &err);

    /* The envelope is one more level, which the deepest objects cannot afford. */
    if (!copy && framing == FRAMING_LEGACY && frame.len > 2 * JSON_CHECK_MAX_DEPTH)
        return;
    require_same(message, copy);
    require(named_channel);
}

static void check_wire(const struct message *message)
{
    zmsg_t *frames = wire_encode(message, "key");
    struct error err;
    AUTO_MESSAGE struct message *copy = wire_decode(frames, message->channel, "key", &err);

    require_same(message, copy);
    require(!wire_decode(frames, message->channel, "other", &err) && err.kind == ERROR_FORBIDDEN);
    zmsg_destroy(&frames);
}

/* Consumes `accepted`, which may be NULL. */
static void check(struct message *accepted)
{
    AUTO_MESSAGE struct message *message = accepted;

    if (!message)
        return;
    for (size_t i = 0; i < PART_BUFFERS; i++)
        require(json_check_object(message->parts[i]));
    require(message->type.len > 0);
    require(json_raw_is_string(message_field(message, PART_HEADER, "msg_id")));
    require(message_key(message->parts[PART_HEADER]) ==
            message_key(trim(message->parts[PART_HEADER])));
    check_framing(FRAMING_V1, message);
    check_framing(FRAMING_LEGACY, message);
    check_wire(message);
}

/* Each line of the input is one ZeroMQ frame. */
static void read_as_wire(struct bytes input)
{
    zmsg_t *frames = zmsg_new();
    struct error err;

    for (size_t at = 0; at < input.len;) {
        const char *newline = memchr(input.data + at, '\n', input.len - at);
        size_t end = newline ? (size_t)(newline - input.data) : input.len;

        zmsg_addmem(frames, input.data + at, end - at);
        at = end + 1;
    }
    require(!wire_decode(frames, CHANNEL_IOPUB, "a key that signed no seed", &err));
    check(wire_decode(frames, CHANNEL_IOPUB, "", &err));
    check(wire_decode_headers(frames, CHANNEL_SHELL, &err));
    zmsg_destroy(&frames);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    bool named_channel;
    struct error err;

    check(framing_decode(FRAMING_V1, input, &named_channel, &err));
    check(framing_decode(FRAMING_LEGACY, input, &named_channel, &err));
    read_as_wire(input);
    return 0;
}
