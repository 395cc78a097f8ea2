#pragma once

#include <stddef.h>

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* A gateway's part of the host's cgroups. In each hierarchy it is one directory, beneath the cgroup
 * in which the gateway was started:
 *
 *   cellblock-HASH/     locked while the gateway runs, so others can tell when it has crashed
 *     gateway/          on v2: the gateway itself, if it had to leave the cgroup above
 *     SESSION/          no limits and no processes of its own
 *       jail/           init and all that it starts, under the session's limits
 *       shim/           the shim, once it has work to do, under a CPU quota of its own
 *
 * Everything here may block. Once open, a `struct cgroups` may be read from any thread. */

enum cgroup_controller {
    CGROUP_MEMORY,
    CGROUP_CPU,
    CGROUP_PIDS,
    CGROUP_CPUACCT, /* counts CPU time, which v2 does without a controller */
    CGROUP_CONTROLLERS,
};

struct cgroup_tree {
    bool is_v2;
    char *parent;
    char *path;
    int lock_fd;
    char enable[32]; /* on v2: the text for cgroup.subtree_control */
    bool has_moved;
};

struct cgroups {
    struct cgroup_tree trees[CGROUP_CONTROLLERS];
    size_t count;
    const struct cgroup_tree *of[CGROUP_CONTROLLERS]; /* NULL for one that cannot be used */
    struct error obstacles[CGROUP_CONTROLLERS];       /* why not */
    bool host_is_v1;
};

/* Fills a zeroed `cgroups` with what this host allows. `name` is this gateway's alone.
 * `v2_parent`, unless NULL, stands in for the v2 cgroup in which the gateway was started. */
void cgroups_open(struct cgroups *cgroups, const char *name, const char *v2_parent);
void cgroups_close(struct cgroups *cgroups);

/* Removes the empty cgroups of gateways that have crashed. */
void cgroups_sweep(const struct cgroups *cgroups);

/* Adds each name that lies directly beneath this gateway's directories, once. */
void cgroups_list(const struct cgroups *cgroups, struct string_list *names);

bool cgroup_write(const char *group, const char *file, struct error *err, const char *format, ...)
    PRINTF_LIKE(4);
bool cgroup_has(const char *group, const char *file);

/* Accepts one that exists. */
bool cgroup_make(const char *group, struct error *err);

/* Removes a cgroup and those beneath it, waiting a while for processes that are ending. */
bool cgroup_remove(const char *group, int patience_ms);
