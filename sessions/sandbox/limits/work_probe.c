#include "sessions/sandbox/limits/work_probe.h"

#include <fcntl.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "sessions/sandbox/limits/internal.h"
#include "sessions/workspace/public.h"

struct work_probe {
    struct limiter *limiter;
    int init;
    bool reads_files;
    atomic_bool is_cancelled;
    struct work_signs signs;
    void (*done)(const struct work_signs *signs, void *context);
    void *context;
};

static void read_signs(void *context)
{
    struct work_probe *probe = context;
    const struct limiter *limiter = probe->limiter;
    struct proc_scan_load load = proc_scan_load(probe->init);

    cgroup_session_read(&limiter->host->cgroups, limiter->id.text, FIGURE_CPU_US, &load.cpu_us);
    probe->signs = (struct work_signs){
        .cpu_us = load.cpu_us,
        .resting_us_per_ms = limiter_resting_us_per_ms(limiter),
        .written_bytes = proc_scan_files(probe->init, limiter->host->device).written_bytes,
        .last_pid = load.last_pid,
    };
    if (probe->reads_files) {
        probe->signs.file_changed_us =
            disk_walk_latest_change_us(AT_FDCWD, limiter->workspace, &probe->is_cancelled);
    }
    for (size_t i = 0; probe->reads_files && i < limiter->views.count; i++) {
        int64_t changed_us =
            disk_walk_latest_change_us(AT_FDCWD, limiter->views.items[i], &probe->is_cancelled);

        if (changed_us > probe->signs.file_changed_us)
            probe->signs.file_changed_us = changed_us;
    }
}

static void conclude(void *context)
{
    struct work_probe *probe = context;

    if (!probe->is_cancelled)
        probe->done(&probe->signs, probe->context);
    fd_close(&probe->init);
    limiter_release(probe->limiter);
    free(probe);
}

struct work_probe *work_probe_start(struct limiter *limiter, bool reads_files,
                                    void (*done)(const struct work_signs *signs, void *context),
                                    void *context)
{
    struct work_probe *probe = alloc_zeroed(sizeof(*probe));

    probe->limiter = limiter_retain(limiter);
    probe->init = fcntl(limiter->init, F_DUPFD_CLOEXEC, 0);
    probe->reads_files = reads_files;
    probe->done = done;
    probe->context = context;
    workers_run(limiter->host->walks, read_signs, conclude, probe);
    return probe;
}

void work_probe_cancel(struct work_probe *probe)
{
    if (probe)
        probe->is_cancelled = true;
}
