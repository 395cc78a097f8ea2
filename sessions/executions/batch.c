#include "sessions/executions/batch.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "sessions/catalog.h"
#include "sessions/executions/history.h"
#include "sessions/session_internal.h"

/* What to call the kernel that the notebook was written for; NULL for the session's own. A notebook
 * from elsewhere often names a kernelspec that is not here, so its language is the next guide. */
static char *choose_notebook_kernel(struct session *session)
{
    struct store *store = session_services(session)->store;
    int64_t key = session_record(session)->key;
    AUTO_FREE char *name = notebook_kernel_name(store, key);
    AUTO_FREE char *language = notebook_language(store, key);
    const struct kernel *first = session_kernel_at(session, 0);
    struct error ignored;

    if (first && language && catalog_speaks(kernel_spec(first), language))
        return alloc_string(kernel_spec(first)->name);

    char *found = name ? catalog_resolve(session_profile(session), name, NULL, &ignored) : NULL;
    return found ? found : TAKE(language);
}

/* The first execution bears the request's own key, and the rest are numbered from it. */
static char *idempotency_key_at(const char *key, size_t index)
{
    return key && index > 0 ? alloc_format("%s\n%zu", key, index) : alloc_string(key);
}

static void batch_add(struct batch *batch, int64_t key)
{
    batch->keys = alloc_resize(batch->keys, batch->count + 1, sizeof(key));
    batch->keys[batch->count++] = key;
}

/* A batch on its way into the runner. */
struct plan {
    struct session *session;
    struct execution_request common;
    const char *notebook_kernel;
    bool is_range;
};

static bool includes(const struct plan *plan, const struct runnable_cell *cell)
{
    return !plan->is_range || !cell->is_skipped;
}

static const char *kernel_of(const struct plan *plan, const struct runnable_cell *cell)
{
    return plan->common.kernel ?: cell->kernel ?: plan->notebook_kernel;
}

/* Starts the kernels too, which must not be part of a step of the store that may be undone. */
static bool check_cells(const struct plan *plan, const struct runnable_cells *cells,
                        struct error *err)
{
    size_t count = 0;
    size_t bytes = 0;

    for (size_t i = 0; i < cells->count; i++) {
        const struct runnable_cell *cell = &cells->items[i];

        if (!includes(plan, cell))
            continue;
        if (!session_choose_kernel(plan->session, kernel_of(plan, cell), err))
            return error_wrap(err, "cell \"%s\"", cell->id);
        count++;
        bytes += cell->source.len;
    }
    return runner_check_room(session_runner(plan->session), count, bytes, err);
}

static bool submit_cell(const struct plan *plan, const struct runnable_cell *cell,
                        struct batch *batch, struct error *err)
{
    struct execution_request request = plan->common;
    AUTO_FREE char *idempotency_key = idempotency_key_at(request.idempotency.key, batch->count);
    int64_t key;

    request.idempotency.key = idempotency_key;
    request.code = cell->source;
    request.cell_id = cell->id;
    request.may_raise = cell->may_raise;
    request.kernel_is_notebooks = !request.kernel && !cell->kernel;
    request.kernel = kernel_of(plan, cell);
    if (!runner_submit(session_runner(plan->session), &request, &key, err))
        return error_wrap(err, "cell \"%s\"", cell->id);
    batch_add(batch, key);
    return true;
}

static bool submit_cells(const struct plan *plan, const struct runnable_cells *cells,
                         struct batch *batch, struct error *err)
{
    for (size_t i = 0; i < cells->count; i++) {
        if (includes(plan, &cells->items[i]) && !submit_cell(plan, &cells->items[i], batch, err))
            return false;
    }
    return true;
}

bool batch_submit(struct session *session, const struct cell_selection *selection,
                  const struct execution_request *common, struct batch *batch, struct error *err)
{
    struct runner *runner = session_runner(session);
    struct store *store = session_services(session)->store;
    AUTO_RUNNABLE_CELLS struct runnable_cells cells = {0};
    AUTO_FREE char *notebook_kernel = choose_notebook_kernel(session);
    struct plan plan = {session, *common, notebook_kernel, selection->ids == NULL};

    if (!notebook_select(store, session_record(session)->key, selection, &cells, err) ||
        !check_cells(&plan, &cells, err))
        return false;
    plan.common.batch = runner_new_batch(runner);

    /* One step of the store is all or nothing, and far cheaper than one for each cell. */
    if (!store_begin(store, err))
        return false;
    if (store_finish(store, submit_cells(&plan, &cells, batch, err), err))
        return true;
    runner_abort_waiting(runner, NULL, plan.common.batch);
    return false;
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
