#pragma once

#include <sys/queue.h>

#include "protocol/jupyter/message.h"

/* The cells that a kernel was sent and has not answered. The shim answers for a kernel that dies;
 * this is for when the shim itself does. Past a limit, the oldest are forgotten. */
struct inflight {
    TAILQ_HEAD(, inflight_cell) cells;
    size_t count;
};

void inflight_init(struct inflight *inflight);

/* Notes a client's message, if it is a cell. */
void inflight_add(struct inflight *inflight, const struct message *request, uint64_t client);

/* Notes a cell. */
void inflight_add_header(struct inflight *inflight, enum channel channel, struct bytes header,
                         uint64_t client);

/* Forgets the oldest cell with this header. */
void inflight_remove(struct inflight *inflight, struct bytes header);

/* Forgets every cell, oldest first, passing each to `fail` unless that is NULL. */
void inflight_clear(struct inflight *inflight,
                    void (*fail)(enum channel channel, struct bytes header, uint64_t client,
                                 void *context),
                    void *context);
