#pragma once

#include <event2/event.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"
#include "protocol/base/rights.h"

/* Reads what a jailed process writes to a pipe or a terminal. It lives in its owner: set the first
 * three members, and zero the rest. Each function accepts a tap that was never opened. */
struct tap {
    /* Empty `bytes` mean that no writer is left. It must not close the tap. */
    void (*on_bytes)(struct tap *tap, struct bytes bytes);
    void *context;
    unsigned stream; /* for the owner: 0 for standard output, and 1 for standard error */
    int fd;
    struct watch *watch; /* set while it is open */
    bool ended;
};

/* Takes over `fd`, which must not block. */
void tap_open(struct tap *tap, struct event_base *loop, int fd);

/* Makes a pipe to read, and appends its other end to `child_fds`. */
bool tap_open_pipe(struct tap *tap, struct event_base *loop, struct rights *child_fds,
                   struct error *err);

void tap_close(struct tap *tap);

void tap_set_paused(struct tap *tap, bool paused);

/* Passes on all that had been written when it was called, even if the tap is paused. */
void tap_drain(struct tap *tap);
