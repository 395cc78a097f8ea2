/* Checks and stores new executions: ours, and those that Jupyter clients send. */

#include <stdlib.h>
#include <strings.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/nbformat/sql_options.h"
#include "sessions/executions/function_offer.h"
#include "sessions/executions/history.h"
#include "sessions/executions/result.h"
#include "sessions/executions/runner_state.h"
#include "sessions/kernel/public.h"
#include "sessions/kernelspec/public.h"
#include "sessions/notebook/public.h"

/* Whether a cell that names no kernel would be run by this one. */
static bool is_notebooks_kernel(struct runner *runner, const struct kernel *kernel)
{
    int64_t session_key = runner->part->record->key;
    int64_t edition = notebook_edition(runner->part->store, session_key);

    if (edition != runner->edition) {
        free(runner->language);
        runner->language = notebook_language(runner->part->store, session_key);
        runner->edition = edition;
    }
    return kernel == kernel_set_at(runner->common.kernels, 0) &&
           (!runner->language || catalog_speaks(kernel_spec(kernel), runner->language));
}

static struct execution *create(struct runner *runner, struct execution_origin origin,
                                const struct plan *plan, struct error *err)
{
    size_t bytes = origin.code.len + strlen(origin.sql ?: "");

    if (!runner_check_room(runner, 1, bytes, err))
        return NULL;

    AUTO_FREE char *text = plan_write(plan);
    origin.session = runner->part->record;
    origin.limits = runner->part->limits;
    origin.plan = text;

    struct execution *execution = execution_create(runner->part->store, uuid_new(), &origin, err);
    if (execution) {
        runner_count(runner, execution, bytes);
        plan_apply(plan, execution);
    }
    return execution;
}

static bool choose_timeout(const struct runner *runner, double asked_s, double *timeout_s,
                           struct error *err)
{
    double ceiling_s = runner->part->profile->ceilings.timeout_s;

    *timeout_s = asked_s > 0 ? asked_s : runner->part->limits->timeout_s;
    return *timeout_s <= ceiling_s ||
           error_set(err, ERROR_INVALID, "\"timeout_s\" is %g, above the ceiling of %g", asked_s,
                     ceiling_s);
}

static bool is_for_sql(const struct runner *runner, const struct execution_request *request)
{
    const char *named = request->kernel ?: record_setting(runner->part->record, "kernel");

    return named && strcasecmp(named, SQL_KERNEL) == 0;
}

static bool check_sql(const struct runner *runner, const struct execution_request *request,
                      struct error *err)
{
    if (!request->options.sql)
        return true;
    return is_for_sql(runner, request)
               ? sql_options_check(request->options.sql, err)
               : error_set(err, ERROR_INVALID,
                           "\"parameters\" and \"result_variable\" are only for SQL");
}

static struct kernel *check_request(struct runner *runner, const struct execution_request *request,
                                    double *timeout_s, struct error *err)
{
    if (!sandbox_check_awake(runner->common.sandbox, err) || !check_sql(runner, request, err) ||
        !choose_timeout(runner, request->options.timeout_s, timeout_s, err))
        return NULL;

    struct kernel *kernel = kernel_set_choose(runner->common.kernels, request->kernel, err);
    if (!kernel || !staging_check_variables(kernel, &request->options.env, err) ||
        (request->options.restores && !seed_is_possible(kernel, err)) ||
        (request->options.functions &&
         !function_offer_check_kernel(kernel, is_for_sql(runner, request), err)))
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
    struct plan plan = {.options = request->options};
    struct kernel *kernel = check_request(runner, request, &plan.options.timeout_s, err);

    if (!kernel)
        return NULL;
    plan.options.max_call_bytes = function_offer_max_bytes(runner->part->limits);

    bool is_sql = is_for_sql(runner, request);
    bool is_usual =
        request->kernel_is_notebooks || (!is_sql && is_notebooks_kernel(runner, kernel));
    const char *name = is_sql ? SQL_KERNEL : kernel_spec(kernel)->name;
    AUTO_MESSAGE struct message *message =
        plan_compose_request(request->code, is_sql, &plan.options);
    struct execution_origin origin = {.code = request->code,
                                      .kernel = name,
                                      .cell_kernel = is_usual ? NULL : name,
                                      .sql = request->options.sql,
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

    if (execution) {
        execution->queue = runner_queue_of(runner, kernel);
        execution_take_step(execution, STEP_HOLD);
    }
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
    execution_take_step(execution, STEP_QUEUE);
    if (strcmp(kernel_state(kernel), "dead") == 0)
        kernel_restart(kernel);
}

bool runner_release(struct runner *runner, const int64_t *keys, size_t count, struct error *err)
{
    AUTO_FREE struct execution **held = alloc_resize(NULL, count + 1, sizeof(struct execution *));

    for (size_t i = 0; i < count; i++) {
        held[i] = runner_find(runner, keys[i]);
        if (!held[i] || held[i]->state != STATE_HELD)
            return error_set(err, ERROR_CONFLICT,
                             "a cell was cancelled, or lost its kernel, before all were queued");
    }
    for (size_t i = 0; i < count; i++)
        enqueue(runner, held[i]);
    timer_start(runner->dispatch, 0);
    return true;
}

bool runner_submit(struct runner *runner, const struct execution_request *request, int64_t *key,
                   struct error *err)
{
    if (request->idempotency.key) {
        if (history_find_repeated(runner->part->store, runner->part->record, &request->idempotency,
                                  key, err))
            return true;
        if (err->kind != ERROR_NOT_FOUND)
            return false;
    }

    struct execution *execution = store_held(runner, request, err);
    if (!execution)
        return false;
    *key = execution->key;
    enqueue(runner, execution);
    runner_dispatch(runner);
    return true;
}

static void note_answer(struct kernel_queue *queue, const struct message *reply)
{
    struct execution *execution;

    TAILQ_FOREACH (execution, &queue->sent, entry) {
        if (execution->result.started_us != 0 && !execution->is_ours) {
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
                        .options.timeout_s = runner->part->profile->jupyter_timeout_s};
    struct execution *execution = create(runner, origin, &plan, &err);

    if (!execution) {
        log_warning(runner->part->record->id.text, "a cell runs without being recorded: %s",
                    err.message);
        return;
    }
    kernel_queue_follow(runner_queue_of(runner, kernel), execution);
}
