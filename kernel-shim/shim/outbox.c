#include "kernel-shim/shim/outbox.h"

#include "protocol/base/alloc.h"

static void emit(struct outbox *outbox, struct message *message, uint64_t client)
{
    struct frame_header header = {
        .type = EVENT_MESSAGE, .target = outbox->kernel_number, .client = client};

    uplink_emit(outbox->uplink, (struct frame){header, message->packed});
}

void outbox_send(struct outbox *outbox, struct message *message, uint64_t client)
{
    if (!uplink_has_room(outbox->uplink, message_is_expendable(message))) {
        if (outbox->dropped++ == 0)
            outbox->dropped_parent = blob_copy(message->parts[PART_PARENT]);
        return;
    }
    if (outbox->dropped > 0) {
        AUTO_MESSAGE struct message *notice = compose_mark(
            compose_notice(&outbox->author, blob_bytes(outbox->dropped_parent),
                           "%zu messages were left out while the gateway was not reading.",
                           outbox->dropped),
            MARK_LEFT_OUT);

        emit(outbox, notice, 0);
        outbox_clear(outbox);
    }
    emit(outbox, message, client);
}

void outbox_publish(struct outbox *outbox, struct message *message)
{
    outbox_send(outbox, message, 0);
    message_release(message);
}

struct addressee {
    struct outbox *outbox;
    uint64_t client;
};

static void send_to(struct message *message, void *context)
{
    const struct addressee *addressee = context;

    outbox_send(addressee->outbox, message, addressee->client);
}

void outbox_fail(struct outbox *outbox, enum channel channel, struct bytes request_header,
                 uint64_t client, const char *ename, const char *evalue)
{
    compose_failure(&outbox->author, channel, request_header, ename, evalue, send_to,
                    &(struct addressee){outbox, client});
}

void outbox_clear(struct outbox *outbox)
{
    blob_release(TAKE(outbox->dropped_parent));
    outbox->dropped = 0;
}
