#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/queue.h>

/* Lets a few kernels start at a time. Starting is all CPU, so a crowd that started together would
 * all be late.
 *
 * Each owner has a queue of its own, and those with kernels to start share the start queue's width
 * evenly. An owner with no kernel inside need not wait for another's to leave, until twice the
 * width are in. An owner is a token's name, or NULL for the pool of spares. */
struct start_queue;

/* Lives in whatever waits. Set the first two members, and zero the rest. */
struct ticket {
    void (*admitted)(void *context);
    void *context;
    TAILQ_ENTRY(ticket) entry;
    struct owner_starts *queue; /* while it waits or is inside */
    bool is_inside;
};

struct start_queue *start_queue_new(struct event_base *loop, size_t width);

/* Every ticket must have left. */
void start_queue_free(struct start_queue *start_queue);

/* `admitted` runs from the loop, never from within this call. */
void start_queue_enter(struct start_queue *start_queue, struct ticket *ticket, const char *owner);

/* Accepts a ticket in any state. */
void start_queue_leave(struct start_queue *start_queue, struct ticket *ticket);

/* Those inside and those waiting: everyone's, or one owner's. */
size_t start_queue_length(const struct start_queue *start_queue);
size_t start_queue_length_of(const struct start_queue *start_queue, const char *owner);

/* Whether the owner's kernels would fill it by themselves. Such an owner gets no spare. */
bool start_queue_is_filled_by(const struct start_queue *start_queue, const char *owner);

/* Whether to start a spare now: when it delays nobody, or when the start queue is full, so that an
 * owner who comes meanwhile finds one. */
bool start_queue_wants_spare(const struct start_queue *start_queue);
