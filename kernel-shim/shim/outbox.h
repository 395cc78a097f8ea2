#pragma once

#include "kernel-shim/shim/uplink.h"
#include "protocol/jupyter/compose.h"

/* One kernel's messages on their way to the gateway. When the journal has no room they are
 * counted, and a notice takes their place. Starts with its first two members set. */
struct outbox {
    struct uplink *uplink;
    uint32_t kernel_number;
    struct author author;
    size_t dropped;
    struct blob *dropped_parent;
};

void outbox_send(struct outbox *outbox, struct message *message, uint64_t client);

/* The same, but consumes a message for everyone. */
void outbox_publish(struct outbox *outbox, struct message *message);

/* Answers a request with an error, in the kernel's stead. */
void outbox_fail(struct outbox *outbox, enum channel channel, struct bytes request_header,
                 uint64_t client, const char *ename, const char *evalue);

void outbox_clear(struct outbox *outbox);
