#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/queue.h>

/* Lets a few kernels start at a time. Starting is all CPU, so a crowd that started together would
 * all be late.
 *
 * Each owner has a queue of its own, and those with kernels to start share the gate's width evenly.
 * An owner with no kernel inside need not wait for another's to leave, until twice the width are
 * in. An owner is a token's name, or NULL for the pool of spares. */
struct gate;

/* Lives in whatever waits. Set the first two members, and zero the rest. */
struct ticket {
    void (*admitted)(void *context);
    void *context;
    TAILQ_ENTRY(ticket) entry;
    struct gate_queue *queue; /* while it waits or is inside */
    bool is_inside;
};

struct gate *gate_new(struct event_base *loop, size_t width);

/* Every ticket must have left. */
void gate_free(struct gate *gate);

/* `admitted` runs from the loop, never from within this call. */
void gate_enter(struct gate *gate, struct ticket *ticket, const char *owner);

/* Accepts a ticket in any state. */
void gate_leave(struct gate *gate, struct ticket *ticket);

/* Those inside and those waiting: everyone's, or one owner's. */
size_t gate_crowd(const struct gate *gate);
size_t gate_crowd_of(const struct gate *gate, const char *owner);

/* Whether the owner's kernels would fill it by themselves. Such an owner gets no spare. */
bool gate_is_filled_by(const struct gate *gate, const char *owner);

/* Whether to start a spare now: when it delays nobody, or when the gate is full, so that an owner
 * who comes meanwhile finds one. */
bool gate_wants_spare(const struct gate *gate);
