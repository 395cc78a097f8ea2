#include "sessions/kernel/internal_requests.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"

const struct author internal_requests_author = {"cellblock-aside"};

void internal_requests_init(struct internal_requests *internal_requests)
{
    *internal_requests = (struct internal_requests){0};
    observers_init(&internal_requests->askers);
}

void internal_requests_clear(struct internal_requests *internal_requests)
{
    observers_clear(&internal_requests->askers);
    blob_release(TAKE(internal_requests->last_cell));
}

bool is_internal_request(struct bytes header)
{
    return json_raw_says(json_raw_member(header, "session"), internal_requests_author.session);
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
    return json_raw_member(message_field(message, PART_CONTENT, "data"),
                           INTERNAL_REQUESTS_ANSWER_TYPE)
               .len == 0;
}

bool internal_requests_take(struct internal_requests *internal_requests, struct message *message,
                            struct observers *clients)
{
    if (!is_internal_request(message->parts[PART_PARENT])) {
        if (message_is(message, "execute_input")) {
            blob_release(internal_requests->last_cell);
            internal_requests->last_cell = blob_copy(message->parts[PART_PARENT]);
        }
        return false;
    }

    if (!is_background_output(message)) {
        observers_tell_message(&internal_requests->askers, message, 0);
    } else if (internal_requests->last_cell) {
        struct error ignored;
        AUTO_MESSAGE struct message *refiled = message_with_part(
            message, PART_PARENT, blob_bytes(internal_requests->last_cell), &ignored);

        if (refiled)
            observers_tell_message(clients, refiled, 0);
    }
    return true;
}
