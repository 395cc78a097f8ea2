#include "kernel-shim/shim/inbox.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"

/* One message of any size is let in while the inbox holds less than this. */
#define MAX_BYTES (32 * MIB)

/* Control and stdin still have room when the shell has filled the inbox. */
#define URGENT_BYTES (4 * KIB)

void inbox_init(struct inbox *inbox)
{
    for (size_t i = 0; i < CHANNEL_COUNT; i++)
        STAILQ_INIT(&inbox->channels[i]);
    inbox->bytes = 0;
}

bool inbox_add(struct inbox *inbox, struct letter letter, struct error *err)
{
    enum channel channel = letter.message->channel;
    bool urgent =
        STAILQ_EMPTY(&inbox->channels[channel]) && message_size(letter.message) <= URGENT_BYTES;

    if (inbox->bytes >= MAX_BYTES && !urgent) {
        return error_set(err, ERROR_UNAVAILABLE, "%zu MiB of requests already wait for the kernel",
                         MAX_BYTES / MIB);
    }

    struct letter *kept = alloc_zeroed(sizeof(*kept));
    *kept = letter;
    message_retain(kept->message);
    inbox->bytes += message_size(kept->message);
    STAILQ_INSERT_TAIL(&inbox->channels[channel], kept, entry);
    return true;
}

void inbox_offer(struct inbox *inbox, bool (*take)(const struct letter *letter, void *context),
                 void *context)
{
    for (size_t i = 0; i < CHANNEL_COUNT; i++) {
        struct letter *letter;

        while ((letter = STAILQ_FIRST(&inbox->channels[i])) && take(letter, context)) {
            STAILQ_REMOVE_HEAD(&inbox->channels[i], entry);
            inbox->bytes -= message_size(letter->message);
            message_release(letter->message);
            free(letter);
        }
    }
}
