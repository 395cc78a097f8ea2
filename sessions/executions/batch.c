#include "sessions/executions/batch.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/timer.h"
#include "protocol/nbformat/sql_options.h"
#include "sessions/executions/history.h"
#include "sessions/executions/runner_state.h"
#include "sessions/kernelspec/public.h"

enum {
    /* A turn takes about this long, and the loop then has a pause for its other work. */
    TURN_US = 400,
    PAUSE_MS = 1,
    MAX_SUBMISSIONS = 256,
};

struct entry {
    STAILQ_ENTRY(entry) link;
    struct batch_item item;
};

/* A batch on its way into the runner: first gathered and checked, and then stored. */
struct submission {
    struct feeder feeder;
    struct runner *runner;
    struct store *store;
    struct batch_source source;
    struct batch_caller caller;

    /* `common` owns its options, and borrows from the two after it. */
    struct execution_request common;
    char *kernel;
    char *idempotency_key;
    char *notebook_kernel;

    bool has_begun;
    bool is_gathered;
    bool has_room;
    STAILQ_HEAD(, entry) entries; /* those that are not stored yet */
    size_t count;
    size_t code_bytes;
    size_t last_code_bytes;
    struct batch batch;
    bool is_tentative;
    int64_t turn_began_us;
};

/* What to call the kernel that the notebook was written for; NULL for the session's own. A notebook
 * from elsewhere often names a kernelspec that is not here, so its language is the next guide. */
static char *choose_notebook_kernel(const struct runner *runner)
{
    struct store *store = runner->part->store;
    int64_t key = runner->part->record->key;
    AUTO_FREE char *name = notebook_kernel_name(store, key);
    AUTO_FREE char *language = notebook_language(store, key);
    const struct kernel *first = kernel_set_at(runner->common.kernels, 0);
    struct error ignored;

    if (first && language && catalog_speaks(kernel_spec(first), language))
        return alloc_string(kernel_spec(first)->name);

    char *found = name ? catalog_resolve(runner->part->profile, name, NULL, &ignored) : NULL;
    return found ? found : TAKE(language);
}

/* The first execution bears the request's own key, and the rest are numbered from it. */
static char *idempotency_key_at(const char *key, size_t index)
{
    return key && index > 0 ? alloc_format("%s\n%zu", key, index) : alloc_string(key);
}

static void batch_add(struct batch *batch, int64_t key)
{
    if ((batch->count & (batch->count - 1)) == 0)
        batch->keys = alloc_resize(batch->keys, 2 * batch->count + 1, sizeof(key));
    batch->keys[batch->count++] = key;
}

bool batch_find_repeated(struct store *store, const struct record *session,
                         const struct idempotency *idempotency, struct batch *batch,
                         struct error *err)
{
    for (;;) {
        AUTO_FREE char *numbered = idempotency_key_at(idempotency->key, batch->count);
        struct idempotency next = {numbered, idempotency->fingerprint};
        int64_t key;

        if (!history_find_repeated(store, session, &next, &key, err))
            return batch->count > 0 && err->kind == ERROR_NOT_FOUND;
        batch_add(batch, key);
    }
}

void batch_clear(struct batch *batch)
{
    free(batch->keys);
    *batch = (struct batch){0};
}

static void entry_free(struct entry *entry)
{
    runnable_cell_clear(&entry->item.cell);
    string_list_clear(&entry->item.run.inputs);
    string_list_clear(&entry->item.run.env);
    free(entry);
}

static void drop_first(struct submission *submission)
{
    struct entry *entry = STAILQ_FIRST(&submission->entries);

    STAILQ_REMOVE_HEAD(&submission->entries, link);
    entry_free(entry);
}

static void finish(struct submission *submission, const struct error *failure)
{
    struct runner *runner = submission->runner;

    TAILQ_REMOVE(&runner->feeders, &submission->feeder, entry);
    runner->feeder_count--;
    if (!TAILQ_EMPTY(&runner->feeders))
        timer_start(TAILQ_FIRST(&runner->feeders)->timer, 0);
    if (failure)
        runner_abort_waiting(runner, NULL, submission->common.options.batch);
    submission->caller.done(failure ? NULL : &submission->batch, failure,
                            submission->caller.context);
    while (!STAILQ_EMPTY(&submission->entries))
        drop_first(submission);
    submission->source.release(submission->source.context);
    timer_free(submission->feeder.timer);
    batch_clear(&submission->batch);
    execution_options_clear(&submission->common.options);
    free(submission->kernel);
    free(submission->idempotency_key);
    free(submission->notebook_kernel);
    free(submission);
}

static void abandon(void *context)
{
    struct submission *submission = context;
    struct error err;

    error_set(&err, ERROR_CONFLICT, "the session ended before its cells were queued");
    finish(submission, &err);
}

static bool has_time(const struct submission *submission)
{
    return llabs(clock_wall_us() - submission->turn_began_us) < TURN_US;
}

/* It borrows from both. */
static struct execution_request request_for(const struct submission *submission,
                                            const struct batch_item *item)
{
    struct execution_request request = submission->common;

    request.code = buffer_bytes(&item->cell.source);
    request.cell_id = item->cell.id;
    request.options.may_raise = item->cell.may_raise;
    request.options.sql = item->cell.sql;
    request.kernel_is_notebooks = !request.kernel && !item->cell.kernel;
    request.kernel = request.kernel ?: item->cell.kernel ?: submission->notebook_kernel;
    if (request.options.is_replay) {
        request.options.timeout_s = item->run.timeout_s;
        request.options.stop_line = item->run.failed_line;
        request.options.inputs = item->run.inputs;
        request.options.env = item->run.env;
    }
    return request;
}

/* A cell that is run in another language leaves its own behind. */
static void choose_sql_options(const struct execution_request *common, struct runnable_cell *cell)
{
    AUTO_FREE char *own = TAKE(cell->sql);
    const char *kernel = common->kernel ?: cell->kernel;
    bool stays_sql = !kernel || strcasecmp(kernel, SQL_KERNEL) == 0;

    cell->sql = sql_options_merge(stays_sql ? own : NULL, common->options.sql);
}

static bool gather_one(struct submission *submission, struct error *err)
{
    const struct batch_source *source = &submission->source;
    struct entry *entry = alloc_zeroed(sizeof(*entry));
    bool ok = source->next(source->context, &entry->item, &submission->is_gathered, err);

    if (!ok || !entry->item.cell.id[0]) {
        entry_free(entry);
        return ok;
    }
    choose_sql_options(&submission->common, &entry->item.cell);
    STAILQ_INSERT_TAIL(&submission->entries, entry, link);
    submission->count++;
    submission->last_code_bytes = entry->item.cell.source.len + strlen(entry->item.cell.sql ?: "");
    submission->code_bytes += submission->last_code_bytes;

    struct execution_request request = request_for(submission, &entry->item);
    if (!runner_check_request(submission->runner, &request, err))
        return error_wrap(err, "cell \"%s\"", request.cell_id);

    /* One that does not fit for now is gathered on, to learn whether it ever could. */
    return runner_check_room(submission->runner, submission->count, submission->code_bytes, err) ||
           err->kind != ERROR_TOO_LARGE;
}

/* Leaves `has_room` unset while cells that are being aborted still take it up. */
static bool find_room(struct submission *submission, struct error *err)
{
    if (!runner_check_room(submission->runner, submission->count, submission->code_bytes, err))
        return err->kind == ERROR_UNAVAILABLE && runner_is_aborting(submission->runner);
    submission->has_room = true;
    return execution_check_record(submission->store, submission->runner->part->record,
                                  submission->runner->part->limits, submission->count - 1,
                                  submission->code_bytes - submission->last_code_bytes, err);
}

static bool gather_some(struct submission *submission, struct error *err)
{
    do {
        if (!gather_one(submission, err))
            return false;
    } while (!submission->is_gathered && has_time(submission));
    return true;
}

static bool store_first(struct submission *submission, struct error *err)
{
    struct execution_request request =
        request_for(submission, &STAILQ_FIRST(&submission->entries)->item);
    AUTO_FREE char *numbered = idempotency_key_at(request.idempotency.key, submission->batch.count);
    int64_t key;

    request.idempotency.key = numbered;
    if (!runner_hold(submission->runner, &request, &key, err))
        return error_wrap(err, "cell \"%s\"", request.cell_id);
    batch_add(&submission->batch, key);
    drop_first(submission);
    return true;
}

/* While the first execution is tentative, a retry does not find the batch, and the next gateway
 * aborts what there is of it. */
static bool set_tentative(struct submission *submission, bool is_tentative, struct error *err)
{
    struct execution *first = runner_find(submission->runner, submission->batch.keys[0]);

    submission->is_tentative = is_tentative;
    if (!first)
        return error_set(err, ERROR_CONFLICT, "the first cell was aborted before all were queued");
    first->after_crash = is_tentative ? AFTER_CRASH_ABORT_BATCH : AFTER_CRASH_CARRY_ON;
    return execution_save(first, submission->store, err) &&
           store_write(submission->store,
                       SQL("UPDATE executions SET idempotency_key = ? WHERE key = ?",
                           SQL_TEXT(is_tentative ? NULL : submission->idempotency_key),
                           SQL_INT(first->key)),
                       err);
}

/* An earlier try that was cut short leaves numbered keys behind. */
static bool free_numbered_keys(const struct submission *submission, struct error *err)
{
    return store_write(submission->store,
                       SQL("UPDATE executions SET idempotency_key = NULL WHERE session = ?1 AND "
                           "idempotency_key > ?2 || char(10) AND idempotency_key < ?2 || char(11)",
                           SQL_INT(submission->runner->part->record->key),
                           SQL_TEXT(submission->idempotency_key)),
                       err);
}

static bool write_some(struct submission *submission, struct error *err)
{
    if (submission->batch.count == 0 && submission->idempotency_key &&
        !free_numbered_keys(submission, err))
        return false;
    do {
        if (!store_first(submission, err))
            return false;
    } while (!STAILQ_EMPTY(&submission->entries) && has_time(submission));

    bool has_more = !STAILQ_EMPTY(&submission->entries);
    return has_more == submission->is_tentative || set_tentative(submission, has_more, err);
}

static bool store_some(struct submission *submission, struct error *err)
{
    struct batch *batch = &submission->batch;
    size_t stored = batch->count;

    if (!runner_check_room(submission->runner, 0, 0, err))
        return false;
    if (store_begin(submission->store, err) &&
        store_finish(submission->store, write_some(submission, err), err))
        return true;
    while (batch->count > stored)
        runner_forget(submission->runner, batch->keys[--batch->count]);
    return false;
}

/* A retry may have come while the first try was still being stored. */
static bool begin(struct submission *submission, bool *is_repeat, struct error *err)
{
    const struct idempotency *idempotency = &submission->common.idempotency;

    submission->has_begun = true;
    submission->notebook_kernel = choose_notebook_kernel(submission->runner);
    *is_repeat =
        idempotency->key && batch_find_repeated(submission->store, submission->runner->part->record,
                                                idempotency, &submission->batch, err);
    return !idempotency->key || *is_repeat || err->kind == ERROR_NOT_FOUND;
}

static bool advance(struct submission *submission, bool *is_done, struct error *err)
{
    if (submission->runner->handlers->is_ending(submission->runner->context))
        return error_set(err, ERROR_CONFLICT, "the session is ending");
    if (!submission->has_begun && !begin(submission, is_done, err))
        return false;
    if (*is_done)
        return true;
    if (!submission->is_gathered && !gather_some(submission, err))
        return false;
    if (!submission->is_gathered)
        return true;
    if (submission->count > 0 && !submission->has_room && !find_room(submission, err))
        return false;
    if (submission->has_room && !store_some(submission, err))
        return false;
    *is_done = STAILQ_EMPTY(&submission->entries);
    return !*is_done ||
           runner_release(submission->runner, submission->batch.keys, submission->batch.count, err);
}

static void take_turn(void *context)
{
    struct submission *submission = context;
    bool is_done = false;
    struct error err;

    submission->turn_began_us = clock_wall_us();
    if (!advance(submission, &is_done, &err))
        finish(submission, &err);
    else if (is_done)
        finish(submission, NULL);
    else
        timer_start(submission->feeder.timer, PAUSE_MS);
}

static void copy_request(struct submission *submission, const struct execution_request *common)
{
    struct execution_request *own = &submission->common;

    *own = *common;
    own->options = execution_options_copy(&common->options);
    own->kernel = submission->kernel = alloc_string(common->kernel);
    own->idempotency.key = submission->idempotency_key = alloc_string(common->idempotency.key);
    own->options.batch = ++submission->runner->last_batch;
}

void batch_submit_from(struct runner *runner, struct batch_source source,
                       const struct execution_request *common, struct batch_caller caller)
{
    struct submission *submission = alloc_zeroed(sizeof(*submission));
    struct error err;

    *submission = (struct submission){
        .feeder = {.timer = timer_new(runner->part->loop, take_turn, submission),
                   .abandon = abandon,
                   .context = submission},
        .runner = runner,
        .store = runner->part->store,
        .source = source,
        .caller = caller};
    STAILQ_INIT(&submission->entries);
    copy_request(submission, common);
    TAILQ_INSERT_TAIL(&runner->feeders, &submission->feeder, entry);
    if (++runner->feeder_count == 1) {
        take_turn(submission);
    } else if (runner->feeder_count > MAX_SUBMISSIONS) {
        error_set(&err, ERROR_UNAVAILABLE, "%d runs of cells already wait to be queued",
                  MAX_SUBMISSIONS);
        finish(submission, &err);
    }
}

static bool pick_cell(void *picker, struct batch_item *item, bool *is_done, struct error *err)
{
    return cell_picker_next(picker, &item->cell, is_done, err);
}

static void free_picker(void *picker)
{
    cell_picker_free(picker);
}

void batch_submit(struct runner *runner, const struct cell_selection *selection,
                  const struct execution_request *common, struct batch_caller caller)
{
    struct error err;
    struct cell_picker *picker =
        cell_picker_new(runner->part->store, runner->part->record->key, selection, &err);

    if (picker)
        batch_submit_from(runner, (struct batch_source){pick_cell, free_picker, picker}, common,
                          caller);
    else
        caller.done(NULL, &err, caller.context);
}
