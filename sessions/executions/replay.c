#include "sessions/executions/replay.h"

#include <math.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "sessions/executions/runner_state.h"

struct replay {
    struct store *store;
    struct state_walk *walk;
    double usual_timeout_s;
    double longest_timeout_s;
};

/* A new kernel may well be slower at a cell than the old one was, so none gets less than usual. */
static double choose_timeout(const struct replay *replay, double own_s)
{
    return own_s > 0 ? fmin(fmax(own_s, replay->usual_timeout_s), replay->longest_timeout_s)
                     : replay->longest_timeout_s;
}

static bool next_run(void *context, struct batch_item *item, bool *is_done, struct error *err)
{
    struct replay *replay = context;
    struct state_entry entry = {0};
    int64_t key = 0;
    bool ok = state_walk_next(replay->walk, &key, is_done, err) &&
              (!key || state_log_read(replay->store, key, &entry, err));

    *item = (struct batch_item){{.source = entry.code,
                                 .kernel = entry.kernel,
                                 .sql = entry.sql,
                                 .may_raise = entry.run.failed_line > 0},
                                entry.run};
    item->run.timeout_s = choose_timeout(replay, entry.run.timeout_s);
    memcpy(item->cell.id, entry.cell_id, sizeof(item->cell.id));
    return ok;
}

static void replay_free(void *context)
{
    struct replay *replay = context;

    state_walk_free(replay->walk);
    free(replay);
}

void replay_submit(struct runner *runner, const struct kernel *only, const char *actor,
                   struct batch_caller caller)
{
    struct store *store = runner->part->store;
    int64_t session_key = runner->part->record->key;
    const char *kernel = only ? kernel_spec(only)->name : NULL;
    struct error err;

    if (!state_log_replay(store, session_key, kernel, &err)) {
        caller.done(NULL, &err, caller.context);
        return;
    }

    struct replay *replay = alloc_zeroed(sizeof(*replay));
    *replay =
        (struct replay){store, state_walk_new(store, session_key, kernel, true),
                        runner->part->limits->timeout_s, runner->part->profile->ceilings.timeout_s};
    batch_submit_from(runner, (struct batch_source){next_run, replay_free, replay},
                      &(struct execution_request){
                          .options = {.actor = actor, .stops_batch = true, .is_replay = true}},
                      caller);
}
