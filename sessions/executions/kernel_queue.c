#include "sessions/executions/kernel_queue.h"

#include <errno.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/executions/canceller.h"
#include "sessions/executions/prompter.h"
#include "sessions/executions/recovery.h"
#include "sessions/executions/staging.h"
#include "sessions/executions/traceback.h"
#include "sessions/kernel/introspection/table.h"
#include "sessions/kernel/seed.h"
#include "sessions/kernel/starter.h"
#include "sessions/kernelspec/catalog.h"
#include "sessions/notebook/notebook.h"
#include "sessions/notebook/state_log.h"
#include "sessions/session/session_internal.h"

/* Output waits this long, or until there is this much, so that a flood makes few writes. */
#define SAVE_BYTES (256 * KIB)

enum {
    SAVE_MS = 25,
    /* Aborted executions are stored so many at a time, with pauses for the loop's other work. */
    ABORTS_AT_ONCE = 128,
    ABORTS_PER_TURN = 24,
    ABORT_PAUSE_MS = 1,
    SEED_TIMEOUT_S = 86400, /* it waits behind Jupyter clients' cells */
    /* Even, because Jupyter clients' numbers are odd. */
    CLIENT = 2,
};

static struct executions *list_of(struct kernel_queue *queue, enum execution_place place)
{
    struct executions *const lists[] = {NULL, &queue->held, &queue->waiting, &queue->sent,
                                        &queue->withdrawn};

    return lists[place];
}

void kernel_queue_place(struct kernel_queue *queue, struct execution *execution,
                        enum execution_place place)
{
    struct executions *from = list_of(queue, execution->place);
    struct executions *to = list_of(queue, place);

    if (from)
        TAILQ_REMOVE(from, execution, entry);
    if (to)
        TAILQ_INSERT_TAIL(to, execution, entry);
    execution->queue = queue;
    execution->place = place;
}

static struct pending_writes *pending_writes_of(const struct kernel_queue *queue)
{
    return session_services(queue->services->session)->pending_writes;
}

/* Takes over a finished execution that the store has no room for. */
static void leave_in_pending_writes(struct kernel_queue *queue, struct execution *execution)
{
    queue->services->has_pending_writes = true;
    pending_writes_add_execution(pending_writes_of(queue), execution);
}

static bool save(struct kernel_queue *queue, struct execution *execution, struct error *err)
{
    bool was_failing = execution->retry_at_ms != 0;

    if (execution_save(execution, queue->services->store, err))
        return true;
    if (!was_failing)
        log_error(session_id(queue->services->session), "record an execution: %s", err->message);
    return false;
}

static void save_progress(struct kernel_queue *queue, struct execution *execution)
{
    struct watcher *next;
    struct error err;

    if (!execution_is_due(execution) || !save(queue, execution, &err)) {
        if (execution->is_dirty && !timer_is_running(queue->save_timer))
            timer_start(queue->save_timer, SAVE_MS);
        return;
    }
    for (struct watcher *watcher = LIST_FIRST(&execution->watchers); watcher; watcher = next) {
        next = LIST_NEXT(watcher, entry);
        watcher->on_progress(false, NULL, watcher->context);
    }
}

static void save_all(void *context)
{
    struct kernel_queue *queue = context;
    struct execution *execution;

    while ((execution = TAILQ_FIRST(&queue->late))) {
        TAILQ_REMOVE(&queue->late, execution, entry);
        save_progress(queue, execution);
        if (execution->is_dirty)
            leave_in_pending_writes(queue, execution);
        else
            execution_free(execution);
    }
    TAILQ_FOREACH (execution, &queue->sent, entry)
        save_progress(queue, execution);
}

bool kernel_queue_save(struct kernel_queue *queue)
{
    const struct execution *execution;

    save_all(queue);
    TAILQ_FOREACH (execution, &queue->sent, entry) {
        if (execution->is_dirty)
            return false;
    }
    return true;
}

/* Tells everyone of an execution that has finished and is on no list, and frees it. However it
 * ended, a seed that it has not used ends with it. */
static void announce(struct kernel_queue *queue, struct execution *execution,
                     const struct error *failure)
{
    struct watcher *watcher;

    if (execution->seed.text[0])
        seed_end(queue->services->session, execution->seed);
    while ((watcher = LIST_FIRST(&execution->watchers))) {
        watcher_remove(watcher);
        watcher->on_progress(true, failure, watcher->context);
    }
    queue->services->on_finish(execution, queue->services->context);
    if (failure && failure->errnum == ENOSPC)
        leave_in_pending_writes(queue, execution);
    else
        execution_free(execution);
}

/* Results are stored in the order in which they came about, where there is room to. */
static void conclude(struct kernel_queue *queue, struct execution *execution)
{
    struct error err;

    if (queue->services->has_pending_writes)
        pending_writes_settle(pending_writes_of(queue), &err);
    announce(queue, execution, save(queue, execution, &err) ? NULL : &err);
}

static bool awaits_seed(const struct kernel_queue *queue, const struct execution *execution)
{
    return queue->seed_query && execution == TAILQ_FIRST(&queue->waiting);
}

void kernel_queue_abort(struct kernel_queue *queue, struct execution *execution)
{
    if (awaits_seed(queue, execution)) {
        execution->is_cancelled = true; /* once the seed is there to be ended */
        return;
    }
    kernel_queue_place(queue, execution, PLACE_NONE);
    execution->status = EXECUTION_ABORTED;
    conclude(queue, execution);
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
    struct store *store = queue->services->store;
    struct execution *execution;
    struct error err;

    for (size_t i = 0; i < limit && (execution = TAILQ_FIRST(&queue->withdrawn)); i++) {
        kernel_queue_place(queue, execution, PLACE_NONE);
        execution->status = EXECUTION_ABORTED;
        TAILQ_INSERT_TAIL(&some, execution, entry);
    }

    bool is_saved = !TAILQ_EMPTY(&some) && store_begin(store, &err) &&
                    store_finish(store, save_as_aborted(store, &some, &err), &err);
    while ((execution = TAILQ_FIRST(&some))) {
        TAILQ_REMOVE(&some, execution, entry);
        announce(queue, execution, is_saved || save(queue, execution, &err) ? NULL : &err);
    }
    if (!TAILQ_EMPTY(&queue->withdrawn))
        timer_start(queue->abort_timer, ABORT_PAUSE_MS);
}

static void abort_some(void *context)
{
    abort_withdrawn(context, ABORTS_PER_TURN);
}

static bool withdraw_from(struct kernel_queue *queue, struct executions *list, uint64_t batch)
{
    struct execution *next;
    bool has_any = false;

    for (struct execution *each = TAILQ_FIRST(list); each; each = next) {
        next = TAILQ_NEXT(each, entry);
        if (batch != 0 && each->options.batch != batch)
            continue;
        if (awaits_seed(queue, each)) {
            kernel_queue_abort(queue, each);
        } else {
            kernel_queue_place(queue, each, PLACE_WITHDRAWN);
            has_any = true;
        }
    }
    return has_any;
}

/* What a crash leaves of a batch is ruled out by its plans. The rest need a mark. */
void kernel_queue_withdraw(struct kernel_queue *queue, uint64_t batch)
{
    bool has_any = withdraw_from(queue, &queue->waiting, batch);

    has_any |= batch != 0 && withdraw_from(queue, &queue->held, batch);
    if (!has_any)
        return;
    abort_withdrawn(queue, ABORTS_AT_ONCE);

    struct execution *last = TAILQ_LAST(&queue->withdrawn, executions);
    if (last && batch == 0) {
        last->withdraws_earlier = true;
        save(queue, last, &(struct error){0});
    }
}

static void list_files(struct kernel_queue *queue, struct execution *execution)
{
    AUTO_STRINGS struct string_list paths = {0};

    if (execution->started_us != 0 &&
        !changes_since(queue->services->changes, queue->files_mark, &paths))
        execution->files_truncated = true;
    queue->files_mark = changes_mark(queue->services->changes);
    for (size_t i = 0; i < paths.count; i++) {
        buffer_add(&execution->files, i == 0 ? "[" : ",");
        json_raw_add_string(&execution->files, bytes_of(paths.items[i]));
    }
    if (paths.count > 0)
        buffer_add(&execution->files, "]");
}

static void set_stage(struct kernel_queue *queue, const struct execution *execution)
{
    bool is_next_process = strcmp(kernel_state(queue->kernel), "restarting") == 0;

    if (execution->options.table_rows > 0 && (!queue->gives_tables || is_next_process))
        table_prepare(queue->kernel);
    queue->gives_tables |= execution->options.table_rows > 0;
    if (execution->options.wants_json && (!queue->gives_json || is_next_process))
        staging_ask_for_json(queue->kernel);
    queue->gives_json |= execution->options.wants_json;
    if (execution->options.env.count > 0)
        staging_lend_variables(queue->kernel, &execution->options.env);
    if (execution->options.stop_line > 0)
        staging_stop_before(queue->kernel, execution->options.stop_line);
}

static void strike_stage(struct kernel_queue *queue, const struct execution *execution)
{
    if (execution->options.stop_line > 0)
        staging_forget_stop(queue->kernel);
    if (execution->options.env.count > 0)
        staging_restore_variables(queue->kernel);
}

/* A seed is kept for the execution's duration only. */
static void use_seed(struct kernel_queue *queue, struct execution *execution)
{
    struct session *session = queue->services->session;
    struct starter *starter = kernel_starter(queue->kernel);
    bool has_failed = execution->reply == EXECUTION_ERROR || execution->reply == EXECUTION_DIED ||
                      execution->timed_out;
    bool is_needed =
        has_failed && !kernel_is_starting(queue->kernel) && !kernel_is_leaving(queue->kernel);
    int seed_socket =
        is_needed ? seed_order(session, execution->seed, NULL, true, &(struct error){0}) : -1;

    if (seed_socket < 0)
        return;
    execution->seed = (struct uuid){""};
    starter_release(starter, seed_socket, "checkpoint");
    kernel_replace(queue->kernel);
    execution->is_restored = true;
    execution->state_lost = false;
}

/* A replay goes by the names of kernelspecs, and so reaches only the first kernel of each. */
static bool is_first_of_its_name(const struct kernel_queue *queue)
{
    const struct kernel *kernel;

    for (size_t i = 0; (kernel = session_kernel_at(queue->services->session, i)); i++) {
        if (strcmp(kernel_spec(kernel)->name, kernel_spec(queue->kernel)->name) == 0)
            break;
    }
    return kernel == queue->kernel;
}

/* What a cell did before it failed stays in the kernel, and later cells may build on it. */
static void note_change_of_state(const struct kernel_queue *queue, struct execution *execution)
{
    const struct kernelspec *spec = kernel_spec(queue->kernel);

    if (execution->options.is_replay || execution->is_undone || execution->is_restored ||
        execution->state_lost || !is_first_of_its_name(queue))
        return;
    if (execution->reply == EXECUTION_ERROR && catalog_speaks(spec, "python"))
        execution->failed_line =
            traceback_cell_line(json_raw_member(buffer_bytes(&execution->error), "traceback"));
    if (execution->reply == EXECUTION_OK || execution->failed_line > 0)
        execution->changed_kernel = alloc_string(spec->name);
}

bool kernel_queue_note_restart(struct kernel_queue *queue, struct error *err)
{
    struct execution *execution;

    TAILQ_FOREACH (execution, &queue->sent, entry)
        execution->is_undone = true;
    return !is_first_of_its_name(queue) ||
           state_log_restart(queue->services->store, session_record(queue->services->session)->key,
                             kernel_spec(queue->kernel)->name, err);
}

static void finish(struct kernel_queue *queue, struct execution *execution)
{
    kernel_queue_place(queue, execution, PLACE_NONE);
    canceller_forget(queue->canceller, execution);
    if (queue->current == execution) {
        queue->current = NULL;
        prompter_reset(queue->prompter);
        query_cancel(TAKE(queue->table_query));
        changes_wait_cancel(TAKE(queue->files_wait));
        strike_stage(queue, execution);
    }

    /* A display that this cell updates may be among what has yet to be stored. */
    if (!TAILQ_EMPTY(&queue->late))
        save_all(queue);
    list_files(queue, execution);
    if (execution->seed.text[0])
        use_seed(queue, execution);
    if (kernel_is_leaving(queue->kernel) && execution->reply == EXECUTION_ERROR &&
        !execution->timed_out) {
        execution->reply = EXECUTION_ABORTED;
        execution->state_lost = true;
    }
    execution_judge(execution, kernel_interrupts(queue->kernel) != execution->interrupts_at_start);
    note_change_of_state(queue, execution);
    conclude(queue, execution);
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
    bool may_wait = execution == queue->current && !execution->seed.text[0] &&
                    !execution->files_truncated && !execution->state_lost &&
                    (execution->reply == EXECUTION_OK || execution->reply == EXECUTION_ERROR);

    if (may_wait)
        queue->files_wait = changes_await(queue->services->changes, on_files, queue);
    if (!may_wait || !queue->files_wait)
        finish(queue, execution);
}

static void on_table(struct bytes table, void *context)
{
    struct kernel_queue *queue = context;

    queue->table_query = NULL;
    buffer_append(&queue->current->table, table);
    finish_with_files(queue, queue->current);
}

void kernel_queue_complete(struct kernel_queue *queue, struct execution *execution)
{
    if (execution->started_us != 0 && execution->duration_us == 0)
        execution->duration_us = clock_wall_us() - execution->started_us;
    if (execution->may_be_table && execution->reply == EXECUTION_OK &&
        execution->options.table_rows > 0)
        queue->table_query = table_fetch(queue->kernel, execution->count,
                                         execution->options.table_rows, on_table, queue);
    if (execution != queue->current || !queue->table_query)
        finish_with_files(queue, execution);
}

/* The kernel will never answer: the reply in hand was written in its stead. */
static void note_abandonment(struct execution *execution)
{
    bool shows_death = execution->reply == EXECUTION_ERROR;

    execution->state_lost = shows_death || execution->status == EXECUTION_RUNNING;
    if (shows_death)
        execution->reply = EXECUTION_DIED;
}

static void follow(struct kernel_queue *queue, struct execution *execution, struct message *message)
{
    bool was_queued = execution->status == EXECUTION_QUEUED;

    execution_follow(execution, message);
    if (was_queued && execution->status == EXECUTION_RUNNING) {
        execution->interrupts_at_start = kernel_interrupts(queue->kernel);
        if (execution->is_cancelled)
            canceller_aim(queue->canceller, execution);
    }
    if (message_is(message, "execute_reply") && kernel_is_abandoning(queue->kernel))
        note_abandonment(execution);
    else if (message_is(message, "execute_result") && execution->is_ours)
        execution->may_be_table = table_is_likely(queue->kernel, message);
    else if (queue->services->is_replaying)
        runner_recovery_follow(execution, message);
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
    const struct session *session = queue->services->session;
    struct execution *execution = find_in(&queue->late, message_key);

    if (execution)
        return execution;
    execution = execution_revive(queue->services->store, session_record(session),
                                 session_limits(session), message_key);
    if (execution)
        TAILQ_INSERT_TAIL(&queue->late, execution, entry);
    return execution;
}

static void schedule_save(struct kernel_queue *queue, struct execution *execution)
{
    if (execution->recording.pending_bytes >= SAVE_BYTES)
        save_progress(queue, execution);
    if (!timer_is_running(queue->save_timer))
        timer_start(queue->save_timer, SAVE_MS);
}

/* Returns false for an event that an earlier gateway has recorded. */
static bool note_event(const struct kernel_queue *queue, struct execution *execution)
{
    const struct shim *shim = session_running_shim(queue->services->session);
    uint64_t event = shim ? shim_last_event(shim) : 0;

    if (queue->services->is_replaying && event <= execution->recorded_event)
        return false;
    execution->last_event = event;
    return true;
}

/* The store does not know yet all that has become of an execution that waits for room. */
static bool add_to_pending_writes(const struct kernel_queue *queue, uint64_t key,
                                  struct message *message)
{
    const struct session *session = queue->services->session;
    const struct shim *shim = session_running_shim(session);

    return queue->services->has_pending_writes &&
           pending_writes_add_output(pending_writes_of(queue), session_record(session)->key, key,
                                     message, shim ? shim_last_event(shim) : 0);
}

static void take_output(struct kernel_queue *queue, struct message *message)
{
    uint64_t key = message_key(message->parts[PART_PARENT]);
    struct execution *execution = find_in(&queue->sent, key);

    if (execution) {
        bool was_over = execution->is_idle && execution->reply != EXECUTION_QUEUED;

        if (note_event(queue, execution))
            follow(queue, execution, message);
        if (!was_over && execution->is_idle && execution->reply != EXECUTION_QUEUED &&
            !queue->services->is_replaying) {
            kernel_queue_complete(queue, execution);
            return;
        }
    } else if (message_is_expendable(message) && !add_to_pending_writes(queue, key, message) &&
               (execution = find_finished(queue, key)) && note_event(queue, execution)) {
        execution->is_dirty |= recording_add(&execution->recording, message);
    }
    if (execution)
        schedule_save(queue, execution);
}

static void meet_kernel(struct kernel_queue *queue, const struct message *info)
{
    struct session *session = queue->services->session;

    prompter_meet_kernel(queue->prompter, info);
    if (queue->kernel == session_kernel_at(session, 0)) {
        notebook_note_kernel(queue->services->store, session_record(session)->key,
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

/* Nothing more will come for what was sent. */
static void write_off_sent(struct kernel_queue *queue)
{
    struct execution *execution;

    while ((execution = TAILQ_FIRST(&queue->sent))) {
        if (execution->reply == EXECUTION_QUEUED) {
            execution->reply = EXECUTION_ABORTED;
            execution->state_lost = true;
        }
        finish(queue, execution);
    }
}

static void on_change(enum kernel_change change, void *context)
{
    struct kernel_queue *queue = context;

    queue->gives_json &= change == KERNEL_READY;
    queue->gives_tables &= change == KERNEL_READY;
    if (change != KERNEL_DEAD && change != KERNEL_GONE)
        return;
    write_off_sent(queue);
    query_cancel(TAKE(queue->seed_query));
    kernel_queue_withdraw(queue, 0);
    if (change != KERNEL_GONE)
        return;
    while (!TAILQ_EMPTY(&queue->held))
        kernel_queue_place(queue, TAILQ_FIRST(&queue->held), PLACE_WITHDRAWN);
    abort_withdrawn(queue, SIZE_MAX);
    queue->services->on_gone(queue, queue->services->context);
}

void kernel_queue_follow(struct kernel_queue *queue, struct execution *execution)
{
    if (TAILQ_EMPTY(&queue->sent))
        queue->files_mark = changes_mark(queue->services->changes);
    kernel_queue_place(queue, execution, PLACE_SENT);
}

static void send_first(struct kernel_queue *queue)
{
    struct execution *execution = TAILQ_FIRST(&queue->waiting);
    AUTO_MESSAGE struct message *request = TAKE(execution->request);
    struct error err;

    kernel_queue_place(queue, execution, PLACE_NONE);
    set_stage(queue, execution);
    if (!kernel_send(queue->kernel, request, CLIENT, execution->options.timeout_s,
                     execution->options.actor, &err)) {
        strike_stage(queue, execution);
        execution->status = EXECUTION_ABORTED;
        execution_set_error(execution, "RequestRefused", "%s", err.message);
        conclude(queue, execution);
        return;
    }
    kernel_queue_follow(queue, execution);
    queue->current = execution;
}

static void on_sown(const struct message *reply, const struct error *err, void *context)
{
    struct kernel_queue *queue = context;
    struct execution *execution = TAILQ_FIRST(&queue->waiting);

    queue->seed_query = NULL;
    if (!err && !execution->is_cancelled) {
        send_first(queue);
        return;
    }
    if (err)
        execution_set_error(execution, "RequestRefused", "its variables could not be saved: %s",
                            err->message);
    kernel_queue_abort(queue, execution);
}

void kernel_queue_send_next(struct kernel_queue *queue)
{
    struct execution *execution = TAILQ_FIRST(&queue->waiting);
    struct error err;

    if (!execution->options.restores) {
        send_first(queue);
        return;
    }
    execution->seed = uuid_new();
    save(queue, execution, &err); /* or the next gateway could not find the seed */
    queue->seed_query =
        seed_sow_in_place(queue->kernel, execution->seed, SEED_TIMEOUT_S, on_sown, queue, &err);
    if (!queue->seed_query)
        on_sown(NULL, &err, queue);
}

void kernel_queue_cancel(struct kernel_queue *queue, struct execution *execution)
{
    execution->is_cancelled = execution->is_dirty = true;
    schedule_save(queue, execution);
    if (execution->status == EXECUTION_RUNNING)
        canceller_aim(queue->canceller, execution);
}

struct kernel_queue *kernel_queue_new(struct kernel_queue_services *services, struct kernel *kernel)
{
    struct kernel_queue *queue = alloc_zeroed(sizeof(*queue));

    queue->services = services;
    queue->kernel = kernel;
    queue->observer =
        (struct observer){.on_message = on_message, .on_change = on_change, .context = queue};
    kernel_observe(kernel, &queue->observer);
    TAILQ_INIT(&queue->held);
    TAILQ_INIT(&queue->waiting);
    TAILQ_INIT(&queue->withdrawn);
    TAILQ_INIT(&queue->sent);
    TAILQ_INIT(&queue->late);
    queue->prompter = prompter_new(services->loop, kernel, CLIENT);
    queue->canceller = canceller_new(services->loop, kernel);
    queue->save_timer = timer_new(services->loop, save_all, queue);
    queue->abort_timer = timer_new(services->loop, abort_some, queue);
    return queue;
}

void kernel_queue_free(struct kernel_queue *queue)
{
    save_all(queue);
    observer_remove(&queue->observer);
    timer_free(queue->save_timer);
    timer_free(queue->abort_timer);
    prompter_free(queue->prompter);
    canceller_free(queue->canceller);
    free(queue);
}
