#include "sessions/kernel/start_queue.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"

/* It lasts while it has tickets. */
struct gate_queue {
    TAILQ_ENTRY(gate_queue) entry;
    char *owner;
    size_t inside;
    size_t crowd;
    TAILQ_HEAD(, ticket) waiting;
};

struct gate {
    size_t width;
    size_t inside;
    size_t crowd;
    TAILQ_HEAD(, gate_queue) queues; /* the one that was served last comes last */
    size_t queue_count;
    struct timer *timer;
};

static bool has_turn(const struct gate *gate, const struct gate_queue *queue)
{
    if (TAILQ_EMPTY(&queue->waiting))
        return false;
    if (queue->inside == 0)
        return gate->inside < 2 * gate->width;
    return gate->inside < gate->width && (queue->inside + 1) * gate->queue_count <= gate->width;
}

static struct gate_queue *choose_queue(const struct gate *gate)
{
    struct gate_queue *chosen = NULL;
    struct gate_queue *queue;

    TAILQ_FOREACH (queue, &gate->queues, entry) {
        if (has_turn(gate, queue) && (!chosen || queue->inside < chosen->inside))
            chosen = queue;
    }
    return chosen;
}

static void admit(void *context)
{
    struct gate *gate = context;

    for (struct gate_queue *queue; (queue = choose_queue(gate));) {
        struct ticket *ticket = TAILQ_FIRST(&queue->waiting);

        TAILQ_REMOVE(&queue->waiting, ticket, entry);
        TAILQ_REMOVE(&gate->queues, queue, entry);
        TAILQ_INSERT_TAIL(&gate->queues, queue, entry);
        ticket->is_inside = true;
        queue->inside++;
        gate->inside++;
        ticket->admitted(ticket->context);
    }
}

struct gate *gate_new(struct event_base *loop, size_t width)
{
    struct gate *gate = alloc_zeroed(sizeof(*gate));

    gate->width = width;
    TAILQ_INIT(&gate->queues);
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

static struct gate_queue *find_queue(const struct gate *gate, const char *owner)
{
    struct gate_queue *queue;

    TAILQ_FOREACH (queue, &gate->queues, entry) {
        if (owner && queue->owner ? strcmp(queue->owner, owner) == 0 : queue->owner == owner)
            break;
    }
    return queue;
}

static struct gate_queue *add_queue(struct gate *gate, const char *owner)
{
    struct gate_queue *queue = alloc_zeroed(sizeof(*queue));

    queue->owner = alloc_string(owner);
    TAILQ_INIT(&queue->waiting);
    TAILQ_INSERT_TAIL(&gate->queues, queue, entry);
    gate->queue_count++;
    return queue;
}

void gate_enter(struct gate *gate, struct ticket *ticket, const char *owner)
{
    gate_leave(gate, ticket);
    ticket->queue = find_queue(gate, owner) ?: add_queue(gate, owner);
    ticket->queue->crowd++;
    gate->crowd++;
    TAILQ_INSERT_TAIL(&ticket->queue->waiting, ticket, entry);
    timer_start(gate->timer, 0);
}

void gate_leave(struct gate *gate, struct ticket *ticket)
{
    struct gate_queue *queue = TAKE(ticket->queue);

    if (!queue)
        return;
    if (ticket->is_inside) {
        queue->inside--;
        gate->inside--;
    } else {
        TAILQ_REMOVE(&queue->waiting, ticket, entry);
    }
    ticket->is_inside = false;
    gate->crowd--;
    if (--queue->crowd == 0) {
        TAILQ_REMOVE(&gate->queues, queue, entry);
        gate->queue_count--;
        free(queue->owner);
        free(queue);
    }
    timer_start(gate->timer, 0);
}

size_t gate_crowd(const struct gate *gate)
{
    return gate->crowd;
}

size_t gate_crowd_of(const struct gate *gate, const char *owner)
{
    const struct gate_queue *queue = find_queue(gate, owner);

    return queue ? queue->crowd : 0;
}

bool gate_is_filled_by(const struct gate *gate, const char *owner)
{
    return gate_crowd_of(gate, owner) >= gate->width;
}

bool gate_wants_spare(const struct gate *gate)
{
    return gate->crowd == 0 || (gate->crowd > gate->width && !find_queue(gate, NULL));
}
