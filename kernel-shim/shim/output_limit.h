#pragma once

#include "kernel-shim/shim/tail.h"
#include "protocol/jupyter/compose.h"

/* Holds one execution's stdout and stderr to a number of bytes each. Past that, the client gets a
 * notice at once, and the end of the text when the execution finishes. Starts as {0}. */
struct output_limit {
    struct stream_use {
        size_t passed;
        struct tail held;
    } streams[2];
};

/* Where the messages go, and in whose name the added ones are written. */
struct output_sink {
    const struct author *author;
    void (*deliver)(struct message *message, void *context);
    void *context;
};

/* Delivers a stream message, or as much of it as fits. */
void output_limit_pass(struct output_limit *limit, size_t max_bytes, struct message *stream,
                       const struct output_sink *sink);

/* Delivers what was held back. */
void output_limit_finish(struct output_limit *limit, struct bytes request_header,
                         const struct output_sink *sink);

void output_limit_clear(struct output_limit *limit);
