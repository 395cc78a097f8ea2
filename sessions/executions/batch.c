#include "sessions/executions/batch.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "sessions/catalog.h"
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

static bool submit_cell(struct runner *runner, const struct runnable_cell *cell, size_t index,
                        const char *notebook_kernel, struct execution_request request, int64_t *key,
                        struct error *err)
{
    /* The first cell bears the request's own key, which is how a retry is noticed. */
    AUTO_FREE char *idempotency_key = request.idempotency.key && index > 0
                                          ? alloc_format("%s\n%zu", request.idempotency.key, index)
                                          : alloc_string(request.idempotency.key);

    request.idempotency.key = idempotency_key;
    request.code = cell->source;
    request.cell_id = cell->id;
    request.kernel_is_notebooks = !request.kernel && !cell->kernel;
    if (!request.kernel)
        request.kernel = cell->kernel ? cell->kernel : notebook_kernel;
    return runner_submit(runner, &request, key, err) || error_wrap(err, "cell \"%s\"", cell->id);
}

bool batch_submit(struct session *session, const struct cell_selection *selection,
                  const struct execution_request *common, struct batch *batch, struct error *err)
{
    struct runner *runner = session_runner(session);
    AUTO_RUNNABLE_CELLS struct runnable_cells cells = {0};
    AUTO_FREE char *notebook_kernel = choose_notebook_kernel(session);
    struct execution_request request = *common;

    if (!notebook_select(session_services(session)->store, session_record(session)->key, selection,
                         &cells, err))
        return false;
    request.batch = runner_new_batch(runner);
    batch->keys = alloc_resize(NULL, cells.count, sizeof(*batch->keys));
    for (size_t i = 0; i < cells.count; i++) {
        if (!submit_cell(runner, &cells.items[i], i, notebook_kernel, request, &batch->keys[i],
                         err)) {
            runner_abort_waiting(runner, NULL, request.batch);
            return false;
        }
    }
    batch->count = cells.count;
    return true;
}

void batch_clear(struct batch *batch)
{
    free(batch->keys);
    *batch = (struct batch){0};
}
