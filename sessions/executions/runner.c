#include "sessions/executions/runner_state.h"

#include <fcntl.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/catalog.h"
#include "sessions/executions/history.h"
#include "sessions/executions/staging.h"
#include "sessions/fork/seed.h"
#include "sessions/introspection/sql.h"
#include "sessions/notebook/notebook.h"
#include "sessions/session_internal.h"

#define MAX_UNFINISHED_BYTES (64 * MIB)

enum {
    MAX_UNFINISHED = 20000,
    MAX_BARRIERS = 256,
};

struct lane *runner_lane_of(const struct runner *runner, const struct kernel *kernel)
{
    struct lane *lane;

    LIST_FOREACH (lane, &runner->lanes, entry) {
        if (lane->kernel == kernel)
            break;
    }
    return lane;
}

static bool has_earlier(const struct executions *list, const struct execution *execution)
{
    const struct execution *other;

    TAILQ_FOREACH (other, list, entry) {
        if (other->key >= execution->key)
            return false;
        if (other->batch == execution->batch)
            return true;
    }
    return false;
}

static bool may_send(const struct runner *runner, const struct lane *own)
{
    const struct execution *next = TAILQ_FIRST(&own->waiting);
    const struct barrier *barrier = TAILQ_FIRST(&runner->barriers);
    const struct lane *lane;

    if (!next || own->current || own->seed_query || (barrier && next->key > barrier->after_key))
        return false;
    LIST_FOREACH (lane, &runner->lanes, entry) {
        if (next->batch != 0 && ((lane->current && lane->current->batch == next->batch) ||
                                 has_earlier(&lane->waiting, next)))
            return false;
    }
    return true;
}

static bool has_any_until(const struct executions *list, int64_t key)
{
    const struct execution *execution;

    TAILQ_FOREACH (execution, list, entry) {
        if (execution->key <= key)
            return true;
    }
    return false;
}

static void review_barrier(void *context)
{
    struct runner *runner = context;
    struct barrier *barrier = TAILQ_FIRST(&runner->barriers);
    const struct lane *lane;

    if (!barrier || barrier->is_reached)
        return;
    LIST_FOREACH (lane, &runner->lanes, entry) {
        if (!barrier->is_impatient && (has_any_until(&lane->sent, barrier->after_key) ||
                                       has_any_until(&lane->waiting, barrier->after_key)))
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
    barrier->after_key = runner->last_key;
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

/* Always from the loop or from a submission, never from within a lane. */
static void dispatch(void *context)
{
    struct runner *runner = context;
    struct lane *lane;

    while (runner->failed_count > 0)
        runner_abort_waiting(runner, NULL, runner->failed_batches[--runner->failed_count]);
    LIST_FOREACH (lane, &runner->lanes, entry) {
        if (runner->failed_count == 0 && may_send(runner, lane))
            lane_send_next(lane);
    }
}

void runner_fail_batch(struct runner *runner, uint64_t batch)
{
    for (size_t i = 0; i < runner->failed_count; i++) {
        if (runner->failed_batches[i] == batch)
            return;
    }
    if (runner->failed_count < ARRAY_LEN(runner->failed_batches))
        runner->failed_batches[runner->failed_count++] = batch;
}

static void on_finish(const struct execution *execution, void *context)
{
    struct runner *runner = context;
    bool is_as_meant = execution->status == EXECUTION_OK ||
                       (execution->may_raise && execution->status == EXECUTION_ERROR);

    meters_count_execution(&session_services(runner->services.session)->meters, execution->status,
                           execution->duration_us);
    runner->has_arrears |= execution->is_dirty;
    runner->unfinished--;
    runner->unfinished_bytes -= execution->code_bytes;
    if (execution->stops_batch && (!is_as_meant || execution->is_cancelled))
        runner_fail_batch(runner, execution->batch);
    if (runner->barrier_count > 0)
        timer_start(runner->barrier_review, 0);
    if (runner->unfinished > 0)
        timer_start(runner->dispatch, 0);
}

void runner_abort_waiting(struct runner *runner, const struct kernel *kernel, uint64_t batch)
{
    struct store *store = runner->services.store;
    struct lane *lane;
    struct execution *next;
    struct error err;

    /* There may be thousands, and a commit for each would hold up the loop. Only by itself,
     * though, can one that fails wait for room. */
    bool is_one_step = store_has_room(store) && store_begin(store, &err);

    LIST_FOREACH (lane, &runner->lanes, entry) {
        for (struct execution *each = TAILQ_FIRST(&lane->waiting); each; each = next) {
            next = TAILQ_NEXT(each, entry);
            if (lane->kernel == kernel || (batch != 0 && each->batch == batch))
                lane_abort(lane, each);
        }
    }
    if (is_one_step && !store_finish(store, true, &err))
        log_error(session_id(runner->services.session), "record aborted cells: %s", err.message);
}

bool runner_check_room(const struct runner *runner, size_t count, size_t code_bytes,
                       struct error *err)
{
    bool could_fit = count <= MAX_UNFINISHED && code_bytes <= MAX_UNFINISHED_BYTES;

    if (!arrears_settle(session_services(runner->services.session)->arrears, err))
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
    runner->last_key = execution->key;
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

static bool enqueue(struct runner *runner, struct kernel *kernel,
                    const struct execution_request *request, double timeout_s, int64_t *key,
                    struct error *err)
{
    const struct session *session = runner->services.session;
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
                                      .message_key = message_key(message->parts[PART_HEADER]),
                                      .idempotency = request->idempotency};
    struct plan plan = {kernel_number(kernel), timeout_s, request, message,
                        request->batch == runner->latest_batch ? runner->next_condition
                                                               : PLAN_ALWAYS};
    struct execution *execution = create(runner, origin, &plan, err);

    if (!execution)
        return false;
    runner->latest_batch = request->batch;
    runner->next_condition = !execution->stops_batch ? PLAN_ALWAYS
                             : request->may_raise    ? PLAN_AFTER_OK_OR_ERROR
                                                     : PLAN_AFTER_OK;
    TAILQ_INSERT_TAIL(&runner_lane_of(runner, kernel)->waiting, execution, entry);
    *key = execution->key;
    return true;
}

bool runner_submit(struct runner *runner, const struct execution_request *request, int64_t *key,
                   struct error *err)
{
    struct session *session = runner->services.session;
    double timeout_s;

    if (request->idempotency.key) {
        if (history_find_repeated(runner->services.store, session_record(session),
                                  &request->idempotency, key, err))
            return true;
        if (err->kind != ERROR_NOT_FOUND)
            return false;
    }
    if (!session_check_awake(session, err) ||
        !choose_timeout(session, request->timeout_s, &timeout_s, err))
        return false;

    struct kernel *kernel = session_choose_kernel(session, request->kernel, err);
    if (!kernel || (request->env && !staging_check_variables(kernel, request->env, err)) ||
        (request->restores && !seed_is_possible(kernel, err)) ||
        !enqueue(runner, kernel, request, timeout_s, key, err))
        return false;
    if (strcmp(kernel_state(kernel), "dead") == 0)
        kernel_restart(kernel);

    /* A batch starts only once its submitter has queued all of it. */
    if (request->batch != 0)
        timer_start(runner->dispatch, 0);
    else
        dispatch(runner);
    return true;
}

uint64_t runner_new_batch(struct runner *runner)
{
    return ++runner->last_batch;
}

void runner_note_request(struct runner *runner, struct kernel *kernel,
                         const struct message *message)
{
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
                        .timeout_s = session_profile(session)->jupyter_timeout_s};
    struct execution *execution = create(runner, origin, &plan, &err);

    if (!execution) {
        log_warning(session_id(session), "a cell runs without being recorded: %s", err.message);
        return;
    }
    lane_adopt(runner_lane_of(runner, kernel), execution);
}

static struct execution *find_in(const struct executions *list, int64_t key)
{
    struct execution *execution = TAILQ_FIRST(list);

    /* The one asked for is most often the next to run, or else the newest. */
    if (execution && execution->key == key)
        return execution;
    TAILQ_FOREACH_REVERSE(execution, list, executions, entry)
    {
        if (execution->key == key)
            break;
    }
    return execution;
}

static struct execution *find(const struct runner *runner, int64_t key, struct lane **lane)
{
    LIST_FOREACH (*lane, &runner->lanes, entry) {
        struct execution *execution = find_in(&(*lane)->sent, key);

        if (execution || (execution = find_in(&(*lane)->waiting, key)))
            return execution;
    }
    return NULL;
}

void runner_cancel(struct runner *runner, int64_t key)
{
    struct lane *lane;
    struct execution *execution = find(runner, key, &lane);

    if (execution && execution->request)
        lane_abort(lane, execution);
    else if (execution)
        lane_cancel(lane, execution);
}

bool runner_watch(struct runner *runner, int64_t key, struct watcher *watcher)
{
    struct lane *lane;
    struct execution *execution = find(runner, key, &lane);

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
    struct arrears *arrears = session_services(runner->services.session)->arrears;
    bool is_saved = true;
    struct lane *lane;

    LIST_FOREACH (lane, &runner->lanes, entry)
        is_saved &= lane_save(lane);
    runner->has_arrears &= !arrears_are_settled(arrears);
    return is_saved && !runner->has_arrears;
}

static void on_gone(struct lane *lane, void *context)
{
    LIST_REMOVE(lane, entry);
    lane_free(lane);
}

void runner_follow_kernel(struct runner *runner, struct kernel *kernel)
{
    struct lane *lane = lane_new(&runner->services, kernel);

    LIST_INSERT_HEAD(&runner->lanes, lane, entry);
}

struct runner *runner_new(struct session *session, const char *workspace)
{
    const struct services *services = session_services(session);
    struct runner *runner = alloc_zeroed(sizeof(*runner));
    AUTO_CLOSE int workspace_fd = open(workspace, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    runner->services =
        (struct lane_services){.loop = services->loop,
                               .session = session,
                               .store = services->store,
                               .changes = changes_new(services->changes, workspace_fd),
                               .on_finish = on_finish,
                               .on_gone = on_gone,
                               .context = runner};
    runner->dispatch = timer_new(services->loop, dispatch, runner);
    runner->barrier_review = timer_new(services->loop, review_barrier, runner);
    TAILQ_INIT(&runner->barriers);
    return runner;
}

void runner_free(struct runner *runner)
{
    if (!runner)
        return;
    changes_free(runner->services.changes);
    timer_free(runner->dispatch);
    timer_free(runner->barrier_review);
    free(runner->language);
    free(runner);
}
