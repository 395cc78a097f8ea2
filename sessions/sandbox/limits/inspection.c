#include "sessions/sandbox/limits/inspection.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "sessions/sandbox/limits/cgroup_place.h"
#include "sessions/sandbox/limits/counter.h"
#include "sessions/sandbox/limits/internal.h"
#include "sessions/sandbox/limits/quota.h"

#define MAX_MOUNTINFO_BYTES (16 * MIB)

static const struct {
    const char *file;
    const char *name;
} namespaces[] = {
    {"user", "user namespace"},     {"mnt", "mount namespace"}, {"pid", "PID namespace"},
    {"net", "network namespace"},   {"ipc", "IPC namespace"},   {"uts", "UTS namespace"},
    {"cgroup", "cgroup namespace"},
};

static struct finding found(const char *name, bool is_on, const char *format, ...) PRINTF_LIKE(3);

static struct finding found(const char *name, bool is_on, const char *format, ...)
{
    struct finding finding = {.name = name, .is_on = is_on};
    va_list args;

    va_start(args, format);
    vsnprintf(finding.detail, sizeof(finding.detail), format, args);
    va_end(args);
    return finding;
}

static void add(struct inspection *inspection, struct finding finding)
{
    inspection->isolation[inspection->isolation_count++] = finding;
}

static void inspect_namespaces(struct inspection *inspection, int init)
{
    for (size_t i = 0; i < ARRAY_LEN(namespaces); i++) {
        AUTO_FREE char *their_path = alloc_format("ns/%s", namespaces[i].file);
        AUTO_FREE char *our_path = alloc_format("/proc/self/%s", their_path);
        struct stat theirs;
        struct stat ours;
        bool is_own = fstatat(init, their_path, &theirs, 0) == 0 && stat(our_path, &ours) == 0 &&
                      theirs.st_ino != ours.st_ino;

        add(inspection, found(namespaces[i].name, is_own, is_own ? "its own" : "the host's"));
    }
}

static bool is_read_only(int init, const char *path)
{
    AUTO_CLOSE int fd = openat(init, path, O_PATH | O_CLOEXEC);
    struct statvfs info;

    return fstatvfs(fd, &info) == 0 && (info.f_flag & ST_RDONLY);
}

static void inspect_surroundings(struct inspection *inspection, int init)
{
    bool is_sealed = is_read_only(init, "root") && is_read_only(init, "root/usr");
    struct counters routes;

    add(inspection, found("read-only root", is_sealed, "/ and /usr are %s",
                          is_sealed ? "read-only" : "not both read-only"));

    /* The table's first line is its heading. */
    bool is_cut_off = counters_read(&routes, init, "net/route") &&
                      strchr(routes.text, '\n') == strrchr(routes.text, '\n');
    add(inspection,
        found("no network", is_cut_off, is_cut_off ? "no route beyond loopback" : "it has routes"));
}

static void inspect_privileges(struct inspection *inspection, int init)
{
    struct counters status;
    struct counters own;

    counters_read(&status, init, "status");
    counters_read(&own, AT_FDCWD, "/proc/self/status");

    bool has_chroot = strstr(status.text, "\nCapPrm:\t0000000000040000\n");
    bool has_none = (has_chroot || strstr(status.text, "\nCapPrm:\t0000000000000000\n")) &&
                    strstr(status.text, "\nCapBnd:\t0000000000000000\n");
    bool is_bound = counters_get(&status, "NoNewPrivs:") == 1;
    int64_t filters =
        counters_get(&status, "Seccomp_filters:") - counters_get(&own, "Seccomp_filters:");
    int64_t uid = counters_get(&status, "Uid:");

    add(inspection, found("no capabilities", has_none,
                          !has_none    ? "some are held or allowed"
                          : has_chroot ? "only chroot within the jail, for forks; none to gain"
                                       : "none held, and none to gain"));
    add(inspection, found("no_new_privs", is_bound, is_bound ? "set" : "not set"));
    add(inspection, found("seccomp", filters > 0, "%" PRId64 " filters of its own", filters));
    add(inspection, found("unprivileged host uid", uid != 0, "%" PRId64 "%s", uid,
                          uid == geteuid() ? ", which is yours" : ", lent to this session"));
}

/* The first number in a file of the jail's cgroup, or 0 if that is not a cgroup of its own. */
static int64_t cgroup_limit(const struct limiter *limiter, int init, const char *controller,
                            const char *v1_file, const char *v2_file)
{
    AUTO_BUFFER struct buffer mounts = {0};
    struct counters membership;
    struct counters value;

    file_read("/proc/self/mountinfo", MAX_MOUNTINFO_BYTES, &mounts, &(struct error){0});
    counters_read(&membership, init, "cgroup");

    AUTO_FREE char *v1 = cgroup_place(controller, membership.text, mounts.data);
    AUTO_FREE char *v2 = cgroup_place(NULL, membership.text, mounts.data);
    const char *place = v1 ? v1 : v2;
    if (!place || !strstr(place, limiter->id.text))
        return 0;

    AUTO_FREE char *path = alloc_format("%s/%s", place, v1 ? v1_file : v2_file);
    counters_read(&value, AT_FDCWD, path);
    return counters_get(&value, "");
}

static void inspect_limits(struct inspection *inspection, const struct limiter *limiter, int init)
{
    static const char *const names[] = {"memory limit", "CPU limit", "PID limit", "disk limit"};
    static const char *const units[] = {" MiB", " cores", " tasks", " MiB"};
    const struct host_limits *host = limiter->host;
    struct counters rlimits;
    double values[RESOURCE_COUNT] = {
        (double)cgroup_limit(limiter, init, "memory", "memory.limit_in_bytes", "memory.max") / MIB,
        (double)cgroup_limit(limiter, init, "cpu", "cpu.cfs_quota_us", "cpu.max") /
            CGROUP_CPU_PERIOD_US,
        (double)cgroup_limit(limiter, init, "pids", "pids.max", "pids.max"),
        (double)quota_limit_bytes(host->workspaces_fd, limiter->id.text) / MIB,
    };

    counters_read(&rlimits, init, "limits");
    if (values[RESOURCE_PIDS] == 0 && host->has_process_rlimit)
        values[RESOURCE_PIDS] = (double)(counters_get(&rlimits, "Max processes") - SHIM_THREADS);

    for (enum resource i = 0; i < RESOURCE_COUNT; i++) {
        struct enforcement how = host_limits_enforcement(host, i);

        inspection->obstacles[i] = how.obstacle;
        if (values[i] > 0)
            inspection->limits[i] =
                found(names[i], true, "%.10g%s, by %s", values[i], units[i], how.means);
        else if (how.firmness == FIRMNESS_SOFT)
            inspection->limits[i] = found(names[i], false, "soft only, by %s", how.means);
        else
            inspection->limits[i] = found(names[i], false, "none of the session's own");
    }
}

struct inspecting {
    struct limiter *limiter;
    int init;
    struct inspection inspection;
    bool has_failed;
    struct error error;
    inspection_done *done; /* NULL once it is cancelled */
    void *context;
};

static void inspect(void *context)
{
    struct inspecting *job = context;

    if (!proc_scan_is_possible(job->init)) {
        job->has_failed = true;
        error_errno(&job->error, "look into the jail (as root, that needs CAP_SYS_PTRACE)");
        return;
    }
    inspect_namespaces(&job->inspection, job->init);
    inspect_surroundings(&job->inspection, job->init);
    inspect_privileges(&job->inspection, job->init);
    inspect_limits(&job->inspection, job->limiter, job->init);
    job->inspection.host_has_cgroup_v1 = job->limiter->host->cgroups.host_is_v1;
}

static void conclude(void *context)
{
    AUTO_FREE struct inspecting *job = context;

    if (job->done)
        job->done(&job->inspection, job->has_failed ? &job->error : NULL, job->context);
    fd_close(&job->init);
    limiter_release(job->limiter);
}

struct inspecting *inspection_start(struct limiter *limiter, inspection_done *done, void *context)
{
    struct inspecting *job = alloc_zeroed(sizeof(*job));

    job->limiter = limiter_retain(limiter);
    job->init = fcntl(limiter->init, F_DUPFD_CLOEXEC, 0);
    job->done = done;
    job->context = context;
    workers_run(limiter->host->setup, inspect, conclude, job);
    return job;
}

void inspection_cancel(struct inspecting *inspecting)
{
    if (inspecting)
        inspecting->done = NULL;
}
