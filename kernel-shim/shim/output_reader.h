#pragma once

#include <event2/event.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"
#include "protocol/base/rights.h"

/* Reads what a jailed process writes to a pipe or a terminal. It lives in its owner: set the first
 * three members, and zero the rest. Each function accepts a reader that was never opened. */
struct output_reader {
    /* Empty `bytes` mean that no writer is left. It must not close the reader. */
    void (*on_bytes)(struct output_reader *reader, struct bytes bytes);
    void *context;
    unsigned stream; /* for the owner: 0 for standard output, and 1 for standard error */
    int fd;
    struct watch *watch; /* set while it is open */
    bool ended;
};

/* Takes over `fd`, which must not block. */
void output_reader_open(struct output_reader *reader, struct event_base *loop, int fd);

/* Makes a pipe to read, and appends its other end to `child_fds`. */
bool output_reader_open_pipe(struct output_reader *reader, struct event_base *loop,
                             struct rights *child_fds, struct error *err);

void output_reader_close(struct output_reader *reader);

void output_reader_set_paused(struct output_reader *reader, bool paused);

/* Passes on all that had been written when it was called, even if the reader is paused. */
void output_reader_drain(struct output_reader *reader);
