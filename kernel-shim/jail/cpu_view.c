#include "kernel-shim/jail/cpu_view.h"

#include <math.h>
#include <sys/param.h>
#include <unistd.h>

#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"

#define CPUS "/sys/devices/system/cpu"

/* The first `wanted` of `allowed`, as Linux lists CPUs: "0-3,8". */
static void list_first(const cpu_set_t allowed[CPU_VIEW_SETS], size_t wanted, struct buffer *list)
{
    size_t size = CPU_VIEW_SETS * sizeof(*allowed);

    for (size_t cpu = 0; cpu < CPU_VIEW_MAX && wanted > 0; cpu++) {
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
static bool show_possible(int root, const cpu_set_t allowed[CPU_VIEW_SETS], struct error *err)
{
    size_t count = (size_t)MAX(sysconf(_SC_NPROCESSORS_CONF), 1);

    for (size_t cpu = count; cpu < CPU_VIEW_MAX; cpu++) {
        if (CPU_ISSET_S(cpu, CPU_VIEW_SETS * sizeof(*allowed), allowed))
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

static bool show(int root, double cpus, bool is_new, struct error *err)
{
    AUTO_BUFFER struct buffer online = {0};
    cpu_set_t allowed[CPU_VIEW_SETS];

    if (sched_getaffinity(0, sizeof(allowed), allowed) < 0)
        return error_errno(err, "list the CPUs");
    list_first(allowed, cpus > 0 ? (size_t)lround(ceil(cpus)) : CPU_VIEW_MAX, &online);
    if (!is_new)
        return rootfs_rewrite_file(root, CPUS "/online", online.data, err);
    return show_possible(root, allowed, err) &&
           rootfs_add_file(root, CPUS "/online", online.data, err);
}

bool cpu_view_fill(int root, double cpus, struct error *err)
{
    return show(root, cpus, true, err);
}

bool cpu_view_update(int root, double cpus, struct error *err)
{
    return show(root, cpus, false, err);
}
