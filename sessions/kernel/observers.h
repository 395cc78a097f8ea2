#pragma once

#include <stdint.h>
#include <sys/queue.h>

#include "protocol/jupyter/message.h"

enum kernel_change {
    KERNEL_READY,  /* it has started, or restarted */
    KERNEL_EXITED, /* its process is gone, and every request to it has been answered */
    KERNEL_DEAD,   /* it will not start again by itself */
    KERNEL_GONE,   /* it is about to be freed, and drops its observers */
};

/* Lives in whatever follows a kernel. Set the first three members, and zero the rest. A callback
 * may add and remove observers, and call any function of the kernel or its session. */
struct observer {
    /* Optional. Except on IOPub, a message is for `client` alone. */
    void (*on_message)(struct message *message, uint64_t client, void *context);
    void (*on_change)(enum kernel_change change, void *context);
    void *context;
    TAILQ_ENTRY(observer) entry;
    struct observers *list;
};

struct observers {
    TAILQ_HEAD(, observer) all;
    struct round *rounds;
};

void observers_init(struct observers *list);
void observers_add(struct observers *list, struct observer *observer);
void observers_clear(struct observers *list);

/* Accepts one that is on no list. */
void observer_remove(struct observer *observer);

void observers_tell_message(struct observers *list, struct message *message, uint64_t client);
void observers_tell_change(struct observers *list, enum kernel_change change);
