#include "sessions/executions/barrier.h"

#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"
#include "sessions/executions/runner_state.h"

enum {
    MAX_BARRIERS = 256
};

static bool has_any_until(const struct kernel_queue *queue, uint64_t order)
{
    const struct execution *execution;

    TAILQ_FOREACH (execution, &queue->sent, entry) {
        if (execution->order <= order)
            return true;
    }
    execution = TAILQ_FIRST(&queue->waiting);
    return execution && execution->order <= order;
}

void runner_review_barrier(void *context)
{
    struct runner *runner = context;
    struct barrier *barrier = TAILQ_FIRST(&runner->barriers);
    const struct kernel_queue *queue;

    if (!barrier || barrier->is_reached)
        return;
    LIST_FOREACH (queue, &runner->queues, entry) {
        if (!barrier->is_impatient && has_any_until(queue, barrier->after_order))
            return;
    }
    barrier->is_reached = true;
    barrier->reached(barrier->context);
}

bool runner_raise(struct runner *runner, struct barrier *barrier, struct error *err)
{
    if (runner->barrier_count == MAX_BARRIERS)
        return error_set(err, ERROR_UNAVAILABLE,
                         "%d forks and checkpoints already wait for the session", MAX_BARRIERS);
    barrier->runner = runner;
    barrier->after_order = runner->last_order;
    TAILQ_INSERT_TAIL(&runner->barriers, barrier, entry);
    runner->barrier_count++;
    timer_start(runner->barrier_review, 0);
    return true;
}

void barrier_lower(struct barrier *barrier)
{
    struct runner *runner = TAKE(barrier->runner);

    if (!runner)
        return;
    TAILQ_REMOVE(&runner->barriers, barrier, entry);
    runner->barrier_count--;
    timer_start(runner->barrier_review, 0);
    timer_start(runner->dispatch, 0);
}
