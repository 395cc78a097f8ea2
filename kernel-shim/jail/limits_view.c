#include "kernel-shim/jail/limits_view.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>
#include <unistd.h>

#include "kernel-shim/confine/mount_fd.h"
#include "kernel-shim/jail/cpu_view.h"
#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/file.h"

#define CGROUP "/run/limits/cgroup"
#define CONTROLLERS "/run/limits/controllers"
#define MEMINFO "/run/limits/meminfo"

enum {
    CPU_PERIOD_US = 100000
};

static bool add_number(int root, const char *path, int64_t value, struct error *err)
{
    AUTO_FREE char *text = alloc_format("%" PRId64 "\n", value);

    return rootfs_add_file(root, path, text, err);
}

static bool show_cpu_quota(int root, double cpus, struct error *err)
{
    int64_t quota_us = llround(ceil(cpus * CPU_PERIOD_US));
    AUTO_FREE char *both = alloc_format("%" PRId64 " %d\n", quota_us, CPU_PERIOD_US);

    return rootfs_add_file(root, CGROUP "/cpu.max", both, err) &&
           add_number(root, CGROUP "/cpu/cpu.cfs_quota_us", quota_us, err) &&
           add_number(root, CGROUP "/cpu/cpu.cfs_period_us", CPU_PERIOD_US, err);
}

static bool show_memory(int root, int64_t limit_bytes, struct error *err)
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

    return add_number(root, CGROUP "/memory.max", bytes, err) &&
           add_number(root, CGROUP "/memory/memory.limit_in_bytes", bytes, err) &&
           rootfs_add_file(root, MEMINFO, meminfo, err) &&
           rootfs_cover(root, "/proc/meminfo", MEMINFO, err);
}

static bool host_has_cgroup2(void)
{
    AUTO_BUFFER struct buffer groups = {0};
    struct error ignored;

    buffer_add(&groups, "\n");
    return file_read("/proc/self/cgroup", 64 * KIB, &groups, &ignored) &&
           strstr(groups.data, "\n0::");
}

/* Java and Go read limits only where the mount table shows a cgroup file system, and Java only of
 * the version that /proc/cgroups implies. So the files are laid over a real one, if possible. */
static bool show_cgroup(int root, struct error *err)
{
    static const char controllers[] = "#subsys_name\thierarchy\tnum_cgroups\tenabled\n"
                                      "cpuset\t0\t1\t1\ncpu\t0\t1\t1\ncpuacct\t0\t1\t1\n"
                                      "blkio\t0\t1\t1\nmemory\t0\t1\t1\npids\t0\t1\t1\n";
    struct error ignored;

    if (host_has_cgroup2())
        rootfs_add_file_system(root, "/sys/fs/cgroup", "cgroup2", NULL, MOUNT_SEALED, &ignored);
    return rootfs_add_file(root, CGROUP "/cgroup.controllers", "cpuset cpu io memory pids\n",
                           err) &&
           rootfs_add_directory(root, "/sys/fs/cgroup", err) &&
           rootfs_cover(root, "/sys/fs/cgroup", CGROUP, err) &&
           rootfs_add_file(root, CONTROLLERS, controllers, err) &&
           rootfs_cover(root, "/proc/cgroups", CONTROLLERS, err);
}

bool limits_view_fill(int root, const struct jail_limits *limits, struct error *err)
{
    bool has_cpus = limits->cpus > 0;
    bool has_memory = limits->memory_bytes > 0;

    return cpu_view_fill(root, limits->cpus, err) &&
           (!has_cpus || show_cpu_quota(root, limits->cpus, err)) &&
           (!has_memory || show_memory(root, limits->memory_bytes, err)) &&
           (!(has_cpus || has_memory) || show_cgroup(root, err));
}
