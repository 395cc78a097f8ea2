#include "sessions/executions/aborting.h"

#include "protocol/base/timer.h"
#include "sessions/executions/saving.h"

enum {
    /* Aborted executions are stored so many at a time, with pauses for the loop's other work. */
    ABORTS_AT_ONCE = 128,
    ABORTS_PER_TURN = 24,
    ABORT_PAUSE_MS = 1,
};

void aborting_one(struct kernel_queue *queue, struct execution *execution)
{
    if (execution->state == STATE_SEEDING) {
        execution->is_cancelled = true; /* once the seed is there to be ended */
        return;
    }
    execution_take_step(execution, STEP_FINISH);
    execution->result.status = EXECUTION_ABORTED;
    saving_conclude(queue, execution);
}

/* They have never run, so there is nothing else to say of them. */
static bool save_as_aborted(struct store *store, const struct executions *list, struct error *err)
{
    struct execution *execution;

    TAILQ_FOREACH (execution, list, entry) {
        if (!store_write(store,
                         SQL("UPDATE executions SET status = 'aborted', plan = NULL, progress = "
                             "NULL WHERE key = ?",
                             SQL_INT(execution->key)),
                         err))
            return false;
    }
    return true;
}

/* One step of the store is far cheaper than one for each. Only by itself, though, can one that
 * fails wait for room. */
static void abort_withdrawn(struct kernel_queue *queue, size_t limit)
{
    struct executions some = TAILQ_HEAD_INITIALIZER(some);
    struct store *store = queue->common->part->store;
    struct execution *execution;
    struct error err;

    for (size_t i = 0; i < limit && (execution = TAILQ_FIRST(&queue->withdrawn)); i++) {
        execution_take_step(execution, STEP_FINISH);
        execution->result.status = EXECUTION_ABORTED;
        TAILQ_INSERT_TAIL(&some, execution, entry);
    }

    bool is_saved = !TAILQ_EMPTY(&some) && store_begin(store, &err) &&
                    store_finish(store, save_as_aborted(store, &some, &err), &err);
    while ((execution = TAILQ_FIRST(&some))) {
        TAILQ_REMOVE(&some, execution, entry);
        saving_announce(queue, execution,
                        is_saved || saving_write(queue, execution, &err) ? NULL : &err);
    }
    if (!TAILQ_EMPTY(&queue->withdrawn))
        timer_start(queue->abort_timer, ABORT_PAUSE_MS);
}

void aborting_continue(void *queue)
{
    abort_withdrawn(queue, ABORTS_PER_TURN);
}

static bool withdraw_from(struct executions *list, uint64_t batch)
{
    struct execution *next;
    bool has_any = false;

    for (struct execution *each = TAILQ_FIRST(list); each; each = next) {
        next = TAILQ_NEXT(each, entry);
        if (batch != 0 && each->options.batch != batch)
            continue;
        if (each->state == STATE_SEEDING) {
            aborting_one(each->queue, each);
        } else {
            execution_take_step(each, STEP_WITHDRAW);
            has_any = true;
        }
    }
    return has_any;
}

/* What a crash leaves of a batch is ruled out by its plans. The rest need a mark. */
void aborting_withdraw(struct kernel_queue *queue, uint64_t batch)
{
    bool has_any = withdraw_from(&queue->waiting, batch);

    has_any |= batch != 0 && withdraw_from(&queue->held, batch);
    if (!has_any)
        return;
    abort_withdrawn(queue, ABORTS_AT_ONCE);

    struct execution *last = TAILQ_LAST(&queue->withdrawn, executions);
    if (last && batch == 0) {
        last->after_crash = AFTER_CRASH_ABORT_EARLIER;
        saving_write(queue, last, &(struct error){0});
    }
}

void aborting_all(struct kernel_queue *queue)
{
    withdraw_from(&queue->waiting, 0);
    withdraw_from(&queue->held, 0);
    abort_withdrawn(queue, SIZE_MAX);
}
