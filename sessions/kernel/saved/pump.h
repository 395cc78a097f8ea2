#pragma once

#include <event2/event.h>
#include <stdint.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"

/* A thread that moves bytes between a file and a socket whose other end is in a jail. It has a
 * thread to itself because the jail sets its pace. */
struct pump;

enum pump_mode {
    PUMP_RECEIVE,     /* appends what comes until its end, and then syncs the file */
    PUMP_SEND_ALL,    /* sends the whole file */
    PUMP_SEND_RANGES, /* answers requests: an offset and a length, of 8 little-endian bytes each */
};

struct pump_plan {
    enum pump_mode mode;
    int file;              /* it stays the caller's */
    int64_t max_bytes;     /* to receive */
    struct bytes greeting; /* static, and sent first */

    /* Runs once, from the loop, and may free the pump. A jail that hangs up is no failure. */
    void (*done)(int64_t bytes_received, const struct error *err, void *context);
    void *context;
};

/* `far_end` gets the jail's end of the socket, for the caller to close. */
struct pump *pump_start(struct event_base *loop, struct pump_plan plan, int *far_end,
                        struct error *err);

/* Hangs up, and does not wait: a write to the file may still be under way. Accepts NULL. */
void pump_free(struct pump *pump);
