#include "sessions/executions/recovery.h"

#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"
#include "sessions/executions/aborting.h"
#include "sessions/executions/finishing.h"
#include "sessions/executions/history.h"
#include "sessions/executions/prompter.h"
#include "sessions/executions/result.h"
#include "sessions/executions/runner_state.h"
#include "sessions/kernel/public.h"

#define CAUSE "the gateway ended abruptly"

enum {
    PLAN_COLUMN = EXECUTION_COLUMN_COUNT,
    PROGRESS_COLUMN,
    KERNEL_COLUMN,
    CODE_COLUMN,
};

/* `key` is 0 for all. */
static bool write_off(struct store *store, int64_t session_key, int64_t key, struct error *err)
{
    return store_write(
        store,
        SQL("UPDATE executions SET state_lost = status = 'running', "
            "files_truncated = status = 'running', error = iif(status = 'running', CAST(? AS "
            "BLOB), NULL), "
            "status = iif(status = 'running', 'died', 'aborted'), plan = NULL, progress = NULL "
            "WHERE status IN ('queued', 'running') AND session = ? AND ? IN (0, key)",
            SQL_TEXT("{\"ename\":\"KernelDied\",\"evalue\":\"" CAUSE "\",\"traceback\":[]}"),
            SQL_INT(session_key), SQL_INT(key)),
        err);
}

bool runner_recovery_write_off(struct store *store, int64_t session_key, struct error *err)
{
    return write_off(store, session_key, 0, err);
}

static struct kernel_queue *find_queue(const struct runner *runner, uint32_t number)
{
    struct kernel_queue *queue;

    LIST_FOREACH (queue, &runner->queues, entry) {
        if (kernel_number(queue->kernel) == number)
            break;
    }
    return queue;
}

/* The gateway may have ended between a cell's failure and the aborting of those behind it. */
static bool is_ruled_out(struct store *store, const struct plan *plan, int64_t key)
{
    struct execution_summary previous;

    /* A plan from version 1 of the store names none, and its batch has consecutive keys. */
    if (plan->condition == PLAN_ALWAYS ||
        !history_summarize(store, plan->previous_key ?: key - 1, &previous, &(struct error){0}))
        return false;
    return execution_status_is_final(previous.status) && previous.status != EXECUTION_OK &&
           (previous.status != EXECUTION_ERROR || plan->condition == PLAN_AFTER_OK);
}

static bool take_row(struct runner *runner, const struct rows *row, struct error *err)
{
    struct execution *execution = execution_load(row, runner->part->record, runner->part->limits);
    struct bytes code = rows_bytes(row, CODE_COLUMN);
    bool is_sql = strcmp(rows_text(row, KERNEL_COLUMN), SQL_KERNEL) == 0;
    struct plan plan;
    struct kernel_queue *queue =
        plan_read(rows_bytes(row, PLAN_COLUMN), code, is_sql, execution, &plan, err)
            ? find_queue(runner, plan.kernel_number)
            : NULL;

    if (execution->options.stops_batch && !queue)
        runner_fail_batch(runner, execution->options.batch);
    if (!queue) {
        execution_free(execution);
        return write_off(runner->part->store, runner->part->record->key, rows_int(row, 0), err);
    }
    kernel_queue_follow(queue, execution);
    progress_read(rows_bytes(row, PROGRESS_COLUMN), execution);
    if (execution->after_crash == AFTER_CRASH_ABORT_BATCH ||
        is_ruled_out(runner->part->store, &plan, execution->key))
        runner_fail_batch(runner, execution->options.batch);
    runner->last_batch = MAX(runner->last_batch, execution->options.batch);
    runner_count(runner, execution, code.len);
    return true;
}

bool runner_recovery_begin(struct runner *runner, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(runner->part->store,
                   SQL("SELECT " EXECUTION_COLUMNS ", plan, progress, kernel, code FROM executions "
                       "WHERE session = ? AND status IN ('queued', 'running') ORDER BY key",
                       SQL_INT(runner->part->record->key)));

    runner->common.is_recovering = true;
    while (rows_next(&rows)) {
        if (!take_row(runner, &rows, err))
            return false;
    }
    return rows_check(&rows, err);
}

void runner_recovery_note_held(struct runner *runner, const struct kernel *kernel,
                               struct bytes header)
{
    uint64_t key = message_key(header);
    struct execution *execution;

    TAILQ_FOREACH (execution, &runner_queue_of(runner, kernel)->sent, entry) {
        if (execution->message_key == key && !execution->recovery.is_in_shim) {
            execution->recovery.is_in_shim = true;
            return;
        }
    }
}

static bool has_begun(const struct execution *execution)
{
    return execution->result.started_us != 0 || !execution_awaits_reply(execution);
}

static void queue_again(struct kernel_queue *queue, struct execution *execution)
{
    execution_take_step(execution, STEP_QUEUE);
    if (execution->seed.text[0])
        seed_forsake(queue->kernel, queue->common->sandbox, execution->seed);
    execution->seed = (struct uuid){""};
    if (execution->after_crash == AFTER_CRASH_ABORT_EARLIER)
        aborting_withdraw(queue, 0);
    else if (execution->is_cancelled)
        aborting_one(queue, execution);
}

static void carry_on(struct kernel_queue *queue, struct execution *execution)
{
    AUTO_MESSAGE struct message *prompt = TAKE(execution->recovery.prompt);

    kernel_queue_expect_calls(queue, execution);
    if (execution->is_cancelled)
        kernel_queue_cancel(queue, execution);
    else if (prompt && execution_awaits_reply(execution))
        prompter_answer(queue->prompter, execution, prompt);
}

static void complete(struct kernel_queue *queue, struct execution *execution, bool is_last)
{
    if (!has_begun(execution)) {
        execution->result.reply = EXECUTION_ABORTED;
    } else if (execution_awaits_reply(execution)) {
        execution->result.reply = EXECUTION_DIED;
        execution->result.variables = VARIABLES_LOST;
        execution_set_error(execution, "KernelDied", CAUSE);
    }
    execution_take_step(execution, STEP_GIVE_UP);
    execution->result.may_be_table &= is_last;
    finishing_begin(queue, execution);
}

static bool was_sent(const struct execution *execution)
{
    return execution->recovery.is_in_shim || has_begun(execution) || !execution->is_ours;
}

static void sort_out(struct kernel_queue *queue, bool has_report)
{
    const struct execution *last_of_ours = NULL;
    struct execution *next;

    TAILQ_FOREACH (next, &queue->sent, entry) {
        if (next->is_ours && was_sent(next))
            last_of_ours = next;
    }
    for (struct execution *each = TAILQ_FIRST(&queue->sent); each; each = next) {
        next = TAILQ_NEXT(each, entry);
        if (has_report && !was_sent(each)) {
            queue_again(queue, each);
            continue;
        }
        message_release(TAKE(each->request));
        each->result.files_truncated = each->recovery.is_in_shim || has_begun(each);
        if (each->is_ours)
            queue->current = each;
        if (has_report && each->recovery.is_in_shim)
            carry_on(queue, each);
        else
            complete(queue, each, has_report && each == last_of_ours);
    }
}

void runner_recovery_end(struct runner *runner, bool has_report)
{
    struct kernel_queue *queue;

    runner->common.is_recovering = false;
    LIST_FOREACH (queue, &runner->queues, entry)
        sort_out(queue, has_report);
    timer_start(runner->dispatch, 0);
}
