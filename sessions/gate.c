#include "sessions/gate.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"

struct gate {
    size_t width;
    size_t inside;
    size_t crowd;
    TAILQ_HEAD(, ticket) queue;
    struct timer *timer;
};

static void admit(void *context)
{
    struct gate *gate = context;
    struct ticket *ticket;

    while (gate->inside < gate->width && (ticket = TAILQ_FIRST(&gate->queue))) {
        TAILQ_REMOVE(&gate->queue, ticket, entry);
        ticket->state = TICKET_INSIDE;
        gate->inside++;
        ticket->admitted(ticket->context);
    }
}

struct gate *gate_new(struct event_base *loop, size_t width)
{
    struct gate *gate = alloc_zeroed(sizeof(*gate));

    gate->width = width;
    TAILQ_INIT(&gate->queue);
    gate->timer = timer_new(loop, admit, gate);
    return gate;
}

void gate_free(struct gate *gate)
{
    if (!gate)
        return;
    timer_free(gate->timer);
    free(gate);
}

void gate_enter(struct gate *gate, struct ticket *ticket)
{
    gate_leave(gate, ticket);
    ticket->state = TICKET_WAITING;
    gate->crowd++;
    TAILQ_INSERT_TAIL(&gate->queue, ticket, entry);
    timer_start(gate->timer, 0);
}

void gate_leave(struct gate *gate, struct ticket *ticket)
{
    if (ticket->state == TICKET_UNUSED)
        return;
    if (ticket->state == TICKET_WAITING)
        TAILQ_REMOVE(&gate->queue, ticket, entry);
    else
        gate->inside--;
    gate->crowd--;
    ticket->state = TICKET_UNUSED;
    timer_start(gate->timer, 0);
}

size_t gate_crowd(const struct gate *gate)
{
    return gate->crowd;
}
