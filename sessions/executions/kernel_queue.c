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

static struct executions *list_of(struct lane *lane, enum execution_place place)
{
    struct executions *const lists[] = {NULL, &lane->held, &lane->waiting, &lane->sent,
                                        &lane->withdrawn};

    return lists[place];
}

void lane_place(struct lane *lane, struct execution *execution, enum execution_place place)
{
    struct executions *from = list_of(lane, execution->place);
    struct executions *to = list_of(lane, place);

    if (from)
        TAILQ_REMOVE(from, execution, entry);
    if (to)
        TAILQ_INSERT_TAIL(to, execution, entry);
    execution->lane = lane;
    execution->place = place;
}

static struct arrears *arrears_of(const struct lane *lane)
{
    return session_services(lane->services->session)->arrears;
}

/* Takes over a finished execution that the store has no room for. */
static void leave_in_arrears(struct lane *lane, struct execution *execution)
{
    lane->services->has_arrears = true;
    arrears_add_execution(arrears_of(lane), execution);
}

static bool save(struct lane *lane, struct execution *execution, struct error *err)
{
    bool was_failing = execution->retry_at_ms != 0;

    if (execution_save(execution, lane->services->store, err))
        return true;
    if (!was_failing)
        log_error(session_id(lane->services->session), "record an execution: %s", err->message);
    return false;
}

static void save_progress(struct lane *lane, struct execution *execution)
{
    struct watcher *next;
    struct error err;

    if (!execution_is_due(execution) || !save(lane, execution, &err)) {
        if (execution->is_dirty && !timer_is_running(lane->save_timer))
            timer_start(lane->save_timer, SAVE_MS);
        return;
    }
    for (struct watcher *watcher = LIST_FIRST(&execution->watchers); watcher; watcher = next) {
        next = LIST_NEXT(watcher, entry);
        watcher->on_progress(false, NULL, watcher->context);
    }
}

static void save_all(void *context)
{
    struct lane *lane = context;
    struct execution *execution;

    while ((execution = TAILQ_FIRST(&lane->late))) {
        TAILQ_REMOVE(&lane->late, execution, entry);
        save_progress(lane, execution);
        if (execution->is_dirty)
            leave_in_arrears(lane, execution);
        else
            execution_free(execution);
    }
    TAILQ_FOREACH (execution, &lane->sent, entry)
        save_progress(lane, execution);
}

bool lane_save(struct lane *lane)
{
    const struct execution *execution;

    save_all(lane);
    TAILQ_FOREACH (execution, &lane->sent, entry) {
        if (execution->is_dirty)
            return false;
    }
    return true;
}

/* Tells everyone of an execution that has finished and is on no list, and frees it. However it
 * ended, a seed that it has not used ends with it. */
static void announce(struct lane *lane, struct execution *execution, const struct error *failure)
{
    struct watcher *watcher;

    if (execution->seed.text[0])
        seed_end(lane->services->session, execution->seed);
    while ((watcher = LIST_FIRST(&execution->watchers))) {
        watcher_remove(watcher);
        watcher->on_progress(true, failure, watcher->context);
    }
    lane->services->on_finish(execution, lane->services->context);
    if (failure && failure->errnum == ENOSPC)
        leave_in_arrears(lane, execution);
    else
        execution_free(execution);
}

/* Results are stored in the order in which they came about, where there is room to. */
static void conclude(struct lane *lane, struct execution *execution)
{
    struct error err;

    if (lane->services->has_arrears)
        arrears_settle(arrears_of(lane), &err);
    announce(lane, execution, save(lane, execution, &err) ? NULL : &err);
}

static bool awaits_seed(const struct lane *lane, const struct execution *execution)
{
    return lane->seed_query && execution == TAILQ_FIRST(&lane->waiting);
}

void lane_abort(struct lane *lane, struct execution *execution)
{
    if (awaits_seed(lane, execution)) {
        execution->is_cancelled = true; /* once the seed is there to be ended */
        return;
    }
    lane_place(lane, execution, PLACE_NONE);
    execution->status = EXECUTION_ABORTED;
    conclude(lane, execution);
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
static void abort_withdrawn(struct lane *lane, size_t limit)
{
    struct executions some = TAILQ_HEAD_INITIALIZER(some);
    struct store *store = lane->services->store;
    struct execution *execution;
    struct error err;

    for (size_t i = 0; i < limit && (execution = TAILQ_FIRST(&lane->withdrawn)); i++) {
        lane_place(lane, execution, PLACE_NONE);
        execution->status = EXECUTION_ABORTED;
        TAILQ_INSERT_TAIL(&some, execution, entry);
    }

    bool is_saved = !TAILQ_EMPTY(&some) && store_begin(store, &err) &&
                    store_finish(store, save_as_aborted(store, &some, &err), &err);
    while ((execution = TAILQ_FIRST(&some))) {
        TAILQ_REMOVE(&some, execution, entry);
        announce(lane, execution, is_saved || save(lane, execution, &err) ? NULL : &err);
    }
    if (!TAILQ_EMPTY(&lane->withdrawn))
        timer_start(lane->abort_timer, ABORT_PAUSE_MS);
}

static void abort_some(void *context)
{
    abort_withdrawn(context, ABORTS_PER_TURN);
}

static bool withdraw_from(struct lane *lane, struct executions *list, uint64_t batch)
{
    struct execution *next;
    bool has_any = false;

    for (struct execution *each = TAILQ_FIRST(list); each; each = next) {
        next = TAILQ_NEXT(each, entry);
        if (batch != 0 && each->batch != batch)
            continue;
        if (awaits_seed(lane, each)) {
            lane_abort(lane, each);
        } else {
            lane_place(lane, each, PLACE_WITHDRAWN);
            has_any = true;
        }
    }
    return has_any;
}

/* What a crash leaves of a batch is ruled out by its plans. The rest need a mark. */
void lane_withdraw(struct lane *lane, uint64_t batch)
{
    bool has_any = withdraw_from(lane, &lane->waiting, batch);

    has_any |= batch != 0 && withdraw_from(lane, &lane->held, batch);
    if (!has_any)
        return;
    abort_withdrawn(lane, ABORTS_AT_ONCE);

    struct execution *last = TAILQ_LAST(&lane->withdrawn, executions);
    if (last && batch == 0) {
        last->withdraws_earlier = true;
        save(lane, last, &(struct error){0});
    }
}

static void list_files(struct lane *lane, struct execution *execution)
{
    AUTO_STRINGS struct string_list paths = {0};

    if (execution->started_us != 0 &&
        !changes_since(lane->services->changes, lane->files_mark, &paths))
        execution->files_truncated = true;
    lane->files_mark = changes_mark(lane->services->changes);
    for (size_t i = 0; i < paths.count; i++) {
        buffer_add(&execution->files, i == 0 ? "[" : ",");
        json_raw_add_string(&execution->files, bytes_of(paths.items[i]));
    }
    if (paths.count > 0)
        buffer_add(&execution->files, "]");
}

static void set_stage(struct lane *lane, const struct execution *execution)
{
    bool is_next_process = strcmp(kernel_state(lane->kernel), "restarting") == 0;

    if (execution->table_rows > 0 && (!lane->gives_tables || is_next_process))
        table_prepare(lane->kernel);
    lane->gives_tables |= execution->table_rows > 0;
    if (execution->wants_json && (!lane->gives_json || is_next_process))
        staging_ask_for_json(lane->kernel);
    lane->gives_json |= execution->wants_json;
    if (execution->env.count > 0)
        staging_lend_variables(lane->kernel, &execution->env);
    if (execution->stop_line > 0)
        staging_stop_before(lane->kernel, execution->stop_line);
}

static void strike_stage(struct lane *lane, const struct execution *execution)
{
    if (execution->stop_line > 0)
        staging_forget_stop(lane->kernel);
    if (execution->env.count > 0)
        staging_restore_variables(lane->kernel);
}

/* A seed is kept for the execution's duration only. */
static void use_seed(struct lane *lane, struct execution *execution)
{
    struct session *session = lane->services->session;
    struct starter *starter = kernel_starter(lane->kernel);
    bool has_failed = execution->reply == EXECUTION_ERROR || execution->reply == EXECUTION_DIED ||
                      execution->timed_out;
    bool is_needed =
        has_failed && !kernel_is_starting(lane->kernel) && !kernel_is_leaving(lane->kernel);
    int cord =
        is_needed ? seed_order(session, execution->seed, NULL, true, &(struct error){0}) : -1;

    if (cord < 0)
        return;
    execution->seed = (struct uuid){""};
    starter_release(starter, cord, "checkpoint");
    kernel_replace(lane->kernel);
    execution->is_restored = true;
    execution->state_lost = false;
}

/* A replay goes by the names of kernelspecs, and so reaches only the first kernel of each. */
static bool is_first_of_its_name(const struct lane *lane)
{
    const struct kernel *kernel;

    for (size_t i = 0; (kernel = session_kernel_at(lane->services->session, i)); i++) {
        if (strcmp(kernel_spec(kernel)->name, kernel_spec(lane->kernel)->name) == 0)
            break;
    }
    return kernel == lane->kernel;
}

/* What a cell did before it failed stays in the kernel, and later cells may build on it. */
static void note_change_of_state(const struct lane *lane, struct execution *execution)
{
    const struct kernelspec *spec = kernel_spec(lane->kernel);

    if (execution->is_replay || execution->is_undone || execution->is_restored ||
        execution->state_lost || !is_first_of_its_name(lane))
        return;
    if (execution->reply == EXECUTION_ERROR && catalog_speaks(spec, "python"))
        execution->failed_line =
            traceback_cell_line(json_raw_member(buffer_bytes(&execution->error), "traceback"));
    if (execution->reply == EXECUTION_OK || execution->failed_line > 0)
        execution->changed_kernel = alloc_string(spec->name);
}

bool lane_note_restart(struct lane *lane, struct error *err)
{
    struct execution *execution;

    TAILQ_FOREACH (execution, &lane->sent, entry)
        execution->is_undone = true;
    return !is_first_of_its_name(lane) ||
           state_log_restart(lane->services->store, session_record(lane->services->session)->key,
                             kernel_spec(lane->kernel)->name, err);
}

static void finish(struct lane *lane, struct execution *execution)
{
    lane_place(lane, execution, PLACE_NONE);
    canceller_forget(lane->canceller, execution);
    if (lane->current == execution) {
        lane->current = NULL;
        prompter_reset(lane->prompter);
        query_cancel(TAKE(lane->table_query));
        changes_wait_cancel(TAKE(lane->files_wait));
        strike_stage(lane, execution);
    }

    /* A display that this cell updates may be among what has yet to be stored. */
    if (!TAILQ_EMPTY(&lane->late))
        save_all(lane);
    list_files(lane, execution);
    if (execution->seed.text[0])
        use_seed(lane, execution);
    if (kernel_is_leaving(lane->kernel) && execution->reply == EXECUTION_ERROR &&
        !execution->timed_out) {
        execution->reply = EXECUTION_ABORTED;
        execution->state_lost = true;
    }
    execution_judge(execution, kernel_interrupts(lane->kernel) != execution->interrupts_at_start);
    note_change_of_state(lane, execution);
    conclude(lane, execution);
}

static void on_files(void *context)
{
    struct lane *lane = context;

    lane->files_wait = NULL;
    finish(lane, lane->current);
}

/* New directories may still have to be read before the cell's files can be listed. */
static void finish_with_files(struct lane *lane, struct execution *execution)
{
    bool may_wait = execution == lane->current && !execution->seed.text[0] &&
                    !execution->files_truncated && !execution->state_lost &&
                    (execution->reply == EXECUTION_OK || execution->reply == EXECUTION_ERROR);

    if (may_wait)
        lane->files_wait = changes_await(lane->services->changes, on_files, lane);
    if (!may_wait || !lane->files_wait)
        finish(lane, execution);
}

static void on_table(struct bytes table, void *context)
{
    struct lane *lane = context;

    lane->table_query = NULL;
    buffer_append(&lane->current->table, table);
    finish_with_files(lane, lane->current);
}

void lane_complete(struct lane *lane, struct execution *execution)
{
    if (execution->started_us != 0 && execution->duration_us == 0)
        execution->duration_us = clock_wall_us() - execution->started_us;
    if (execution->may_be_table && execution->reply == EXECUTION_OK && execution->table_rows > 0)
        lane->table_query =
            table_fetch(lane->kernel, execution->count, execution->table_rows, on_table, lane);
    if (execution != lane->current || !lane->table_query)
        finish_with_files(lane, execution);
}

/* The kernel will never answer: the reply in hand was written in its stead. */
static void note_abandonment(struct execution *execution)
{
    bool shows_death = execution->reply == EXECUTION_ERROR;

    execution->state_lost = shows_death || execution->status == EXECUTION_RUNNING;
    if (shows_death)
        execution->reply = EXECUTION_DIED;
}

static void follow(struct lane *lane, struct execution *execution, struct message *message)
{
    bool was_queued = execution->status == EXECUTION_QUEUED;

    execution_follow(execution, message);
    if (was_queued && execution->status == EXECUTION_RUNNING) {
        execution->interrupts_at_start = kernel_interrupts(lane->kernel);
        if (execution->is_cancelled)
            canceller_aim(lane->canceller, execution);
    }
    if (message_is(message, "execute_reply") && kernel_is_abandoning(lane->kernel))
        note_abandonment(execution);
    else if (message_is(message, "execute_result") && execution->is_ours)
        execution->may_be_table = table_is_likely(lane->kernel, message);
    else if (lane->services->is_replaying)
        succession_follow(execution, message);
    else if (message_is(message, "input_request") && execution->is_ours)
        prompter_answer(lane->prompter, execution, message);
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
static struct execution *find_finished(struct lane *lane, uint64_t message_key)
{
    const struct session *session = lane->services->session;
    struct execution *execution = find_in(&lane->late, message_key);

    if (execution)
        return execution;
    execution = execution_revive(lane->services->store, session_record(session),
                                 session_limits(session), message_key);
    if (execution)
        TAILQ_INSERT_TAIL(&lane->late, execution, entry);
    return execution;
}

static void schedule_save(struct lane *lane, struct execution *execution)
{
    if (execution->recording.pending_bytes >= SAVE_BYTES)
        save_progress(lane, execution);
    if (!timer_is_running(lane->save_timer))
        timer_start(lane->save_timer, SAVE_MS);
}

/* Returns false for an event that an earlier gateway has recorded. */
static bool note_event(const struct lane *lane, struct execution *execution)
{
    const struct shim *shim = session_running_shim(lane->services->session);
    uint64_t event = shim ? shim_last_event(shim) : 0;

    if (lane->services->is_replaying && event <= execution->recorded_event)
        return false;
    execution->last_event = event;
    return true;
}

/* The store does not know yet all that has become of an execution that waits for room. */
static bool add_to_arrears(const struct lane *lane, uint64_t key, struct message *message)
{
    const struct session *session = lane->services->session;
    const struct shim *shim = session_running_shim(session);

    return lane->services->has_arrears &&
           arrears_add_output(arrears_of(lane), session_record(session)->key, key, message,
                              shim ? shim_last_event(shim) : 0);
}

static void take_output(struct lane *lane, struct message *message)
{
    uint64_t key = message_key(message->parts[PART_PARENT]);
    struct execution *execution = find_in(&lane->sent, key);

    if (execution) {
        bool was_over = execution->is_idle && execution->reply != EXECUTION_QUEUED;

        if (note_event(lane, execution))
            follow(lane, execution, message);
        if (!was_over && execution->is_idle && execution->reply != EXECUTION_QUEUED &&
            !lane->services->is_replaying) {
            lane_complete(lane, execution);
            return;
        }
    } else if (message_is_expendable(message) && !add_to_arrears(lane, key, message) &&
               (execution = find_finished(lane, key)) && note_event(lane, execution)) {
        execution->is_dirty |= recording_add(&execution->recording, message);
    }
    if (execution)
        schedule_save(lane, execution);
}

static void meet_kernel(struct lane *lane, const struct message *info)
{
    struct session *session = lane->services->session;

    prompter_meet_kernel(lane->prompter, info);
    if (lane->kernel == session_kernel_at(session, 0)) {
        notebook_note_kernel(lane->services->store, session_record(session)->key,
                             kernel_spec(lane->kernel),
                             message_field(info, PART_CONTENT, "language_info"));
    }
}

static void on_message(struct message *message, uint64_t client, void *context)
{
    struct lane *lane = context;

    if (json_raw_says(message_field(message, PART_PARENT, "msg_type"), "execute_request")) {
        take_output(lane, message);
    } else if (client == 0 && message_is(message, "kernel_info_reply")) {
        meet_kernel(lane, message);
    }
}

/* Nothing more will come for what was sent. */
static void write_off_sent(struct lane *lane)
{
    struct execution *execution;

    while ((execution = TAILQ_FIRST(&lane->sent))) {
        if (execution->reply == EXECUTION_QUEUED) {
            execution->reply = EXECUTION_ABORTED;
            execution->state_lost = true;
        }
        finish(lane, execution);
    }
}

static void on_change(enum kernel_change change, void *context)
{
    struct lane *lane = context;

    lane->gives_json &= change == KERNEL_READY;
    lane->gives_tables &= change == KERNEL_READY;
    if (change != KERNEL_DEAD && change != KERNEL_GONE)
        return;
    write_off_sent(lane);
    query_cancel(TAKE(lane->seed_query));
    lane_withdraw(lane, 0);
    if (change != KERNEL_GONE)
        return;
    while (!TAILQ_EMPTY(&lane->held))
        lane_place(lane, TAILQ_FIRST(&lane->held), PLACE_WITHDRAWN);
    abort_withdrawn(lane, SIZE_MAX);
    lane->services->on_gone(lane, lane->services->context);
}

void lane_adopt(struct lane *lane, struct execution *execution)
{
    if (TAILQ_EMPTY(&lane->sent))
        lane->files_mark = changes_mark(lane->services->changes);
    lane_place(lane, execution, PLACE_SENT);
}

static void send_first(struct lane *lane)
{
    struct execution *execution = TAILQ_FIRST(&lane->waiting);
    AUTO_MESSAGE struct message *request = TAKE(execution->request);
    struct error err;

    lane_place(lane, execution, PLACE_NONE);
    set_stage(lane, execution);
    if (!kernel_send(lane->kernel, request, CLIENT, execution->timeout_s, execution->actor, &err)) {
        strike_stage(lane, execution);
        execution->status = EXECUTION_ABORTED;
        execution_set_error(execution, "RequestRefused", "%s", err.message);
        conclude(lane, execution);
        return;
    }
    lane_adopt(lane, execution);
    lane->current = execution;
}

static void on_sown(const struct message *reply, const struct error *err, void *context)
{
    struct lane *lane = context;
    struct execution *execution = TAILQ_FIRST(&lane->waiting);

    lane->seed_query = NULL;
    if (!err && !execution->is_cancelled) {
        send_first(lane);
        return;
    }
    if (err)
        execution_set_error(execution, "RequestRefused", "its variables could not be saved: %s",
                            err->message);
    lane_abort(lane, execution);
}

void lane_send_next(struct lane *lane)
{
    struct execution *execution = TAILQ_FIRST(&lane->waiting);
    struct error err;

    if (!execution->restores) {
        send_first(lane);
        return;
    }
    execution->seed = uuid_new();
    save(lane, execution, &err); /* or the next gateway could not find the seed */
    lane->seed_query =
        seed_sow_in_place(lane->kernel, execution->seed, SEED_TIMEOUT_S, on_sown, lane, &err);
    if (!lane->seed_query)
        on_sown(NULL, &err, lane);
}

void lane_cancel(struct lane *lane, struct execution *execution)
{
    execution->is_cancelled = execution->is_dirty = true;
    schedule_save(lane, execution);
    if (execution->status == EXECUTION_RUNNING)
        canceller_aim(lane->canceller, execution);
}

struct lane *lane_new(struct lane_services *services, struct kernel *kernel)
{
    struct lane *lane = alloc_zeroed(sizeof(*lane));

    lane->services = services;
    lane->kernel = kernel;
    lane->observer =
        (struct observer){.on_message = on_message, .on_change = on_change, .context = lane};
    kernel_observe(kernel, &lane->observer);
    TAILQ_INIT(&lane->held);
    TAILQ_INIT(&lane->waiting);
    TAILQ_INIT(&lane->withdrawn);
    TAILQ_INIT(&lane->sent);
    TAILQ_INIT(&lane->late);
    lane->prompter = prompter_new(services->loop, kernel, CLIENT);
    lane->canceller = canceller_new(services->loop, kernel);
    lane->save_timer = timer_new(services->loop, save_all, lane);
    lane->abort_timer = timer_new(services->loop, abort_some, lane);
    return lane;
}

void lane_free(struct lane *lane)
{
    save_all(lane);
    observer_remove(&lane->observer);
    timer_free(lane->save_timer);
    timer_free(lane->abort_timer);
    prompter_free(lane->prompter);
    canceller_free(lane->canceller);
    free(lane);
}
