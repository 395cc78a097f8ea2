#include "sessions/policy/host_ceilings.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/path.h"

enum {
    MOST_PIDS = 1 << 22,
    MOST_DISK_MB = 1 << 30,
};

static int64_t read_count(const char *path)
{
    AUTO_BUFFER struct buffer text = {0};

    return file_read(path, KIB, &text, &(struct error){0})
               ? strtoll(buffer_bytes(&text).data, NULL, 10)
               : MOST_PIDS;
}

/* Half, so that one session cannot leave the gateway unable to start a process. */
static int64_t count_pids(void)
{
    int64_t ids = read_count("/proc/sys/kernel/pid_max");
    int64_t threads = read_count("/proc/sys/kernel/threads-max");
    struct rlimit own = {.rlim_max = MOST_PIDS};

    getrlimit(RLIMIT_NPROC, &own);
    return MIN(MIN(ids, threads), (int64_t)MIN(own.rlim_max, MOST_PIDS)) / 2;
}

static int64_t measure_disk_mb(const char *state_dir)
{
    AUTO_FREE char *path = path_resolve("/", state_dir);
    struct statvfs disk = {0};

    while (statvfs(path, &disk) < 0 && strcmp(path, "/") != 0) {
        AUTO_FREE char *missing = path;

        path = path_parent(missing);
    }
    return (int64_t)MIN(disk.f_blocks * disk.f_frsize / MIB, MOST_DISK_MB);
}

void host_ceilings_raise(struct limits *ceilings, const char *state_dir)
{
    int64_t memory_mb = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / (int64_t)MIB;
    double cpus = (double)sysconf(_SC_NPROCESSORS_ONLN);
    int64_t pids = count_pids();
    int64_t disk_mb = measure_disk_mb(state_dir);

    ceilings->memory_mb = MAX(ceilings->memory_mb, memory_mb);
    ceilings->cpus = MAX(ceilings->cpus, cpus);
    ceilings->pids = MAX(ceilings->pids, pids);
    ceilings->disk_mb = MAX(ceilings->disk_mb, disk_mb);
}
