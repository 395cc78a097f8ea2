#include "protocol/jupyter/wire.h"

#include <sodium.h>

#include "protocol/base/alloc.h"

#define DELIMITER "<IDS|MSG>"

struct signature {
    char hex[2 * crypto_auth_hmacsha256_BYTES + 1];
};

static struct signature sign(const struct bytes parts[PART_BUFFERS], const char *key)
{
    unsigned char digest[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_state state;
    struct signature signature = {""};

    if (key[0] == '\0')
        return signature;
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)key, strlen(key));
    for (size_t i = 0; i < PART_BUFFERS; i++)
        crypto_auth_hmacsha256_update(&state, (const unsigned char *)parts[i].data, parts[i].len);
    crypto_auth_hmacsha256_final(&state, digest);
    sodium_bin2hex(signature.hex, sizeof(signature.hex), digest, sizeof(digest));
    return signature;
}

zmsg_t *wire_encode(const struct message *message, const char *key)
{
    zmsg_t *frames = alloc_check(zmsg_new());

    zmsg_addstr(frames, DELIMITER);
    zmsg_addstr(frames, sign(message->parts, key).hex);
    for (size_t i = 0; i < message->part_count; i++)
        zmsg_addmem(frames, message->parts[i].data, message->parts[i].len);
    return frames;
}

static struct bytes frame_bytes(zframe_t *frame)
{
    return (struct bytes){(const char *)zframe_data(frame), zframe_size(frame)};
}

/* The frames after the delimiter: the signature, then at least four parts. */
static struct bytes *split(zmsg_t *frames, size_t *count, struct error *err)
{
    AUTO_FREE struct bytes *fields = alloc_resize(NULL, zmsg_size(frames), sizeof(*fields));
    zframe_t *frame = zmsg_first(frames);

    while (frame && !bytes_is(frame_bytes(frame), DELIMITER))
        frame = zmsg_next(frames);
    for (*count = 0; frame && (frame = zmsg_next(frames));)
        fields[(*count)++] = frame_bytes(frame);
    if (*count <= PART_BUFFERS) {
        error_set(err, ERROR_INVALID, "a message needs a delimiter, a signature and four parts");
        return NULL;
    }
    return TAKE(fields);
}

struct message *wire_decode(zmsg_t *frames, enum channel channel, const char *key,
                            struct error *err)
{
    size_t count = 0;
    AUTO_FREE struct bytes *fields = split(frames, &count, err);

    if (!fields)
        return NULL;

    struct signature expected = sign(fields + 1, key);
    size_t len = strlen(expected.hex);
    if (len > 0 &&
        (fields[0].len != len || sodium_memcmp(fields[0].data, expected.hex, len) != 0)) {
        error_set(err, ERROR_FORBIDDEN, "a message has a wrong signature");
        return NULL;
    }
    return message_new(channel, fields + 1, count - 1, err);
}

struct message *wire_decode_headers(zmsg_t *frames, enum channel channel, struct error *err)
{
    size_t count = 0;
    AUTO_FREE struct bytes *fields = split(frames, &count, err);

    if (!fields)
        return NULL;

    struct bytes parts[] = {fields[1 + PART_HEADER], fields[1 + PART_PARENT], BYTES("{}"),
                            BYTES("{}")};
    return message_new(channel, parts, ARRAY_LEN(parts), err);
}
