#pragma once

#include <sys/queue.h>

#include "protocol/jupyter/message.h"

/* The cells that a kernel was sent and has not answered. The shim answers for a kernel that dies;
 * this is for when the shim itself does. Past a limit, the oldest are forgotten. */
struct unanswered {
    TAILQ_HEAD(, unanswered_cell) cells;
    size_t count;
};

void unanswered_init(struct unanswered *unanswered);

/* Notes a client's message, if it is a cell. */
void unanswered_add(struct unanswered *unanswered, const struct message *request, uint64_t client);

/* Notes a cell. */
void unanswered_add_header(struct unanswered *unanswered, enum channel channel, struct bytes header,
                           uint64_t client);

/* Forgets the oldest cell with this header. */
void unanswered_remove(struct unanswered *unanswered, struct bytes header);

/* Forgets every cell, oldest first, passing each to `fail` unless that is NULL. */
void unanswered_clear(struct unanswered *unanswered,
                      void (*fail)(enum channel channel, struct bytes header, uint64_t client,
                                   void *context),
                      void *context);
