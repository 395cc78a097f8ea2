#include "sessions/executions/runner_state.h"

#include <fcntl.h>
#include <search.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/executions/aborting.h"
#include "sessions/executions/barrier.h"
#include "sessions/executions/finishing.h"
#include "sessions/executions/pending_writes.h"
#include "sessions/executions/saving.h"
#include "sessions/workspace/public.h"

#define MAX_UNFINISHED_BYTES (64 * MIB)

enum {
    MAX_UNFINISHED = 20000
};

struct kernel_queue *runner_queue_of(const struct runner *runner, const struct kernel *kernel)
{
    struct kernel_queue *queue;

    LIST_FOREACH (queue, &runner->queues, entry) {
        if (queue->kernel == kernel)
            break;
    }
    return queue;
}

static bool has_earlier(const struct executions *list, const struct execution *execution)
{
    const struct execution *other;

    TAILQ_FOREACH (other, list, entry) {
        if (other->order >= execution->order)
            return false;
        if (other->options.batch == execution->options.batch)
            return true;
    }
    return false;
}

static bool may_send(const struct runner *runner, const struct kernel_queue *own)
{
    const struct execution *next = TAILQ_FIRST(&own->waiting);
    const struct barrier *barrier = TAILQ_FIRST(&runner->barriers);
    const struct kernel_queue *queue;

    if (!next || own->current || own->seed_query || (barrier && next->order > barrier->after_order))
        return false;
    LIST_FOREACH (queue, &runner->queues, entry) {
        if (next->options.batch != 0 &&
            ((queue->current && queue->current->options.batch == next->options.batch) ||
             has_earlier(&queue->waiting, next)))
            return false;
    }
    return true;
}

void runner_dispatch(void *context)
{
    struct runner *runner = context;
    struct kernel_queue *queue;

    while (runner->failed_count > 0)
        runner_abort_waiting(runner, NULL, runner->failed_batches[--runner->failed_count]);
    LIST_FOREACH (queue, &runner->queues, entry) {
        if (runner->failed_count == 0 && may_send(runner, queue))
            kernel_queue_send_next(queue);
    }
}

void runner_fail_batch(struct runner *runner, uint64_t batch)
{
    if (batch == runner->last_failed_batch)
        return;
    runner->last_failed_batch = batch;
    for (size_t i = 0; i < runner->failed_count; i++) {
        if (runner->failed_batches[i] == batch)
            return;
    }
    if (runner->failed_count < ARRAY_LEN(runner->failed_batches))
        runner->failed_batches[runner->failed_count++] = batch;
}

bool runner_is_aborting(const struct runner *runner)
{
    const struct kernel_queue *queue;

    LIST_FOREACH (queue, &runner->queues, entry) {
        if (!TAILQ_EMPTY(&queue->withdrawn))
            return true;
    }
    return runner->failed_count > 0;
}

static int compare_keys(const void *first, const void *second)
{
    const struct execution *a = first;
    const struct execution *b = second;

    return (a->key > b->key) - (a->key < b->key);
}

struct execution *runner_find(const struct runner *runner, int64_t key)
{
    struct execution **found =
        tfind(&(struct execution){.key = key}, &runner->by_key, compare_keys);

    return found && (*found)->state != STATE_FINISHED ? *found : NULL;
}

static void uncount(struct runner *runner, const struct execution *execution)
{
    tdelete(execution, &runner->by_key, compare_keys);
    runner->unfinished--;
    runner->unfinished_bytes -= execution->code_bytes;
}

static void on_finish(const struct execution *execution, void *context)
{
    struct runner *runner = context;
    bool is_as_meant =
        execution->result.status == EXECUTION_OK ||
        (execution->options.may_raise && execution->result.status == EXECUTION_ERROR);

    runner->handlers->on_finish(execution->result.status, execution->result.duration_us,
                                runner->context);
    uncount(runner, execution);
    if (execution->options.stops_batch && (!is_as_meant || execution->is_cancelled))
        runner_fail_batch(runner, execution->options.batch);
    if (runner->barrier_count > 0)
        timer_start(runner->barrier_review, 0);
    if (runner->unfinished > 0)
        timer_start(runner->dispatch, 0);
}

void runner_abort_waiting(struct runner *runner, const struct kernel *kernel, uint64_t batch)
{
    struct kernel_queue *queue;

    LIST_FOREACH (queue, &runner->queues, entry) {
        if (queue->kernel == kernel || batch != 0)
            aborting_withdraw(queue, queue->kernel == kernel ? 0 : batch);
    }
}

void runner_note_restart(struct runner *runner, const struct kernel *kernel)
{
    struct error err;

    if (!finishing_note_restart(runner_queue_of(runner, kernel), &err))
        log_warning(runner->part->record->id.text, "record a restart: %s", err.message);
}

void runner_inherit(struct runner *runner, const struct kernel *kernel, const struct runner *parent,
                    const struct kernel *parent_kernel)
{
    runner_queue_of(runner, kernel)->staging.gives_tables =
        runner_queue_of(parent, parent_kernel)->staging.gives_tables;
}

bool runner_check_room(const struct runner *runner, size_t count, size_t code_bytes,
                       struct error *err)
{
    bool could_fit = count <= MAX_UNFINISHED && code_bytes <= MAX_UNFINISHED_BYTES;

    if (!pending_writes_settle(runner->common.pending_writes, err))
        return false;
    return (runner->unfinished + count <= MAX_UNFINISHED &&
            runner->unfinished_bytes + code_bytes <= MAX_UNFINISHED_BYTES) ||
           error_set(err, could_fit ? ERROR_UNAVAILABLE : ERROR_TOO_LARGE,
                     "a session queues at most %d executions or %zu MiB of code", MAX_UNFINISHED,
                     MAX_UNFINISHED_BYTES / MIB);
}

void runner_count(struct runner *runner, struct execution *execution, size_t code_bytes)
{
    execution->code_bytes = code_bytes;
    runner->unfinished_bytes += code_bytes;
    runner->unfinished++;
    execution->order = ++runner->last_order;
    alloc_check(tsearch(execution, &runner->by_key, compare_keys));
}

void runner_forget(struct runner *runner, int64_t key)
{
    struct execution *execution = runner_find(runner, key);

    execution_take_step(execution, STEP_FINISH);
    uncount(runner, execution);
    execution_free(execution);
}

void runner_cancel(struct runner *runner, int64_t key)
{
    struct execution *execution = runner_find(runner, key);

    if (execution && execution_is_sent(execution))
        kernel_queue_cancel(execution->queue, execution);
    else if (execution && execution->state != STATE_WITHDRAWN)
        aborting_one(execution->queue, execution);
}

bool runner_watch(struct runner *runner, int64_t key, struct watcher *watcher)
{
    struct execution *execution = runner_find(runner, key);

    if (execution)
        LIST_INSERT_HEAD(&execution->watchers, watcher, entry);
    watcher->is_watching = execution != NULL;
    return watcher->is_watching;
}

struct host_calls *runner_calls(const struct runner *runner, int64_t key)
{
    const struct execution *execution = runner_find(runner, key);

    return execution ? execution->calls : NULL;
}

void watcher_remove(struct watcher *watcher)
{
    if (watcher->is_watching)
        LIST_REMOVE(watcher, entry);
    watcher->is_watching = false;
}

bool runner_save(struct runner *runner)
{
    bool is_saved = true;
    struct kernel_queue *queue;

    LIST_FOREACH (queue, &runner->queues, entry)
        is_saved &= saving_flush(queue);
    runner->common.has_pending_writes &= !pending_writes_are_settled(runner->common.pending_writes);
    return is_saved && !runner->common.has_pending_writes;
}

void runner_follow_kernel(struct runner *runner, struct kernel *kernel)
{
    struct kernel_queue *queue = kernel_queue_new(&runner->common, kernel);

    LIST_INSERT_HEAD(&runner->queues, queue, entry);
}

static struct changes *follow_workspace(const struct part_context *part, struct change_hub *hub)
{
    AUTO_FREE char *workspace = record_workspace_path(part->record, part->state);
    AUTO_CLOSE int workspace_fd = open(workspace, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *upper =
        overlay_upper((struct overlay_name){part->state, part->record->id.text, OVERLAY_WORKSPACE});
    struct changes *changes = changes_new(hub, workspace_fd);

    if (upper)
        changes_use_upper(changes, upper);
    return changes;
}

void runner_reopen_workspace(struct runner *runner, struct change_hub *change_hub)
{
    changes_free(runner->common.changes);
    runner->common.changes = follow_workspace(runner->part, change_hub);
}

struct runner *runner_new(const struct runner_parts *parts, const struct runner_handlers *handlers,
                          void *context)
{
    const struct part_context *part = parts->part;
    struct runner *runner = alloc_zeroed(sizeof(*runner));

    runner->part = part;
    runner->handlers = handlers;
    runner->context = context;
    runner->common = (struct queue_common){.part = part,
                                           .kernels = parts->kernels,
                                           .sandbox = parts->sandbox,
                                           .pending_writes = parts->pending_writes,
                                           .changes = follow_workspace(part, parts->change_hub),
                                           .on_finish = on_finish,
                                           .context = runner};
    runner->dispatch = timer_new(part->loop, runner_dispatch, runner);
    runner->barrier_review = timer_new(part->loop, runner_review_barrier, runner);
    TAILQ_INIT(&runner->barriers);
    TAILQ_INIT(&runner->feeders);
    return runner;
}

void runner_free(struct runner *runner)
{
    if (!runner)
        return;
    for (struct feeder *feeder; (feeder = TAILQ_FIRST(&runner->feeders));)
        feeder->abandon(feeder->context);
    changes_free(runner->common.changes);
    timer_free(runner->dispatch);
    timer_free(runner->barrier_review);
    free(runner->language);
    free(runner);
}
