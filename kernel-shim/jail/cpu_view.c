#include "kernel-shim/jail/cpu_view.h"

#include <math.h>
#include <sched.h>
#include <sys/param.h>
#include <unistd.h>

#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"

#define CPUS "/sys/devices/system/cpu"

enum {
    MAX_CPUS = 8192, /* the most that Linux can be built for */
    SETS = MAX_CPUS / CPU_SETSIZE,
};

/* The first `wanted` of `allowed`, as Linux lists CPUs: "0-3,8". */
static void list_first(const cpu_set_t allowed[SETS], size_t wanted, struct buffer *list)
{
    size_t size = SETS * sizeof(*allowed);

    for (size_t cpu = 0; cpu < MAX_CPUS && wanted > 0; cpu++) {
        size_t first = cpu;

        if (!CPU_ISSET_S(cpu, size, allowed))
            continue;
        while (--wanted > 0 && CPU_ISSET_S(cpu + 1, size, allowed))
            cpu++;
        buffer_format(list, "%s%zu", list->len > 0 ? "," : "", first);
        if (cpu > first)
            buffer_format(list, "-%zu", cpu);
    }
    buffer_add(list, "\n");
}

/* A thread may run on any of the host's CPUs. OpenMP runtimes and allocators size their tables by
 * those that are possible, and abort when they meet another. Older glibc counts the directories. */
static bool show_possible(int root, const cpu_set_t allowed[SETS], struct error *err)
{
    size_t count = (size_t)MAX(sysconf(_SC_NPROCESSORS_CONF), 1);

    for (size_t cpu = count; cpu < MAX_CPUS; cpu++) {
        if (CPU_ISSET_S(cpu, SETS * sizeof(*allowed), allowed))
            count = cpu + 1;
    }
    for (size_t cpu = 0; cpu < count; cpu++) {
        AUTO_FREE char *path = alloc_format(CPUS "/cpu%zu", cpu);

        if (!rootfs_add_directory(root, path, err))
            return false;
    }

    AUTO_FREE char *all = count > 1 ? alloc_format("0-%zu\n", count - 1) : alloc_string("0\n");
    return rootfs_add_file(root, CPUS "/possible", all, err) &&
           rootfs_add_file(root, CPUS "/present", all, err);
}

bool cpu_view_fill(int root, double cpus, struct error *err)
{
    AUTO_BUFFER struct buffer online = {0};
    cpu_set_t allowed[SETS];

    if (sched_getaffinity(0, sizeof(allowed), allowed) < 0)
        return error_errno(err, "list the CPUs");
    list_first(allowed, cpus > 0 ? (size_t)lround(ceil(cpus)) : MAX_CPUS, &online);
    return show_possible(root, allowed, err) &&
           rootfs_add_file(root, CPUS "/online", online.data, err);
}
