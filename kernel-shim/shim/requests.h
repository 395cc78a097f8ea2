#pragma once

#include <event2/event.h>

#include "kernel-shim/shim/deadline.h"
#include "kernel-shim/shim/outbox.h"

/* The requests that a kernel has been sent and has not finished. It routes each reply to the
 * client that asked, holds code to its time and output limits, and sees to it that no request is
 * left without an answer. */
struct ledger;

enum overrun {
    OVERRUN_DEADLINE, /* code has used up its time */
    OVERRUN_GRACE,    /* and has still not stopped */
};

struct ledger *ledger_new(struct deadlines *clock, struct outbox *outbox, size_t output_bytes,
                          void (*on_overrun)(enum overrun overrun, void *context), void *context);
void ledger_free(struct ledger *ledger);

/* Whether another request can be entered. To make room, it may fail the oldest that is not code. */
bool ledger_has_room(struct ledger *ledger);

/* Notes a message that has gone to the kernel. `timeout_ms` is 0 for no limit. */
void ledger_enter(struct ledger *ledger, const struct message *message, uint64_t client,
                  uint32_t timeout_ms);

/* Passes a kernel's message to the outbox. */
void ledger_relay(struct ledger *ledger, struct message *message);

/* Shows text as a stream of the code that is running, if there is any. */
void ledger_relay_text(struct ledger *ledger, const char *stream, struct bytes text);

/* Tells the client most likely to be waiting for it that a message could not be relayed.
 * `headers` may be NULL. */
void ledger_report_fault(struct ledger *ledger, enum channel channel, const struct message *headers,
                         const char *fault);

/* IOPub has lost messages, so an idle status may never come. */
void ledger_expect_no_idle(struct ledger *ledger);

/* Emits EVENT_REQUEST_ABANDONED for each request without a reply, and forgets them all. */
void ledger_abandon(struct ledger *ledger);

bool ledger_is_running_code(const struct ledger *ledger);

/* Emits EVENT_REPORT_CELL for each request to run code. */
void ledger_report(const struct ledger *ledger);
