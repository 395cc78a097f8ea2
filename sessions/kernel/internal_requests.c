#include "sessions/kernel/internal_requests.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"

const struct author asides_author = {"cellblock-aside"};

void asides_init(struct asides *asides)
{
    *asides = (struct asides){0};
    observers_init(&asides->askers);
}

void asides_clear(struct asides *asides)
{
    observers_clear(&asides->askers);
    blob_release(TAKE(asides->last_cell));
}

bool asides_include(struct bytes header)
{
    return json_raw_says(json_raw_member(header, "session"), asides_author.session);
}

static bool is_background_output(const struct message *message)
{
    static const char *const own_types[] = {"status", "execute_input", "execute_result", "error"};

    if (message->channel != CHANNEL_IOPUB)
        return false;
    for (size_t i = 0; i < ARRAY_LEN(own_types); i++) {
        if (message_is(message, own_types[i]))
            return false;
    }
    return json_raw_member(message_field(message, PART_CONTENT, "data"), ASIDES_ANSWER_TYPE).len ==
           0;
}

bool asides_take(struct asides *asides, struct message *message, struct observers *clients)
{
    if (!asides_include(message->parts[PART_PARENT])) {
        if (message_is(message, "execute_input")) {
            blob_release(asides->last_cell);
            asides->last_cell = blob_copy(message->parts[PART_PARENT]);
        }
        return false;
    }

    if (!is_background_output(message)) {
        observers_tell_message(&asides->askers, message, 0);
    } else if (asides->last_cell) {
        struct error ignored;
        AUTO_MESSAGE struct message *refiled =
            message_with_part(message, PART_PARENT, blob_bytes(asides->last_cell), &ignored);

        if (refiled)
            observers_tell_message(clients, refiled, 0);
    }
    return true;
}
