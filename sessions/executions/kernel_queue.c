#include "sessions/executions/kernel_queue.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/timer.h"
#include "sessions/executions/aborting.h"
#include "sessions/executions/canceller.h"
#include "sessions/executions/finishing.h"
#include "sessions/executions/host_calls.h"
#include "sessions/executions/pending_writes.h"
#include "sessions/executions/prompter.h"
#include "sessions/executions/result.h"
#include "sessions/executions/saving.h"
#include "sessions/kernel/public.h"
#include "sessions/notebook/public.h"
#include "sessions/workspace/public.h"

enum {
    SEED_TIMEOUT_S = 86400, /* it waits behind Jupyter clients' cells */
    /* Even, because Jupyter clients' numbers are odd. */
    CLIENT = 2,
};

/* The kernel will never answer: the reply in hand was written in its stead. */
static void note_abandonment(struct execution *execution)
{
    bool shows_death = execution->result.reply == EXECUTION_ERROR;

    if (shows_death || execution->result.started_us != 0)
        execution->result.variables = VARIABLES_LOST;
    if (shows_death)
        execution->result.reply = EXECUTION_DIED;
}

static void follow(struct kernel_queue *queue, struct execution *execution, struct message *message)
{
    bool had_started = execution->result.started_us != 0;

    execution_follow(execution, message);
    if (!execution_awaits_reply(execution))
        host_calls_free(TAKE(execution->calls));
    if (!had_started && execution->result.started_us != 0) {
        execution->interrupts_at_start = kernel_interrupts(queue->kernel);
        if (execution->is_cancelled)
            canceller_aim(queue->canceller, execution);
    }
    if (message_is(message, "execute_reply") && kernel_is_abandoning(queue->kernel))
        note_abandonment(execution);
    else if (message_is(message, "execute_result") && execution->is_ours)
        execution->result.may_be_table = table_is_likely(queue->kernel, message);
    else if (queue->common->is_recovering)
        execution_follow_replayed(execution, message);
    else if (message_is(message, "input_request") && execution->is_ours)
        prompter_answer(queue->prompter, execution, message);
}

static struct execution *find_in(const struct executions *list, uint64_t message_key)
{
    struct execution *execution;

    TAILQ_FOREACH (execution, list, entry) {
        if (execution->message_key == message_key)
            return execution;
    }
    return NULL;
}

/* A thread may print long after its cell has finished. */
static struct execution *find_finished(struct kernel_queue *queue, uint64_t message_key)
{
    const struct part_context *part = queue->common->part;
    struct execution *execution = find_in(&queue->late, message_key);

    if (execution)
        return execution;
    execution = execution_revive(part->store, part->record, part->limits, message_key);
    if (execution)
        TAILQ_INSERT_TAIL(&queue->late, execution, entry);
    return execution;
}

/* The shim's number for the message in hand. */
static uint64_t present_event(const struct kernel_queue *queue)
{
    const struct shim *shim = sandbox_shim(queue->common->sandbox);

    return shim ? shim_last_event(shim) : 0;
}

/* Returns false for an event that an earlier gateway has recorded. */
static bool note_event(const struct kernel_queue *queue, struct execution *execution)
{
    uint64_t event = present_event(queue);

    if (queue->common->is_recovering && event <= execution->recovery.recorded_event)
        return false;
    execution->last_event = event;
    return true;
}

/* The store does not know yet all that has become of an execution that waits for room. */
static bool add_to_pending_writes(const struct kernel_queue *queue, uint64_t key,
                                  struct message *message)
{
    return queue->common->has_pending_writes &&
           pending_writes_add_output(queue->common->pending_writes,
                                     queue->common->part->record->key, key, message,
                                     present_event(queue));
}

static void take_output(struct kernel_queue *queue, struct message *message)
{
    uint64_t key = message_key(message->parts[PART_PARENT]);
    struct execution *execution = find_in(&queue->sent, key);

    if (host_calls_is_for(message)) {
        host_calls_take(execution ? execution->calls : NULL, message);
        return;
    }
    if (execution) {
        bool was_answered = execution->state == STATE_ANSWERED;

        if (note_event(queue, execution))
            follow(queue, execution, message);
        if (!was_answered && execution->state == STATE_ANSWERED && !queue->common->is_recovering) {
            finishing_begin(queue, execution);
            return;
        }
    } else if (message_is_expendable(message) && !add_to_pending_writes(queue, key, message) &&
               (execution = find_finished(queue, key)) && note_event(queue, execution)) {
        execution->is_dirty |= recording_add(&execution->recording, message);
    }
    if (execution)
        saving_schedule(queue, execution);
}

static void meet_kernel(struct kernel_queue *queue, const struct message *info)
{
    prompter_meet_kernel(queue->prompter, info);
    if (queue->kernel == kernel_set_at(queue->common->kernels, 0)) {
        notebook_note_kernel(queue->common->part->store, queue->common->part->record->key,
                             kernel_spec(queue->kernel),
                             message_field(info, PART_CONTENT, "language_info"));
    }
}

static void on_message(struct message *message, uint64_t client, void *context)
{
    struct kernel_queue *queue = context;

    if (json_raw_says(message_field(message, PART_PARENT, "msg_type"), "execute_request")) {
        take_output(queue, message);
    } else if (client == 0 && message_is(message, "kernel_info_reply")) {
        meet_kernel(queue, message);
    }
}

static void queue_free(struct kernel_queue *queue)
{
    LIST_REMOVE(queue, entry);
    saving_flush(queue);
    observer_remove(&queue->observer);
    timer_free(queue->save_timer);
    timer_free(queue->abort_timer);
    prompter_free(queue->prompter);
    canceller_free(queue->canceller);
    free(queue);
}

static void on_change(enum kernel_change change, void *context)
{
    struct kernel_queue *queue = context;

    if (change != KERNEL_READY)
        queue->staging = (struct staging){0};
    if (change != KERNEL_DEAD && change != KERNEL_GONE)
        return;
    finishing_write_off(queue);
    if (queue->seed_query) {
        query_cancel(TAKE(queue->seed_query));
        execution_take_step(TAILQ_FIRST(&queue->waiting), STEP_QUEUE);
    }
    aborting_withdraw(queue, 0);
    if (change != KERNEL_GONE)
        return;
    aborting_all(queue);
    queue_free(queue);
}

void kernel_queue_follow(struct kernel_queue *queue, struct execution *execution)
{
    if (TAILQ_EMPTY(&queue->sent))
        queue->files_mark = changes_mark(queue->common->changes);
    execution->queue = queue;
    execution_take_step(execution, STEP_SEND);
}

void kernel_queue_expect_calls(struct kernel_queue *queue, struct execution *execution)
{
    if (!execution->options.functions || !execution_awaits_reply(execution))
        return;
    execution->calls = host_calls_new(queue->common->part->loop, execution, queue->kernel, CLIENT);
    if (execution->result.started_us != 0)
        host_calls_ask_again(execution->calls);
}

static void send_first(struct kernel_queue *queue)
{
    struct execution *execution = TAILQ_FIRST(&queue->waiting);
    AUTO_MESSAGE struct message *request = TAKE(execution->request);
    struct error err;

    staging_begin(&queue->staging, queue->kernel, &execution->options);
    if (!kernel_send(queue->kernel, request, CLIENT, execution->options.timeout_s,
                     execution->options.actor, &err)) {
        staging_end(queue->kernel, &execution->options);
        execution_set_error(execution, "RequestRefused", "%s", err.message);
        aborting_one(queue, execution);
        return;
    }
    kernel_queue_follow(queue, execution);
    kernel_queue_expect_calls(queue, execution);
    queue->current = execution;
}

static void on_seed_made(const struct message *reply, const struct error *err, void *context)
{
    struct kernel_queue *queue = context;
    struct execution *execution = TAILQ_FIRST(&queue->waiting);

    queue->seed_query = NULL;
    execution_take_step(execution, STEP_QUEUE);
    if (!err && !execution->is_cancelled) {
        send_first(queue);
        return;
    }
    if (err)
        execution_set_error(execution, "RequestRefused", "its variables could not be saved: %s",
                            err->message);
    aborting_one(queue, execution);
}

void kernel_queue_send_next(struct kernel_queue *queue)
{
    struct execution *execution = TAILQ_FIRST(&queue->waiting);
    struct error err;

    if (!execution->options.restores) {
        send_first(queue);
        return;
    }
    execution_take_step(execution, STEP_SEED);
    execution->seed = uuid_new();
    saving_write(queue, execution, &err); /* or the next gateway could not find the seed */
    queue->seed_query = seed_make_in_place(queue->kernel, execution->seed, SEED_TIMEOUT_S,
                                           on_seed_made, queue, &err);
    if (!queue->seed_query)
        on_seed_made(NULL, &err, queue);
}

void kernel_queue_cancel(struct kernel_queue *queue, struct execution *execution)
{
    execution->is_cancelled = execution->is_dirty = true;
    saving_schedule(queue, execution);
    if (execution->state == STATE_RUNNING)
        canceller_aim(queue->canceller, execution);
}

static void on_save_timer(void *context)
{
    saving_flush(context);
}

struct kernel_queue *kernel_queue_new(struct queue_common *common, struct kernel *kernel)
{
    struct kernel_queue *queue = alloc_zeroed(sizeof(*queue));

    queue->common = common;
    queue->kernel = kernel;
    queue->staging.gives_tables = handover_has_prepared_tables(kernel);
    queue->observer =
        (struct observer){.on_message = on_message, .on_change = on_change, .context = queue};
    kernel_observe(kernel, &queue->observer);
    TAILQ_INIT(&queue->held);
    TAILQ_INIT(&queue->waiting);
    TAILQ_INIT(&queue->withdrawn);
    TAILQ_INIT(&queue->sent);
    TAILQ_INIT(&queue->late);
    queue->prompter = prompter_new(common->part->loop, kernel, CLIENT);
    queue->canceller = canceller_new(common->part->loop, kernel);
    queue->save_timer = timer_new(common->part->loop, on_save_timer, queue);
    queue->abort_timer = timer_new(common->part->loop, aborting_continue, queue);
    return queue;
}
