#include "sessions/executions/finishing.h"

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_raw.h"
#include "sessions/executions/canceller.h"
#include "sessions/executions/host_calls.h"
#include "sessions/executions/prompter.h"
#include "sessions/executions/result.h"
#include "sessions/executions/saving.h"
#include "sessions/executions/traceback.h"
#include "sessions/kernel/public.h"
#include "sessions/kernelspec/public.h"
#include "sessions/notebook/public.h"
#include "sessions/workspace/public.h"

static void list_files(struct kernel_queue *queue, struct execution *execution)
{
    struct execution_result *result = &execution->result;
    AUTO_STRINGS struct string_list paths = {0};

    if (result->started_us != 0 &&
        !changes_since(queue->common->changes, queue->files_mark, &paths))
        result->files_truncated = true;
    queue->files_mark = changes_mark(queue->common->changes);
    for (size_t i = 0; i < paths.count; i++) {
        buffer_add(&result->files, i == 0 ? "[" : ",");
        json_raw_add_string(&result->files, bytes_of(paths.items[i]));
    }
    if (paths.count > 0)
        buffer_add(&result->files, "]");
}

/* A seed is kept for the execution's duration only. */
static void use_seed(struct kernel_queue *queue, struct execution *execution)
{
    struct execution_result *result = &execution->result;
    struct starter *starter = kernel_starter(queue->kernel);
    bool has_failed = result->reply == EXECUTION_ERROR || result->reply == EXECUTION_DIED ||
                      result->cause == CAUSE_TIMEOUT;
    bool is_needed =
        has_failed && !kernel_is_starting(queue->kernel) && !kernel_is_leaving(queue->kernel);
    int seed_socket = is_needed ? seed_order(queue->common->sandbox, execution->seed, NULL, true,
                                             &(struct error){0})
                                : -1;

    if (seed_socket < 0)
        return;
    execution->seed = (struct uuid){""};
    starter_release(starter, seed_socket, "checkpoint");
    kernel_replace(queue->kernel);
    result->variables = VARIABLES_RESTORED;
}

/* A replay goes by the names of kernelspecs, and so reaches only the first kernel of each. */
static bool is_first_of_its_name(const struct kernel_queue *queue)
{
    const struct kernel *kernel;

    for (size_t i = 0; (kernel = kernel_set_at(queue->common->kernels, i)); i++) {
        if (strcmp(kernel_spec(kernel)->name, kernel_spec(queue->kernel)->name) == 0)
            break;
    }
    return kernel == queue->kernel;
}

/* What a cell did before it failed stays in the kernel, and later cells may build on it. */
static void note_change_of_state(const struct kernel_queue *queue, struct execution *execution)
{
    struct execution_result *result = &execution->result;
    const struct kernelspec *spec = kernel_spec(queue->kernel);

    if (execution->options.is_replay || result->variables != VARIABLES_KEPT ||
        !is_first_of_its_name(queue))
        return;
    if (result->reply == EXECUTION_ERROR && catalog_speaks(spec, "python"))
        result->failed_line =
            traceback_cell_line(json_raw_member(buffer_bytes(&result->error), "traceback"));
    if (result->reply == EXECUTION_OK || result->failed_line > 0)
        result->changed_kernel = alloc_string(spec->name);
}

bool finishing_note_restart(struct kernel_queue *queue, struct error *err)
{
    struct execution *execution;

    TAILQ_FOREACH (execution, &queue->sent, entry) {
        if (execution->result.variables == VARIABLES_KEPT)
            execution->result.variables = VARIABLES_DROPPED;
    }
    return !is_first_of_its_name(queue) ||
           state_log_restart(queue->common->part->store, queue->common->part->record->key,
                             kernel_spec(queue->kernel)->name, err);
}

static void finish(struct kernel_queue *queue, struct execution *execution)
{
    struct execution_result *result = &execution->result;

    execution_take_step(execution, STEP_FINISH);
    canceller_forget(queue->canceller, execution);
    host_calls_free(TAKE(execution->calls));
    if (queue->current == execution) {
        queue->current = NULL;
        prompter_reset(queue->prompter);
        query_cancel(TAKE(queue->table_query));
        changes_wait_cancel(TAKE(queue->files_wait));
        staging_end(queue->kernel, &execution->options);
    }

    /* A display that this cell updates may be among what has yet to be stored. */
    if (!TAILQ_EMPTY(&queue->late))
        saving_flush(queue);
    list_files(queue, execution);
    if (execution->seed.text[0])
        use_seed(queue, execution);

    /* A kernel is interrupted before it is ended or restarted, and may or may not answer that. */
    if ((kernel_is_leaving(queue->kernel) || result->variables == VARIABLES_DROPPED) &&
        result->reply == EXECUTION_ERROR && result->cause != CAUSE_TIMEOUT) {
        result->reply = EXECUTION_ABORTED;
        result->variables = VARIABLES_LOST;
    }
    execution_judge(execution, kernel_interrupts(queue->kernel) != execution->interrupts_at_start);
    note_change_of_state(queue, execution);
    saving_conclude(queue, execution);
}

static void on_files(void *context)
{
    struct kernel_queue *queue = context;

    queue->files_wait = NULL;
    finish(queue, queue->current);
}

/* New directories may still have to be read before the cell's files can be listed. */
static void finish_with_files(struct kernel_queue *queue, struct execution *execution)
{
    struct execution_result *result = &execution->result;
    bool may_wait = execution == queue->current && !execution->seed.text[0] &&
                    !result->files_truncated && result->variables != VARIABLES_LOST &&
                    (result->reply == EXECUTION_OK || result->reply == EXECUTION_ERROR);

    if (may_wait)
        queue->files_wait = changes_await(queue->common->changes, on_files, queue);
    if (!may_wait || !queue->files_wait)
        finish(queue, execution);
}

static void on_table(struct bytes table, void *context)
{
    struct kernel_queue *queue = context;

    queue->table_query = NULL;
    buffer_append(&queue->current->result.table, table);
    finish_with_files(queue, queue->current);
}

void finishing_begin(struct kernel_queue *queue, struct execution *execution)
{
    struct execution_result *result = &execution->result;

    if (result->started_us != 0 && result->duration_us == 0)
        result->duration_us = clock_wall_us() - result->started_us;
    if (result->may_be_table && result->reply == EXECUTION_OK && execution->options.table_rows > 0)
        queue->table_query = table_fetch(queue->kernel, &execution->id, result->count,
                                         execution->options.table_rows, on_table, queue);
    if (execution != queue->current || !queue->table_query)
        finish_with_files(queue, execution);
}

void finishing_write_off(struct kernel_queue *queue)
{
    struct execution *execution;

    while ((execution = TAILQ_FIRST(&queue->sent))) {
        if (execution_awaits_reply(execution)) {
            execution->result.reply = EXECUTION_ABORTED;
            execution->result.variables = VARIABLES_LOST;
        }
        execution_take_step(execution, STEP_GIVE_UP);
        finish(queue, execution);
    }
}
