#pragma once

#include "protocol/base/rights.h"
#include "sessions/policy/public.h"
#include "sessions/sandbox/limits/cgroup_tree.h"

/* One session's cgroups, laid out as in cgroup_tree.h. Creating, moving and removing wait for a
 * lock that the whole host shares, so they belong on a worker. */

enum {
    CGROUP_CPU_PERIOD_US = 100000
};

bool cgroup_session_create(const struct cgroups *cgroups, const char *id,
                           const struct limits *limits, struct error *err);

/* Never kills: if the processes hold more memory than they are to have, it is an ERROR_CONFLICT. */
bool cgroup_session_change(const struct cgroups *cgroups, const char *id,
                           const struct limits *limits, struct error *err);

/* Kills whatever is left in them: a fork's parent may have put its own processes there. */
bool cgroup_session_remove(const struct cgroups *cgroups, const char *id, int patience_ms);

/* Adds a descriptor per hierarchy. A process with one thread joins the jail's cgroups by writing
 * "0" to each. The caller closes them, whatever the result. */
bool cgroup_session_open_entrances(const struct cgroups *cgroups, const char *id,
                                   struct rights *rights, struct error *err);

/* Needs the CPU controller. */
bool cgroup_session_cap_shim(const struct cgroups *cgroups, const char *id, pid_t pid, double cpus,
                             struct error *err);

enum cgroup_figure {
    FIGURE_CPU_US,
    FIGURE_MEMORY_BYTES,    /* without the file cache, which Linux drops before it kills */
    FIGURE_ANONYMOUS_BYTES, /* without files in memory either */
    FIGURE_TASKS,
    FIGURE_OOM_KILLS,
    FIGURE_REFUSED_FORKS,
};

/* For the jail's cgroup. Without the controller that counts it, leaves `*out` alone and fails. */
bool cgroup_session_read(const struct cgroups *cgroups, const char *id, enum cgroup_figure figure,
                         int64_t *out);
