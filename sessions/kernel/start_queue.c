#include "sessions/kernel/start_queue.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"

/* It lasts while it has tickets. */
struct owner_starts {
    TAILQ_ENTRY(owner_starts) entry;
    char *owner;
    size_t inside;
    size_t crowd;
    TAILQ_HEAD(, ticket) waiting;
};

struct start_queue {
    size_t width;
    size_t inside;
    size_t crowd;
    TAILQ_HEAD(, owner_starts) queues; /* the one that was served last comes last */
    size_t queue_count;
    struct timer *timer;
};

static bool has_turn(const struct start_queue *start_queue, const struct owner_starts *queue)
{
    if (TAILQ_EMPTY(&queue->waiting))
        return false;
    if (queue->inside == 0)
        return start_queue->inside < 2 * start_queue->width;
    return start_queue->inside < start_queue->width &&
           (queue->inside + 1) * start_queue->queue_count <= start_queue->width;
}

static struct owner_starts *choose_queue(const struct start_queue *start_queue)
{
    struct owner_starts *chosen = NULL;
    struct owner_starts *queue;

    TAILQ_FOREACH (queue, &start_queue->queues, entry) {
        if (has_turn(start_queue, queue) && (!chosen || queue->inside < chosen->inside))
            chosen = queue;
    }
    return chosen;
}

static void admit(void *context)
{
    struct start_queue *start_queue = context;

    for (struct owner_starts *queue; (queue = choose_queue(start_queue));) {
        struct ticket *ticket = TAILQ_FIRST(&queue->waiting);

        TAILQ_REMOVE(&queue->waiting, ticket, entry);
        TAILQ_REMOVE(&start_queue->queues, queue, entry);
        TAILQ_INSERT_TAIL(&start_queue->queues, queue, entry);
        ticket->is_inside = true;
        queue->inside++;
        start_queue->inside++;
        ticket->admitted(ticket->context);
    }
}

struct start_queue *start_queue_new(struct event_base *loop, size_t width)
{
    struct start_queue *start_queue = alloc_zeroed(sizeof(*start_queue));

    start_queue->width = width;
    TAILQ_INIT(&start_queue->queues);
    start_queue->timer = timer_new(loop, admit, start_queue);
    return start_queue;
}

void start_queue_free(struct start_queue *start_queue)
{
    if (!start_queue)
        return;
    timer_free(start_queue->timer);
    free(start_queue);
}

static struct owner_starts *find_queue(const struct start_queue *start_queue, const char *owner)
{
    struct owner_starts *queue;

    TAILQ_FOREACH (queue, &start_queue->queues, entry) {
        if (owner && queue->owner ? strcmp(queue->owner, owner) == 0 : queue->owner == owner)
            break;
    }
    return queue;
}

static struct owner_starts *add_queue(struct start_queue *start_queue, const char *owner)
{
    struct owner_starts *queue = alloc_zeroed(sizeof(*queue));

    queue->owner = alloc_string(owner);
    TAILQ_INIT(&queue->waiting);
    TAILQ_INSERT_TAIL(&start_queue->queues, queue, entry);
    start_queue->queue_count++;
    return queue;
}

void start_queue_enter(struct start_queue *start_queue, struct ticket *ticket, const char *owner)
{
    start_queue_leave(start_queue, ticket);
    ticket->queue = find_queue(start_queue, owner) ?: add_queue(start_queue, owner);
    ticket->queue->crowd++;
    start_queue->crowd++;
    TAILQ_INSERT_TAIL(&ticket->queue->waiting, ticket, entry);
    timer_start(start_queue->timer, 0);
}

void start_queue_leave(struct start_queue *start_queue, struct ticket *ticket)
{
    struct owner_starts *queue = TAKE(ticket->queue);

    if (!queue)
        return;
    if (ticket->is_inside) {
        queue->inside--;
        start_queue->inside--;
    } else {
        TAILQ_REMOVE(&queue->waiting, ticket, entry);
    }
    ticket->is_inside = false;
    start_queue->crowd--;
    if (--queue->crowd == 0) {
        TAILQ_REMOVE(&start_queue->queues, queue, entry);
        start_queue->queue_count--;
        free(queue->owner);
        free(queue);
    }
    timer_start(start_queue->timer, 0);
}

size_t start_queue_length(const struct start_queue *start_queue)
{
    return start_queue->crowd;
}

size_t start_queue_length_of(const struct start_queue *start_queue, const char *owner)
{
    const struct owner_starts *queue = find_queue(start_queue, owner);

    return queue ? queue->crowd : 0;
}

bool start_queue_is_filled_by(const struct start_queue *start_queue, const char *owner)
{
    return start_queue_length_of(start_queue, owner) >= start_queue->width;
}

bool start_queue_wants_spare(const struct start_queue *start_queue)
{
    return start_queue->crowd == 0 ||
           (start_queue->crowd > start_queue->width && !find_queue(start_queue, NULL));
}
