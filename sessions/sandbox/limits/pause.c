/* Pausing. It uses signals, which work on every host; a process that has itself continued, as a
 * timer can, is stopped again when the watchdog next sees it use CPU. */

#include "sessions/sandbox/limits/internal.h"

#include <fcntl.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

enum {
    MAX_PASSES = 4 /* each catches what was forked behind the last */
};

struct change {
    struct limiter *limiter;
    int init;
    bool paused;
    bool claims_stopped;
    void (*done)(void *context);
    void *context;
};

static void make_change(void *context)
{
    const struct change *change = context;
    struct pause_state *pause = &change->limiter->pause;

    pause->is_paused = change->paused;
    if (change->claims_stopped)
        proc_scan_find_stopped(change->init, &pause->stopped);
    if (!change->paused)
        proc_scan_continue(change->init, &pause->stopped);
    for (int pass = 0; change->paused && pass < MAX_PASSES; pass++) {
        size_t before = pause->stopped.count;

        proc_scan_stop(change->init, &pause->stopped);
        if (pause->stopped.count == before)
            break;
    }
}

static void on_changed(void *context)
{
    struct change *change = context;

    fd_close(&change->init);
    limiter_release(change->limiter);
    if (change->done)
        change->done(change->context);
    free(change);
}

bool limiter_can_pause(const struct limiter *limiter, struct error *err)
{
    return !limiter->cannot_see ||
           error_set(err, ERROR_CONFLICT,
                     "cellblock cannot see the jail's processes: as root, it needs CAP_SYS_PTRACE");
}

static void begin(struct limiter *limiter, struct change plan)
{
    struct change *change = alloc_zeroed(sizeof(*change));

    *change = plan;
    change->limiter = limiter_retain(limiter);
    change->init = fcntl(limiter->init, F_DUPFD_CLOEXEC, 0);
    workers_run(limiter->host->quick, make_change, on_changed, change);
}

void limiter_set_paused(struct limiter *limiter, bool paused, void (*done)(void *context),
                        void *context)
{
    begin(limiter, (struct change){.paused = paused, .done = done, .context = context});
}

void limiter_adopt_pause(struct limiter *limiter, bool paused)
{
    begin(limiter, (struct change){.paused = paused, .claims_stopped = true});
}
