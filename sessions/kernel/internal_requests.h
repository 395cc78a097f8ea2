#pragma once

#include "protocol/jupyter/compose.h"
#include "sessions/kernel/observers.h"

/* Keeps what cellblock asks a kernel, and what the kernel answers, from the kernel's clients. */

/* A display that carries this type is an answer, and no output. */
#define INTERNAL_REQUESTS_ANSWER_TYPE "application/vnd.cellblock.answer"

/* Requests that are written under this name are internal requests. */
extern const struct author internal_requests_author;

struct internal_requests {
    struct observers askers;
    struct blob *last_cell; /* the header of the latest code that a client ran */
};

void internal_requests_init(struct internal_requests *internal_requests);
void internal_requests_clear(struct internal_requests *internal_requests);

/* `header` is a request's header, or the parent of a message from the kernel. */
bool is_internal_request(struct bytes header);

/* Returns false, for the caller to pass on, unless `message` follows from an internal request.
 *
 * A kernel files what its background tasks write under the latest request, whatever that was. Such
 * output still goes to `clients`, as the latest cell's. */
bool internal_requests_take(struct internal_requests *internal_requests, struct message *message,
                            struct observers *clients);
