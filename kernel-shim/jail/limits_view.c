#include "kernel-shim/jail/limits_view.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>
#include <unistd.h>

#include "kernel-shim/jail/cpu_view.h"
#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/alloc.h"

#define CGROUP "/run/limits/cgroup"
#define MEMINFO "/run/limits/meminfo"

enum {
    CPU_PERIOD_US = 100000
};

static bool put_number(rootfs_writer *put, int root, const char *path, int64_t value,
                       struct error *err)
{
    AUTO_FREE char *text = alloc_format("%" PRId64 "\n", value);

    return put(root, path, text, err);
}

static bool show_cpu_quota(rootfs_writer *put, int root, double cpus, struct error *err)
{
    int64_t quota_us = llround(ceil(cpus * CPU_PERIOD_US));
    AUTO_FREE char *both = alloc_format("%" PRId64 " %d\n", quota_us, CPU_PERIOD_US);

    return put(root, CGROUP "/cpu.max", both, err) &&
           put_number(put, root, CGROUP "/cpu/cpu.cfs_quota_us", quota_us, err) &&
           put_number(put, root, CGROUP "/cpu/cpu.cfs_period_us", CPU_PERIOD_US, err);
}

static bool show_memory(rootfs_writer *put, int root, int64_t limit_bytes, struct error *err)
{
    int64_t bytes = MIN(limit_bytes, (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    int64_t kib = bytes / (int64_t)KIB;
    AUTO_FREE char *meminfo =
        alloc_format("MemTotal:     %10" PRId64 " kB\n"
                     "MemFree:      %10" PRId64 " kB\n"
                     "MemAvailable: %10" PRId64 " kB\n"
                     "Buffers: 0 kB\nCached: 0 kB\nSwapCached: 0 kB\nActive: 0 kB\nInactive: 0 kB\n"
                     "SwapTotal: 0 kB\nSwapFree: 0 kB\nShmem: 0 kB\nSlab: 0 kB\n"
                     "SReclaimable: 0 kB\n",
                     kib, kib, kib);

    return put_number(put, root, CGROUP "/memory.max", bytes, err) &&
           put_number(put, root, CGROUP "/memory/memory.limit_in_bytes", bytes, err) &&
           put(root, MEMINFO, meminfo, err);
}

static bool show_cgroup(int root, struct error *err)
{
    return rootfs_add_file(root, CGROUP "/cgroup.controllers", "cpuset cpu io memory pids\n",
                           err) &&
           rootfs_add_directory(root, "/sys/fs/cgroup", err) &&
           rootfs_cover(root, "/sys/fs/cgroup", CGROUP, err);
}

bool limits_view_fill(int root, const struct jail_limits *limits, struct error *err)
{
    bool has_cpus = limits->cpus > 0;
    bool has_memory = limits->memory_bytes > 0;

    return cpu_view_fill(root, limits->cpus, err) &&
           (!has_cpus || show_cpu_quota(rootfs_add_file, root, limits->cpus, err)) &&
           (!has_memory || show_memory(rootfs_add_file, root, limits->memory_bytes, err)) &&
           (!(has_cpus || has_memory) || show_cgroup(root, err));
}

bool limits_view_update(int root, const struct jail_limits *limits, struct error *err)
{
    return cpu_view_update(root, limits->cpus, err) &&
           show_cpu_quota(rootfs_rewrite_file, root, limits->cpus, err) &&
           show_memory(rootfs_rewrite_file, root, limits->memory_bytes, err);
}

bool limits_view_cover_proc(int root, const struct jail_limits *limits, struct error *err)
{
    return limits->memory_bytes <= 0 || rootfs_cover(root, "/proc/meminfo", MEMINFO, err);
}
