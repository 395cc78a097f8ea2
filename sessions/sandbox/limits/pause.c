/* Pausing. It uses signals, which work on every host; a process that has itself continued, as a
 * timer can, is stopped again by the next pulse that sees it use CPU. */

#include "sessions/sandbox/limits/internal.h"

#include <fcntl.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

enum {
    MAX_PASSES = 4 /* each catches what was forked behind the last */
};

struct change {
    struct budget *budget;
    int init;
    bool paused;
    bool claims_stopped;
    void (*done)(void *context);
    void *context;
};

static void make_change(void *context)
{
    const struct change *change = context;
    struct pause_state *pause = &change->budget->pause;

    pause->is_paused = change->paused;
    if (change->claims_stopped)
        census_find_stopped(change->init, &pause->stopped);
    if (!change->paused)
        census_continue(change->init, &pause->stopped);
    for (int pass = 0; change->paused && pass < MAX_PASSES; pass++) {
        size_t before = pause->stopped.count;

        census_stop(change->init, &pause->stopped);
        if (pause->stopped.count == before)
            break;
    }
}

static void on_changed(void *context)
{
    struct change *change = context;

    fd_close(&change->init);
    budget_release(change->budget);
    if (change->done)
        change->done(change->context);
    free(change);
}

bool budget_can_pause(const struct budget *budget, struct error *err)
{
    return !budget->is_blind ||
           error_set(err, ERROR_CONFLICT,
                     "cellblock cannot see the jail's processes: as root, it needs CAP_SYS_PTRACE");
}

static void begin(struct budget *budget, struct change plan)
{
    struct change *change = alloc_zeroed(sizeof(*change));

    *change = plan;
    change->budget = budget_retain(budget);
    change->init = fcntl(budget->init, F_DUPFD_CLOEXEC, 0);
    workers_run(budget->host->pulses, make_change, on_changed, change);
}

void budget_set_paused(struct budget *budget, bool paused, void (*done)(void *context),
                       void *context)
{
    begin(budget, (struct change){.paused = paused, .done = done, .context = context});
}

void budget_inherit_pause(struct budget *budget, bool paused)
{
    begin(budget, (struct change){.paused = paused, .claims_stopped = true});
}
