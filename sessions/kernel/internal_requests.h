#pragma once

#include "protocol/jupyter/compose.h"
#include "sessions/kernel/observers.h"

/* Keeps what cellblock asks a kernel, and what the kernel answers, from the kernel's clients. */

/* A display that carries this type is an answer, and no output. */
#define ASIDES_ANSWER_TYPE "application/vnd.cellblock.answer"

/* Requests that are written under this name are asides. */
extern const struct author asides_author;

struct asides {
    struct observers askers;
    struct blob *last_cell; /* the header of the latest code that a client ran */
};

void asides_init(struct asides *asides);
void asides_clear(struct asides *asides);

/* `header` is a request's header, or the parent of a message from the kernel. */
bool asides_include(struct bytes header);

/* Returns false, for the caller to pass on, unless `message` follows from an aside.
 *
 * A kernel files what its background tasks write under the latest request, whatever that was. Such
 * output still goes to `clients`, as the latest cell's. */
bool asides_take(struct asides *asides, struct message *message, struct observers *clients);
