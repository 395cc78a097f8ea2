#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/queue.h>

/* Lets a few kernels start at a time, in order of arrival. Starting is all CPU, so a crowd that
 * started together would all be late. */
struct gate;

/* Lives in whatever waits. Set the first two members, and zero the rest. */
struct ticket {
    void (*admitted)(void *context);
    void *context;
    TAILQ_ENTRY(ticket) entry;
    enum {
        TICKET_UNUSED,
        TICKET_WAITING,
        TICKET_INSIDE
    } state;
};

struct gate *gate_new(struct event_base *loop, size_t width);
void gate_free(struct gate *gate);

/* `admitted` runs from the loop, never from within this call. */
void gate_enter(struct gate *gate, struct ticket *ticket);

/* Accepts a ticket in any state. */
void gate_leave(struct gate *gate, struct ticket *ticket);

/* Those inside and those waiting. */
size_t gate_crowd(const struct gate *gate);
