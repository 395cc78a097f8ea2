#pragma once

#include <stdint.h>

#include "protocol/base/blob.h"
#include "protocol/base/error.h"

enum channel {
    CHANNEL_SHELL,
    CHANNEL_CONTROL,
    CHANNEL_STDIN,
    CHANNEL_IOPUB,
    CHANNEL_COUNT,
};

const char *channel_name(enum channel channel);
bool channel_parse(struct bytes name, enum channel *channel, struct error *err);

/* A message's parts, in the order of the wire. Binary buffers follow the four objects. */
enum {
    PART_HEADER,
    PART_PARENT,
    PART_METADATA,
    PART_CONTENT,
    PART_BUFFERS,
};

enum {
    MESSAGE_MAX_BUFFERS = 4096,
    MESSAGE_MAX_HEADER_BYTES = 8192, /* the parent's header too */
};

/* A Jupyter message, shared and never changed. Its four objects are valid JSON in valid UTF-8,
 * and otherwise the very bytes that its author wrote. */
struct message {
    size_t references;
    struct blob *packed; /* everything, laid out as the v1 WebSocket protocol has it */
    enum channel channel;
    struct bytes type; /* msg_type, without quotes */
    size_t part_count;
    struct bytes parts[];
};

/* Copies the parts, mending JSON as json_check_mend does. */
struct message *message_new(enum channel channel, const struct bytes *parts, size_t part_count,
                            struct error *err);

/* Reads the v1 layout. It shares `packed`, unless something needs mending. */
struct message *message_unpack(struct blob *packed, struct error *err);

struct message *message_retain(struct message *message);
void message_release(struct message *message);
void message_cleanup(struct message **message);
#define AUTO_MESSAGE CLEANUP(message_cleanup)

/* The same message with one part replaced. */
struct message *message_with_part(const struct message *message, size_t index, struct bytes part,
                                  struct error *err);

size_t message_size(const struct message *message);
bool message_is(const struct message *message, const char *type);

/* A raw member (see base/json_raw.h) of one of the four objects. */
struct bytes message_field(const struct message *message, size_t part, const char *key);

/* Whether it is a status message that announces `state`. */
bool message_is_status(const struct message *message, const char *state);

/* Whether it is IOPub traffic that may be left out under pressure, given a notice: anything but
 * the status messages, which clients wait for. */
bool message_is_expendable(const struct message *message);

/* Tells requests apart by the session and msg_id in their header. A request's header and its
 * replies' parent give the same key. */
uint64_t message_key(struct bytes header);
