#include "sessions/executions/saving.h"

#include <errno.h>

#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/executions/pending_writes.h"
#include "sessions/kernel/public.h"

/* Output waits this long, or until there is this much, so that a flood makes few writes. */
#define SAVE_BYTES (256 * KIB)

enum {
    SAVE_MS = 25
};

/* Takes over a finished execution that the store has no room for. */
static void leave_in_pending_writes(struct kernel_queue *queue, struct execution *execution)
{
    queue->common->has_pending_writes = true;
    pending_writes_add_execution(queue->common->pending_writes, execution);
}

bool saving_write(struct kernel_queue *queue, struct execution *execution, struct error *err)
{
    bool was_failing = execution->retry_at_ms != 0;

    if (execution_save(execution, queue->common->part->store, err))
        return true;
    if (!was_failing)
        log_error(queue->common->part->record->id.text, "record an execution: %s", err->message);
    return false;
}

static void save_progress(struct kernel_queue *queue, struct execution *execution)
{
    struct watcher *next;
    struct error err;

    if (!execution_is_due(execution) || !saving_write(queue, execution, &err)) {
        if (execution->is_dirty && !timer_is_running(queue->save_timer))
            timer_start(queue->save_timer, SAVE_MS);
        return;
    }
    for (struct watcher *watcher = LIST_FIRST(&execution->watchers); watcher; watcher = next) {
        next = LIST_NEXT(watcher, entry);
        watcher->on_progress(false, NULL, watcher->context);
    }
}

void saving_schedule(struct kernel_queue *queue, struct execution *execution)
{
    if (execution->recording.pending_bytes >= SAVE_BYTES)
        save_progress(queue, execution);
    if (!timer_is_running(queue->save_timer))
        timer_start(queue->save_timer, SAVE_MS);
}

bool saving_flush(struct kernel_queue *queue)
{
    struct execution *execution;
    bool is_saved = true;

    while ((execution = TAILQ_FIRST(&queue->late))) {
        TAILQ_REMOVE(&queue->late, execution, entry);
        save_progress(queue, execution);
        if (execution->is_dirty)
            leave_in_pending_writes(queue, execution);
        else
            execution_free(execution);
    }
    TAILQ_FOREACH (execution, &queue->sent, entry) {
        save_progress(queue, execution);
        is_saved &= !execution->is_dirty;
    }
    return is_saved;
}

/* However it ended, a seed that it has not used ends with it. */
void saving_announce(struct kernel_queue *queue, struct execution *execution,
                     const struct error *failure)
{
    struct watcher *watcher;

    if (execution->seed.text[0])
        seed_end(queue->common->sandbox, execution->seed);
    while ((watcher = LIST_FIRST(&execution->watchers))) {
        watcher_remove(watcher);
        watcher->on_progress(true, failure, watcher->context);
    }
    queue->common->on_finish(execution, queue->common->context);
    if (failure && failure->errnum == ENOSPC)
        leave_in_pending_writes(queue, execution);
    else
        execution_free(execution);
}

/* Results are stored in the order in which they came about, where there is room to. */
void saving_conclude(struct kernel_queue *queue, struct execution *execution)
{
    struct error err;

    if (queue->common->has_pending_writes)
        pending_writes_settle(queue->common->pending_writes, &err);
    saving_announce(queue, execution, saving_write(queue, execution, &err) ? NULL : &err);
}
