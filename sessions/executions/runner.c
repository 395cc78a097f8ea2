#include "sessions/executions/runner_state.h"

#include <fcntl.h>
#include <search.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/executions/history.h"
#include "sessions/executions/staging.h"
#include "sessions/kernel/introspection/sql.h"
#include "sessions/kernel/seed.h"
#include "sessions/kernelspec/catalog.h"
#include "sessions/notebook/notebook.h"
#include "sessions/session/session_internal.h"

#define MAX_UNFINISHED_BYTES (64 * MIB)

enum {
    MAX_UNFINISHED = 20000,
    MAX_BARRIERS = 256,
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

static void review_barrier(void *context)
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

/* Always from the loop or from a submission, never from within a kernel queue. */
static void dispatch(void *context)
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

    return found && (*found)->place != PLACE_NONE ? *found : NULL;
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
    bool is_as_meant = execution->status == EXECUTION_OK ||
                       (execution->options.may_raise && execution->status == EXECUTION_ERROR);

    meters_count_execution(&session_services(runner->services.session)->meters, execution->status,
                           execution->duration_us);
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
            kernel_queue_withdraw(queue, queue->kernel == kernel ? 0 : batch);
    }
}

void runner_note_restart(struct runner *runner, const struct kernel *kernel)
{
    struct error err;

    if (!kernel_queue_note_restart(runner_queue_of(runner, kernel), &err))
        log_warning(session_id(runner->services.session), "record a restart: %s", err.message);
}

bool runner_check_room(const struct runner *runner, size_t count, size_t code_bytes,
                       struct error *err)
{
    bool could_fit = count <= MAX_UNFINISHED && code_bytes <= MAX_UNFINISHED_BYTES;

    if (!pending_writes_settle(session_services(runner->services.session)->pending_writes, err))
        return false;
    return (runner->unfinished + count <= MAX_UNFINISHED &&
            runner->unfinished_bytes + code_bytes <= MAX_UNFINISHED_BYTES) ||
           error_set(err, could_fit ? ERROR_UNAVAILABLE : ERROR_TOO_LARGE,
                     "a session queues at most %d executions or %zu MiB of code", MAX_UNFINISHED,
                     MAX_UNFINISHED_BYTES / MIB);
}

/* Whether a cell that names no kernel would be run by this one. */
static bool is_notebooks_kernel(struct runner *runner, const struct kernel *kernel)
{
    const struct session *session = runner->services.session;
    int64_t session_key = session_record(session)->key;
    int64_t edition = notebook_edition(runner->services.store, session_key);

    if (edition != runner->edition) {
        free(runner->language);
        runner->language = notebook_language(runner->services.store, session_key);
        runner->edition = edition;
    }
    return kernel == session_kernel_at(session, 0) &&
           (!runner->language || catalog_speaks(kernel_spec(kernel), runner->language));
}

void runner_count(struct runner *runner, struct execution *execution, size_t code_bytes)
{
    execution->code_bytes = code_bytes;
    runner->unfinished_bytes += code_bytes;
    runner->unfinished++;
    execution->order = ++runner->last_order;
    alloc_check(tsearch(execution, &runner->by_key, compare_keys));
}

static struct execution *create(struct runner *runner, struct execution_origin origin,
                                const struct plan *plan, struct error *err)
{
    if (!runner_check_room(runner, 1, origin.code.len, err))
        return NULL;

    AUTO_FREE char *text = plan_write(plan);
    origin.session = session_record(runner->services.session);
    origin.limits = session_limits(runner->services.session);
    origin.plan = text;

    struct execution *execution =
        execution_create(runner->services.store, uuid_new(), &origin, err);
    if (execution) {
        runner_count(runner, execution, origin.code.len);
        plan_apply(plan, execution);
    }
    return execution;
}

static bool choose_timeout(const struct session *session, double asked_s, double *timeout_s,
                           struct error *err)
{
    double ceiling_s = session_profile(session)->ceilings.timeout_s;

    *timeout_s = asked_s > 0 ? asked_s : session_limits(session)->timeout_s;
    return *timeout_s <= ceiling_s ||
           error_set(err, ERROR_INVALID, "\"timeout_s\" is %g, above the ceiling of %g", asked_s,
                     ceiling_s);
}

static struct kernel *check_request(struct runner *runner, const struct execution_request *request,
                                    double *timeout_s, struct error *err)
{
    struct session *session = runner->services.session;

    if (!session_check_awake(session, err) ||
        !choose_timeout(session, request->options.timeout_s, timeout_s, err))
        return NULL;

    struct kernel *kernel = session_choose_kernel(session, request->kernel, err);
    if (!kernel || !staging_check_variables(kernel, &request->options.env, err) ||
        (request->options.restores && !seed_is_possible(kernel, err)))
        return NULL;
    return kernel;
}

bool runner_check_request(struct runner *runner, const struct execution_request *request,
                          struct error *err)
{
    return check_request(runner, request, &(double){0}, err) != NULL;
}

/* A batch's cell may have been edited since it was chosen. */
static enum cell_tie tie_of(const struct execution_request *request)
{
    if (request->options.is_replay)
        return request->options.stop_line > 0 ? TIE_NONE : TIE_OUTPUTS_IF_UNCHANGED;
    return request->options.batch != 0 ? TIE_IF_UNCHANGED : TIE_ALWAYS;
}

static struct execution *store_held(struct runner *runner, const struct execution_request *request,
                                    struct error *err)
{
    const struct session *session = runner->services.session;
    struct plan plan = {.options = request->options};
    struct kernel *kernel = check_request(runner, request, &plan.options.timeout_s, err);

    if (!kernel)
        return NULL;

    const char *named =
        request->kernel ? request->kernel : record_setting(session_record(session), "kernel");
    bool is_sql = named && strcasecmp(named, SQL_KERNEL) == 0;
    bool is_usual =
        request->kernel_is_notebooks || (!is_sql && is_notebooks_kernel(runner, kernel));
    const char *name = is_sql ? SQL_KERNEL : kernel_spec(kernel)->name;
    AUTO_MESSAGE struct message *message = plan_compose_request(request->code, is_sql);
    struct execution_origin origin = {.code = request->code,
                                      .kernel = name,
                                      .cell_kernel = is_usual ? NULL : name,
                                      .cell_id = request->cell_id,
                                      .tie = tie_of(request),
                                      .message_key = message_key(message->parts[PART_HEADER]),
                                      .idempotency = request->idempotency};

    plan.kernel_number = kernel_number(kernel);
    plan.request = message;
    if (plan.options.batch != 0 && plan.options.batch == runner->latest_batch) {
        plan.condition = runner->next_condition;
        plan.previous_key = runner->latest_key;
    }

    struct execution *execution = create(runner, origin, &plan, err);

    if (execution)
        kernel_queue_place(runner_queue_of(runner, kernel), execution, PLACE_HELD);
    return execution;
}

bool runner_hold(struct runner *runner, const struct execution_request *request, int64_t *key,
                 struct error *err)
{
    const struct execution *execution = store_held(runner, request, err);

    if (!execution)
        return false;
    runner->latest_batch = request->options.batch;
    runner->latest_key = *key = execution->key;
    runner->next_condition = !execution->options.stops_batch ? PLAN_ALWAYS
                             : request->options.may_raise    ? PLAN_AFTER_OK_OR_ERROR
                                                             : PLAN_AFTER_OK;
    return true;
}

static void enqueue(struct runner *runner, struct execution *execution)
{
    struct kernel *kernel = execution->queue->kernel;

    execution->order = ++runner->last_order;
    kernel_queue_place(execution->queue, execution, PLACE_WAITING);
    if (strcmp(kernel_state(kernel), "dead") == 0)
        kernel_restart(kernel);
}

bool runner_release(struct runner *runner, const int64_t *keys, size_t count, struct error *err)
{
    AUTO_FREE struct execution **held = alloc_resize(NULL, count + 1, sizeof(struct execution *));

    for (size_t i = 0; i < count; i++) {
        held[i] = runner_find(runner, keys[i]);
        if (!held[i] || held[i]->place != PLACE_HELD)
            return error_set(err, ERROR_CONFLICT,
                             "a cell was cancelled, or lost its kernel, before all were queued");
    }
    for (size_t i = 0; i < count; i++)
        enqueue(runner, held[i]);
    timer_start(runner->dispatch, 0);
    return true;
}

void runner_forget(struct runner *runner, int64_t key)
{
    struct execution *execution = runner_find(runner, key);

    kernel_queue_place(execution->queue, execution, PLACE_NONE);
    uncount(runner, execution);
    execution_free(execution);
}

bool runner_submit(struct runner *runner, const struct execution_request *request, int64_t *key,
                   struct error *err)
{
    if (request->idempotency.key) {
        if (history_find_repeated(runner->services.store, session_record(runner->services.session),
                                  &request->idempotency, key, err))
            return true;
        if (err->kind != ERROR_NOT_FOUND)
            return false;
    }

    struct execution *execution = store_held(runner, request, err);
    if (!execution)
        return false;
    *key = execution->key;
    enqueue(runner, execution);
    dispatch(runner);
    return true;
}

static void note_answer(struct kernel_queue *queue, const struct message *reply)
{
    struct execution *execution;

    TAILQ_FOREACH (execution, &queue->sent, entry) {
        if (execution->status == EXECUTION_RUNNING && !execution->is_ours) {
            execution_note_answer(execution, reply);
            return;
        }
    }
}

void runner_note_request(struct runner *runner, struct kernel *kernel,
                         const struct message *message)
{
    if (message_is(message, "input_reply"))
        note_answer(runner_queue_of(runner, kernel), message);
    if (!message_is(message, "execute_request") ||
        bytes_is(message_field(message, PART_CONTENT, "silent"), "true") ||
        bytes_is(message_field(message, PART_CONTENT, "store_history"), "false"))
        return;

    struct session *session = runner->services.session;
    AUTO_BUFFER struct buffer code = {0};
    AUTO_BUFFER struct buffer cell_id = {0};
    struct error err;

    json_raw_decode(message_field(message, PART_CONTENT, "code"), &code);
    json_raw_decode(message_field(message, PART_METADATA, "cellId"), &cell_id);

    const char *name = kernel_spec(kernel)->name;
    struct execution_origin origin = {.code = buffer_bytes(&code),
                                      .kernel = name,
                                      .cell_kernel =
                                          is_notebooks_kernel(runner, kernel) ? NULL : name,
                                      .cell_id = cell_id.data,
                                      .message_key = message_key(message->parts[PART_HEADER])};
    struct plan plan = {.kernel_number = kernel_number(kernel),
                        .options.timeout_s = session_profile(session)->jupyter_timeout_s};
    struct execution *execution = create(runner, origin, &plan, &err);

    if (!execution) {
        log_warning(session_id(session), "a cell runs without being recorded: %s", err.message);
        return;
    }
    kernel_queue_follow(runner_queue_of(runner, kernel), execution);
}

void runner_cancel(struct runner *runner, int64_t key)
{
    struct execution *execution = runner_find(runner, key);

    if (execution && execution->place == PLACE_SENT)
        kernel_queue_cancel(execution->queue, execution);
    else if (execution && execution->place != PLACE_WITHDRAWN)
        kernel_queue_abort(execution->queue, execution);
}

bool runner_watch(struct runner *runner, int64_t key, struct watcher *watcher)
{
    struct execution *execution = runner_find(runner, key);

    if (execution)
        LIST_INSERT_HEAD(&execution->watchers, watcher, entry);
    watcher->is_watching = execution != NULL;
    return watcher->is_watching;
}

void watcher_remove(struct watcher *watcher)
{
    if (watcher->is_watching)
        LIST_REMOVE(watcher, entry);
    watcher->is_watching = false;
}

bool runner_save(struct runner *runner)
{
    struct pending_writes *pending_writes =
        session_services(runner->services.session)->pending_writes;
    bool is_saved = true;
    struct kernel_queue *queue;

    LIST_FOREACH (queue, &runner->queues, entry)
        is_saved &= kernel_queue_save(queue);
    runner->services.has_pending_writes &= !pending_writes_are_settled(pending_writes);
    return is_saved && !runner->services.has_pending_writes;
}

static void on_gone(struct kernel_queue *queue, void *context)
{
    LIST_REMOVE(queue, entry);
    kernel_queue_free(queue);
}

void runner_follow_kernel(struct runner *runner, struct kernel *kernel)
{
    struct kernel_queue *queue = kernel_queue_new(&runner->services, kernel);

    LIST_INSERT_HEAD(&runner->queues, queue, entry);
}

struct runner *runner_new(struct session *session, const char *workspace)
{
    const struct services *services = session_services(session);
    struct runner *runner = alloc_zeroed(sizeof(*runner));
    AUTO_CLOSE int workspace_fd = open(workspace, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    runner->services =
        (struct kernel_queue_services){.loop = services->loop,
                                       .session = session,
                                       .store = services->store,
                                       .changes = changes_new(services->changes, workspace_fd),
                                       .on_finish = on_finish,
                                       .on_gone = on_gone,
                                       .context = runner};
    runner->dispatch = timer_new(services->loop, dispatch, runner);
    runner->barrier_review = timer_new(services->loop, review_barrier, runner);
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
    changes_free(runner->services.changes);
    timer_free(runner->dispatch);
    timer_free(runner->barrier_review);
    free(runner->language);
    free(runner);
}
