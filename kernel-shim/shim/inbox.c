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

bool inbox_add(struct inbox *inbox, struct inbox_item item, struct error *err)
{
    enum channel channel = item.message->channel;
    bool urgent =
        STAILQ_EMPTY(&inbox->channels[channel]) && message_size(item.message) <= URGENT_BYTES;

    if (inbox->bytes >= MAX_BYTES && !urgent) {
        return error_set(err, ERROR_UNAVAILABLE, "%zu MiB of requests already wait for the kernel",
                         MAX_BYTES / MIB);
    }

    struct inbox_item *kept = alloc_zeroed(sizeof(*kept));
    *kept = item;
    message_retain(kept->message);
    inbox->bytes += message_size(kept->message);
    STAILQ_INSERT_TAIL(&inbox->channels[channel], kept, entry);
    return true;
}

void inbox_offer(struct inbox *inbox, bool (*take)(const struct inbox_item *item, void *context),
                 void *context)
{
    for (size_t i = 0; i < CHANNEL_COUNT; i++) {
        struct inbox_item *item;

        while ((item = STAILQ_FIRST(&inbox->channels[i])) && take(item, context)) {
            STAILQ_REMOVE_HEAD(&inbox->channels[i], entry);
            inbox->bytes -= message_size(item->message);
            message_release(item->message);
            free(item);
        }
    }
}
