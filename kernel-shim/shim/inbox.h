#pragma once

#include <sys/queue.h>

#include "protocol/jupyter/message.h"

/* Clients' messages that wait for a kernel to start or catch up. Each channel keeps its order,
 * and none waits for another: a full shell never holds back an interrupt. */
struct inbox {
    STAILQ_HEAD(, inbox_item) channels[CHANNEL_COUNT];
    size_t bytes;
};

struct inbox_item {
    STAILQ_ENTRY(inbox_item) entry;
    struct message *message;
    uint64_t client;
    uint32_t timeout_ms;
};

void inbox_init(struct inbox *inbox);

/* Retains the message. Fails when the inbox is full. */
bool inbox_add(struct inbox *inbox, struct inbox_item item, struct error *err);

/* Offers each channel's messages in turn, removing them for as long as `take` returns true. */
void inbox_offer(struct inbox *inbox, bool (*take)(const struct inbox_item *item, void *context),
                 void *context);
