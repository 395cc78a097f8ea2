#pragma once

#include <event2/event.h>

#include "kernel-shim/shim/deadline.h"
#include "kernel-shim/shim/outbox.h"

/* The requests that a kernel has been sent and has not finished. It routes each reply to the
 * client that asked, holds code to its time and output limits, and sees to it that no request is
 * left without an answer. */
struct requests;

enum overrun {
    OVERRUN_DEADLINE, /* code has used up its time */
    OVERRUN_GRACE,    /* and has still not stopped */
};

/* `output_bytes` outlives it, and may change. */
struct requests *requests_new(struct deadlines *clock, struct outbox *outbox,
                              const size_t *output_bytes,
                              void (*on_overrun)(enum overrun overrun, void *context),
                              void *context);
void requests_free(struct requests *requests);

/* Whether another request can be entered. To make room, it may fail the oldest that is not code. */
bool requests_has_room(struct requests *requests);

/* Notes a message that has gone to the kernel. `timeout_ms` is 0 for no limit. */
void requests_enter(struct requests *requests, const struct message *message, uint64_t client,
                    uint32_t timeout_ms);

/* Passes a kernel's message to the outbox. */
void requests_relay(struct requests *requests, struct message *message);

/* Shows text as a stream of the code that is running, if there is any. */
void requests_relay_text(struct requests *requests, const char *stream, struct bytes text);

/* Tells the client most likely to be waiting for it that a message could not be relayed.
 * `headers` may be NULL. */
void requests_report_fault(struct requests *requests, enum channel channel,
                           const struct message *headers, const char *fault);

/* IOPub has lost messages, so an idle status may never come. */
void requests_expect_no_idle(struct requests *requests);

/* Emits EVENT_REQUEST_ABANDONED for each request without a reply, and forgets them all. */
void requests_abandon(struct requests *requests);

bool requests_is_running_code(const struct requests *requests);

/* Emits EVENT_REPORT_CELL for each request to run code. */
void requests_report(const struct requests *requests);
