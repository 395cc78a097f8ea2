#include "protocol/jupyter/message.h"

#include <endian.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/hash.h"
#include "protocol/base/json_check.h"
#include "protocol/base/json_raw.h"

/* The packed layout is a count, that many offsets, and the fields between the offsets: first the
 * channel's name, then the parts. All numbers are 64 bits wide and little-endian. */
enum {
    WORD = sizeof(uint64_t),
    EXTRA_OFFSETS = 2
};

static const char *const channel_names[] = {"shell", "control", "stdin", "iopub"};
static const char *const part_names[] = {"header", "parent_header", "metadata", "content"};

const char *channel_name(enum channel channel)
{
    return channel_names[channel];
}

bool channel_parse(struct bytes name, enum channel *channel, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(channel_names); i++) {
        if (bytes_is(name, channel_names[i])) {
            *channel = (enum channel)i;
            return true;
        }
    }
    return error_set(err, ERROR_INVALID, "unknown channel \"%.*s\"",
                     name.len < 32 ? (int)name.len : 32, name.data);
}

static uint64_t read_word(const struct blob *packed, size_t index)
{
    uint64_t word;

    memcpy(&word, packed->data + index * WORD, WORD);
    return le64toh(word);
}

static void write_word(struct blob *packed, size_t index, size_t value)
{
    uint64_t word = htole64(value);

    memcpy(packed->data + index * WORD, &word, WORD);
}

static struct bytes read_field(const struct blob *packed, size_t index)
{
    return bytes_slice(blob_bytes(packed), read_word(packed, index + 1),
                       read_word(packed, index + 2));
}

static bool check_part_count(size_t part_count, struct error *err)
{
    if (part_count < PART_BUFFERS)
        return error_set(err, ERROR_INVALID, "a message needs four JSON parts");
    if (part_count - PART_BUFFERS > MESSAGE_MAX_BUFFERS)
        return error_set(err, ERROR_TOO_LARGE, "a message has over %d buffers",
                         MESSAGE_MAX_BUFFERS);
    return true;
}

static bool check_layout(const struct blob *packed, struct error *err)
{
    uint64_t offsets = packed->len >= WORD ? read_word(packed, 0) : 0;

    if (offsets < EXTRA_OFFSETS || offsets >= packed->len / WORD)
        return error_set(err, ERROR_INVALID, "a message's offset count does not fit its size");

    uint64_t previous = (offsets + 1) * WORD;
    for (size_t i = 1; i <= offsets; i++) {
        uint64_t offset = read_word(packed, i);

        if (offset < previous || offset > packed->len)
            return error_set(err, ERROR_INVALID, "a message's offsets are out of order or range");
        previous = offset;
    }
    return check_part_count(offsets - EXTRA_OFFSETS, err);
}

static struct blob *pack(enum channel channel, const struct bytes *parts, size_t part_count)
{
    size_t offsets = part_count + EXTRA_OFFSETS;
    size_t at = (offsets + 1) * WORD;
    size_t len = at + strlen(channel_name(channel));

    for (size_t i = 0; i < part_count; i++)
        len += parts[i].len;

    struct blob *packed = blob_new(len);
    if (!packed)
        return NULL;
    write_word(packed, 0, offsets);
    for (size_t i = 0; i <= part_count; i++) {
        struct bytes field = i == 0 ? bytes_of(channel_name(channel)) : parts[i - 1];

        write_word(packed, i + 1, at);
        if (field.len > 0)
            memcpy(packed->data + at, field.data, field.len);
        at += field.len;
    }
    write_word(packed, offsets, at);
    return packed;
}

/* Points a new message at the fields of `packed`, whose layout is known to be sound. */
static struct message *wrap(enum channel channel, struct blob *packed)
{
    size_t part_count = read_word(packed, 0) - EXTRA_OFFSETS;
    struct message *message = alloc_zeroed(sizeof(*message) + part_count * sizeof(struct bytes));

    message->references = 1;
    message->packed = packed;
    message->channel = channel;
    message->part_count = part_count;
    for (size_t i = 0; i < part_count; i++)
        message->parts[i] = read_field(packed, i + 1);
    return message;
}

static struct message *copy_parts(enum channel channel, const struct bytes *parts,
                                  size_t part_count, struct error *err)
{
    struct blob *packed = pack(channel, parts, part_count);

    if (!packed) {
        error_set(err, ERROR_UNAVAILABLE, "no memory is left for a message");
        return NULL;
    }
    return wrap(channel, packed);
}

static struct message *copy_with_part(const struct message *message, size_t index,
                                      struct bytes part, struct error *err)
{
    AUTO_FREE struct bytes *parts = alloc_resize(NULL, message->part_count, sizeof(*parts));

    memcpy(parts, message->parts, message->part_count * sizeof(*parts));
    parts[index] = part;
    return copy_parts(message->channel, parts, message->part_count, err);
}

static bool mend_part(struct message **message, size_t index, struct error *err)
{
    AUTO_BUFFER struct buffer mended = {0};
    struct bytes part = (*message)->parts[index];

    /* Some kernels write an empty object as null, or as R's empty list. */
    if (bytes_is(part, "null") || bytes_is(part, "[]"))
        buffer_add(&mended, "{}");
    else if (!json_check_mend(part, &mended))
        return error_set(err, ERROR_INVALID, "\"%s\" is not one JSON object", part_names[index]);

    AUTO_MESSAGE struct message *original = *message;
    *message = copy_with_part(original, index, buffer_bytes(&mended), err);
    return *message != NULL;
}

static bool read_header(struct message *message, struct error *err)
{
    for (size_t i = PART_HEADER; i <= PART_PARENT; i++) {
        if (message->parts[i].len > MESSAGE_MAX_HEADER_BYTES) {
            return error_set(err, ERROR_TOO_LARGE, "\"%s\" is over %d bytes", part_names[i],
                             MESSAGE_MAX_HEADER_BYTES);
        }
    }
    if (!json_raw_is_string(message_field(message, PART_HEADER, "msg_id")))
        return error_set(err, ERROR_INVALID, "\"header\" needs a string \"msg_id\"");

    /* An escape could make a type look like one thing to us and another to the kernel. */
    message->type = json_raw_inside(message_field(message, PART_HEADER, "msg_type"));
    if (message->type.len == 0 || memchr(message->type.data, '\\', message->type.len))
        return error_set(err, ERROR_INVALID, "\"header\" needs a plain string \"msg_type\"");
    return true;
}

/* Consumes `unchecked`, which may be NULL. */
static struct message *check(struct message *unchecked, struct error *err)
{
    AUTO_MESSAGE struct message *message = unchecked;

    if (!message)
        return NULL;
    for (size_t i = 0; i < PART_BUFFERS; i++) {
        if (!json_check_object(message->parts[i]) && !mend_part(&message, i, err))
            return NULL;
    }
    return read_header(message, err) ? TAKE(message) : NULL;
}

struct message *message_new(enum channel channel, const struct bytes *parts, size_t part_count,
                            struct error *err)
{
    if (!check_part_count(part_count, err))
        return NULL;
    return check(copy_parts(channel, parts, part_count, err), err);
}

struct message *message_unpack(struct blob *packed, struct error *err)
{
    enum channel channel = CHANNEL_SHELL;

    if (!check_layout(packed, err) || !channel_parse(read_field(packed, 0), &channel, err))
        return NULL;
    return check(wrap(channel, blob_retain(packed)), err);
}

struct message *message_with_part(const struct message *message, size_t index, struct bytes part,
                                  struct error *err)
{
    return check(copy_with_part(message, index, part, err), err);
}

struct message *message_retain(struct message *message)
{
    message->references++;
    return message;
}

void message_release(struct message *message)
{
    if (!message || --message->references > 0)
        return;
    blob_release(message->packed);
    free(message);
}

void message_cleanup(struct message **message)
{
    message_release(TAKE(*message));
}

size_t message_size(const struct message *message)
{
    return message->packed->len;
}

bool message_is(const struct message *message, const char *type)
{
    return bytes_is(message->type, type);
}

struct bytes message_field(const struct message *message, size_t part, const char *key)
{
    return json_raw_member(message->parts[part], key);
}

bool message_is_status(const struct message *message, const char *state)
{
    return message->channel == CHANNEL_IOPUB && message_is(message, "status") &&
           json_raw_says(message_field(message, PART_CONTENT, "execution_state"), state);
}

bool message_is_expendable(const struct message *message)
{
    return message->channel == CHANNEL_IOPUB && !message_is(message, "status");
}

uint64_t message_key(struct bytes header)
{
    AUTO_BUFFER struct buffer names = {0};

    json_raw_decode(json_raw_member(header, "session"), &names);
    buffer_add(&names, "\n");
    json_raw_decode(json_raw_member(header, "msg_id"), &names);
    return hash_bytes(buffer_bytes(&names));
}
