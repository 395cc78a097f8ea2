#include "sessions/sandbox/limits/cgroup_session.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/child.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/string_list.h"
#include "sessions/sandbox/limits/counter.h"

enum {
    MAX_LABELS = 3,
};

/* A figure is the sum of some lines of a file. */
static const struct source {
    enum cgroup_controller controller;
    struct lines {
        const char *file;
        const char *labels[MAX_LABELS];
        int64_t divisor;
    } v1, v2;
} sources[] = {
    [FIGURE_CPU_US] = {CGROUP_CPUACCT,
                       {"cpuacct.usage", {""}, 1000},
                       {"cpu.stat", {"usage_usec "}, 1}},
    [FIGURE_MEMORY_BYTES] = {CGROUP_MEMORY,
                             {"memory.stat", {"rss ", "shmem ", "swap "}, 1},
                             {"memory.stat", {"anon ", "shmem "}, 1}},
    [FIGURE_ANONYMOUS_BYTES] = {CGROUP_MEMORY,
                                {"memory.stat", {"rss "}, 1},
                                {"memory.stat", {"anon "}, 1}},
    [FIGURE_TASKS] = {CGROUP_PIDS, {"pids.current", {""}, 1}, {"pids.current", {""}, 1}},
    [FIGURE_OOM_KILLS] = {CGROUP_MEMORY,
                          {"memory.oom_control", {"oom_kill "}, 1},
                          {"memory.events", {"oom_kill "}, 1}},
    [FIGURE_REFUSED_FORKS] = {CGROUP_PIDS,
                              {"pids.events", {"max "}, 1},
                              {"pids.events", {"max "}, 1}},
};

static int64_t read_number(const char *leaf, const char *file)
{
    AUTO_FREE char *path = alloc_format("%s/%s", leaf, file);
    struct counters counters;

    counters_read(&counters, AT_FDCWD, path);
    return counters_get(&counters, "");
}

/* The files for swap are missing where Linux does not account for it. */
static bool limit_memory(const struct cgroup_tree *tree, const char *leaf, int64_t bytes,
                         struct error *err)
{
    if (tree->is_v2) {
        return cgroup_write(leaf, "memory.max", err, "%" PRId64, bytes) &&
               (cgroup_write(leaf, "memory.swap.max", err, "0") || err->errnum == ENOENT);
    }
    /* The limit on both can never be below that on memory, so a raise begins with it. */
    if (bytes > read_number(leaf, "memory.limit_in_bytes"))
        cgroup_write(leaf, "memory.memsw.limit_in_bytes", &(struct error){0}, "%" PRId64, bytes);

    /* A parent may have turned the OOM killer off, which would leave the kernel hanging. */
    if (!cgroup_write(leaf, "memory.limit_in_bytes", err, "%" PRId64, bytes) ||
        !cgroup_write(leaf, "memory.oom_control", err, "0"))
        return false;
    if (cgroup_has(leaf, "memory.memsw.limit_in_bytes"))
        return cgroup_write(leaf, "memory.memsw.limit_in_bytes", err, "%" PRId64, bytes);
    return cgroup_write(leaf, "memory.swappiness", err, "0");
}

static bool limit_cpu(const struct cgroup_tree *tree, const char *leaf, double cpus,
                      struct error *err)
{
    long quota_us = lround(cpus * CGROUP_CPU_PERIOD_US);

    if (tree->is_v2)
        return cgroup_write(leaf, "cpu.max", err, "%ld %d", quota_us, CGROUP_CPU_PERIOD_US);

    /* The period is the default. v1 refuses a quota above an ancestor's, which is then to bind. */
    return cgroup_write(leaf, "cpu.cfs_quota_us", err, "%ld", quota_us) ||
           (err->errnum == EINVAL && cgroup_write(leaf, "cpu.cfs_quota_us", err, "-1"));
}

static bool limit_all(const struct cgroups *cgroups, const struct cgroup_tree *tree,
                      const char *leaf, const struct limits *limits, struct error *err)
{
    if (cgroups->of[CGROUP_MEMORY] == tree &&
        !limit_memory(tree, leaf, limits->memory_mb * (int64_t)MIB, err))
        return false;
    if (cgroups->of[CGROUP_CPU] == tree && !limit_cpu(tree, leaf, limits->cpus, err))
        return false;
    return cgroups->of[CGROUP_PIDS] != tree ||
           cgroup_write(leaf, "pids.max", err, "%" PRId64, limits->pids);
}

static bool create_in(const struct cgroups *cgroups, const struct cgroup_tree *tree, const char *id,
                      const struct limits *limits, struct error *err)
{
    AUTO_FREE char *group = alloc_format("%s/%s", tree->path, id);
    AUTO_FREE char *leaf = alloc_format("%s/jail", group);

    if (!cgroup_make(group, err) ||
        (tree->is_v2 && !cgroup_write(group, "cgroup.subtree_control", err, "%s", tree->enable)) ||
        !cgroup_make(leaf, err))
        return false;
    return limit_all(cgroups, tree, leaf, limits, err);
}

bool cgroup_session_create(const struct cgroups *cgroups, const char *id,
                           const struct limits *limits, struct error *err)
{
    for (size_t i = 0; i < cgroups->count; i++) {
        if (!create_in(cgroups, &cgroups->trees[i], id, limits, err))
            return error_wrap(err, "set up the session's cgroup");
    }
    return true;
}

/* v1 refuses a limit below what it cannot reclaim, where v2 would kill. memory.high only reclaims.
 */
static bool shrinks_to(const char *leaf, int64_t bytes)
{
    struct error ignored;

    if (read_number(leaf, "memory.current") <= bytes)
        return true;
    cgroup_write(leaf, "memory.high", &ignored, "%" PRId64, bytes);

    bool fits = read_number(leaf, "memory.current") <= bytes;
    cgroup_write(leaf, "memory.high", &ignored, "max");
    return fits;
}

static bool refuse_memory(const struct limits *limits, struct error *err)
{
    return error_set(err, ERROR_CONFLICT,
                     "\"memory_mb\" cannot be lowered to %" PRId64 " while more is in use",
                     limits->memory_mb);
}

bool cgroup_session_change(const struct cgroups *cgroups, const char *id,
                           const struct limits *limits, struct error *err)
{
    int64_t bytes = limits->memory_mb * (int64_t)MIB;

    for (const struct cgroup_tree *tree = cgroups->trees; tree < cgroups->trees + cgroups->count;
         tree++) {
        AUTO_FREE char *leaf = alloc_format("%s/%s/jail", tree->path, id);

        if (tree->is_v2 && cgroups->of[CGROUP_MEMORY] == tree &&
            bytes < read_number(leaf, "memory.max") && !shrinks_to(leaf, bytes))
            return refuse_memory(limits, err);
        if (!limit_all(cgroups, tree, leaf, limits, err))
            return err->errnum == EBUSY ? refuse_memory(limits, err)
                                        : error_wrap(err, "change the session's cgroup");
    }
    return true;
}

static void list_residents(const char *leaf, struct string_list *pids)
{
    AUTO_FREE char *path = alloc_format("%s/cgroup.procs", leaf);
    AUTO_BUFFER struct buffer text = {0};

    if (file_read(path, MIB, &text, &(struct error){0}))
        string_list_split(pids, text.data, '\n');
}

/* A pidfd is used only if its number is still listed after it was opened. */
static void evict(const char *leaf)
{
    AUTO_STRINGS struct string_list listed = {0};

    list_residents(leaf, &listed);
    for (size_t i = 0; i < listed.count; i++) {
        AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, strtol(listed.items[i], NULL, 10), 0);
        AUTO_STRINGS struct string_list still = {0};

        list_residents(leaf, &still);
        if (string_list_has(&still, listed.items[i]))
            child_kill(pidfd);
    }
}

bool cgroup_session_remove(const struct cgroups *cgroups, const char *id, int patience_ms)
{
    bool removed = true;

    for (size_t i = 0; i < cgroups->count; i++) {
        AUTO_FREE char *group = alloc_format("%s/%s", cgroups->trees[i].path, id);
        AUTO_FREE char *leaf = alloc_format("%s/jail", group);

        evict(leaf);
        removed &= cgroup_remove(group, removed ? patience_ms : 0);
    }
    return removed;
}

bool cgroup_session_open_entrances(const struct cgroups *cgroups, const char *id,
                                   struct rights *rights, struct error *err)
{
    for (size_t i = 0; i < cgroups->count; i++) {
        /* A thread that moves itself skips the lock that stalls every fork on the host. */
        const char *file = cgroups->trees[i].is_v2 ? "cgroup.procs" : "tasks";
        AUTO_FREE char *path = alloc_format("%s/%s/jail/%s", cgroups->trees[i].path, id, file);
        int fd = open(path, O_WRONLY | O_CLOEXEC);

        if (fd < 0)
            return error_errno(err, "open %s", path);
        rights->fds[rights->count++] = fd;
    }
    return true;
}

bool cgroup_session_cap_shim(const struct cgroups *cgroups, const char *id, pid_t pid, double cpus,
                             struct error *err)
{
    const struct cgroup_tree *tree = cgroups->of[CGROUP_CPU];
    AUTO_FREE char *leaf = alloc_format("%s/%s/shim", tree->path, id);

    return cgroup_make(leaf, err) && limit_cpu(tree, leaf, cpus, err) &&
           cgroup_write(leaf, "cgroup.procs", err, "%d", pid);
}

bool cgroup_session_read(const struct cgroups *cgroups, const char *id, enum cgroup_figure figure,
                         int64_t *out)
{
    const struct cgroup_tree *tree = cgroups->of[sources[figure].controller];
    struct counters counters;

    if (!tree)
        return false;

    const struct lines *lines = tree->is_v2 ? &sources[figure].v2 : &sources[figure].v1;
    AUTO_FREE char *path = alloc_format("%s/%s/jail/%s", tree->path, id, lines->file);
    if (!counters_read(&counters, AT_FDCWD, path))
        return false;
    *out = 0;
    for (size_t i = 0; i < MAX_LABELS && lines->labels[i]; i++)
        *out += counters_get(&counters, lines->labels[i]) / lines->divisor;
    return true;
}
