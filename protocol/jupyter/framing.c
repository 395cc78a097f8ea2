#include "protocol/jupyter/framing.h"

#include <endian.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_check.h"
#include "protocol/base/json_raw.h"

/* The legacy binary layout is a count, that many start offsets, the JSON, and the buffers. All
 * numbers are 32 bits wide and big-endian. */
enum {
    WORD = sizeof(uint32_t),
    ENVELOPE_PIECES = 16
};

static const char *const part_keys[] = {"header", "parent_header", "metadata", "content"};

/* jupyter_server's gateway kernel client names no channel, whatever it sends. */
static enum channel infer_channel(struct bytes header)
{
    static const char *const control_types[] = {"shutdown_request", "interrupt_request",
                                                "debug_request"};
    struct bytes type = json_raw_member(header, "msg_type");

    for (size_t i = 0; i < ARRAY_LEN(control_types); i++) {
        if (json_raw_says(type, control_types[i]))
            return CHANNEL_CONTROL;
    }
    return json_raw_says(type, "input_reply") ? CHANNEL_STDIN : CHANNEL_SHELL;
}

/* Fills the first four of `parts` from `envelope`; any buffers are already in place. */
static struct message *open_envelope(struct bytes envelope, struct bytes *parts, size_t part_count,
                                     bool *named_channel, struct error *err)
{
    AUTO_BUFFER struct buffer mended = {0};
    struct bytes name = BYTES("");

    if (!json_check_object(envelope)) {
        if (!json_check_mend(envelope, &mended)) {
            error_set(err, ERROR_INVALID, "a message is not one JSON object");
            return NULL;
        }
        envelope = buffer_bytes(&mended);
    }
    for (size_t i = 0; i < PART_BUFFERS; i++)
        parts[i] = BYTES("{}");
    for (struct json_raw_cursor cursor = {.container = envelope}; json_raw_next(&cursor);) {
        for (size_t i = 0; i < PART_BUFFERS; i++) {
            if (json_raw_says(cursor.key, part_keys[i]))
                parts[i] = cursor.value;
        }
        if (json_raw_says(cursor.key, "channel") && !bytes_is(cursor.value, "null"))
            name = cursor.value;
    }

    enum channel channel = CHANNEL_SHELL;
    *named_channel = name.len > 0;
    if (!*named_channel)
        channel = infer_channel(parts[PART_HEADER]);
    else if (!channel_parse(json_raw_inside(name), &channel, err))
        return NULL;
    return message_new(channel, parts, part_count, err);
}

static size_t read_word(struct bytes frame, size_t index)
{
    uint32_t word;

    memcpy(&word, frame.data + index * WORD, WORD);
    return be32toh(word);
}

static struct message *decode_legacy_binary(struct bytes frame, bool *named_channel,
                                            struct error *err)
{
    size_t count = frame.len >= WORD ? read_word(frame, 0) : 0;

    if (count == 0 || count >= frame.len / WORD || count - 1 > MESSAGE_MAX_BUFFERS) {
        error_set(err, ERROR_INVALID, "a binary message needs its JSON and at most %d buffers",
                  MESSAGE_MAX_BUFFERS);
        return NULL;
    }

    /* The envelope borrows the content's place, so that the buffers land in theirs. */
    AUTO_FREE struct bytes *parts = alloc_resize(NULL, PART_CONTENT + count, sizeof(*parts));
    for (size_t i = 0; i < count; i++) {
        size_t start = read_word(frame, i + 1);
        size_t end = i + 1 < count ? read_word(frame, i + 2) : frame.len;

        if (start > end || end > frame.len) {
            error_set(err, ERROR_INVALID, "a message's offsets are out of order or range");
            return NULL;
        }
        parts[PART_CONTENT + i] = bytes_slice(frame, start, end);
    }
    return open_envelope(parts[PART_CONTENT], parts, PART_CONTENT + count, named_channel, err);
}

static struct message *decode_v1(struct bytes frame, struct error *err)
{
    struct blob *packed = blob_copy(frame);
    struct message *message = message_unpack(packed, err);

    blob_release(packed);
    return message;
}

struct message *framing_decode(enum framing framing, struct bytes frame, bool *named_channel,
                               struct error *err)
{
    struct bytes parts[PART_BUFFERS];

    *named_channel = true;
    if (framing == FRAMING_V1)
        return decode_v1(frame, err);

    /* The frame's own kind is no guide: jupyter_server forwards binary messages as text. */
    if (frame.len > 0 && frame.data[0] == '\0')
        return decode_legacy_binary(frame, named_channel, err);
    return open_envelope(frame, parts, PART_BUFFERS, named_channel, err);
}

static void add_piece(struct framed *framed, struct bytes piece)
{
    framed->pieces[framed->piece_count++] = piece;
    framed->len += piece.len;
}

static void add_envelope(struct framed *framed)
{
    const struct message *message = framed->message;
    const struct bytes pieces[] = {
        BYTES("{\"header\":"),
        message->parts[PART_HEADER],
        BYTES(",\"msg_id\":"),
        message_field(message, PART_HEADER, "msg_id"),
        BYTES(",\"msg_type\":\""),
        message->type,
        BYTES("\",\"parent_header\":"),
        message->parts[PART_PARENT],
        BYTES(",\"metadata\":"),
        message->parts[PART_METADATA],
        BYTES(",\"content\":"),
        message->parts[PART_CONTENT],
        BYTES(",\"channel\":\""),
        bytes_of(channel_name(message->channel)),
        framed->binary ? BYTES("\"}") : BYTES("\",\"buffers\":[]}"),
    };

    _Static_assert(ARRAY_LEN(pieces) < ENVELOPE_PIECES, "one piece is kept for the offsets");
    for (size_t i = 0; i < ARRAY_LEN(pieces); i++)
        add_piece(framed, pieces[i]);
}

static void write_word(struct framed *framed, size_t index, size_t value)
{
    uint32_t word = htobe32((uint32_t)value);

    memcpy(framed->offsets + index * WORD, &word, WORD);
}

static void encode_legacy_binary(struct framed *framed)
{
    const struct message *message = framed->message;
    size_t count = message->part_count - PART_CONTENT;

    framed->offsets = alloc_resize(NULL, count + 1, WORD);
    add_piece(framed, (struct bytes){framed->offsets, (count + 1) * WORD});
    write_word(framed, 0, count);
    write_word(framed, 1, framed->len);
    add_envelope(framed);
    for (size_t i = 1; i < count; i++) {
        write_word(framed, i + 1, framed->len);
        add_piece(framed, message->parts[PART_CONTENT + i]);
    }
}

struct framed *framing_encode(enum framing framing, struct message *message)
{
    size_t buffer_count = message->part_count - PART_BUFFERS;
    struct framed *framed =
        alloc_zeroed(sizeof(*framed) + (ENVELOPE_PIECES + buffer_count) * sizeof(struct bytes));

    framed->message = message_retain(message);
    framed->binary = framing == FRAMING_V1 || buffer_count > 0;
    if (framing == FRAMING_V1)
        add_piece(framed, blob_bytes(message->packed));
    else if (framed->binary)
        encode_legacy_binary(framed);
    else
        add_envelope(framed);
    return framed;
}

void framed_free(struct framed *framed)
{
    if (!framed)
        return;
    message_release(framed->message);
    free(framed->offsets);
    free(framed);
}
