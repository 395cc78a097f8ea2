#pragma once

#include "sessions/kernel/introspection/query.h"

/* The whole of a cell's result, as the cell left it, in Arrow's streaming format. Its reader sets
 * the pace, and other requests reach the kernel between pieces. The bytes are the kernel's, and
 * unchecked. */
struct arrow_reader;

enum {
    /* For each piece. It is less than the silence that clients put up with. */
    ARROW_TIMEOUT_S = 100,
    ARROW_MAX_PIECE_BYTES = 512 * 1024,
};

#define ARROW_MAX_BYTES ((int64_t)8 << 30)

struct arrow_request {
    struct bytes execution; /* its id, as table_fetch got it */
    int64_t execution_count;
    int64_t message_bytes; /* the session's limit */
};

/* `on_piece` runs from the loop, once for this call and once for each arrow_read_more. It gets an
 * error as from query_send, or else a piece, which is empty at the end. It may free the reader.
 * Returns NULL, without calling it, on failure. */
struct arrow_reader *arrow_read(struct kernel *kernel, const struct arrow_request *request,
                                void (*on_piece)(struct bytes piece, const struct error *err,
                                                 void *context),
                                void *context, struct error *err);

/* Does nothing while a piece is on its way. Fails if the kernel has ended meanwhile. */
bool arrow_read_more(struct arrow_reader *reader, struct error *err);

/* Accepts NULL. */
void arrow_reader_free(struct arrow_reader *reader);
