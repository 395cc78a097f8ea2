#pragma once

#include <event2/event.h>
#include <jansson.h>
#include <stdint.h>

#include "protocol/base/string_list.h"
#include "sessions/store/public.h"

/* The means that this host has to hold sessions to their limits, shared by all their limiters.
 */
struct host_limits;

/* All zero gives the defaults. */
struct limiter_options {
    bool without_cgroups;
    const char *cgroup_parent; /* borrowed from the config; see cgroups_open */
    bool accepts_soft;         /* so only a limit that nothing keeps is worth a warning */
    bool has_reserve;
    int64_t reserve_mb;
};

/* Reads "cgroups", "cgroup_parent" and "disk_reserve_mb" from the config. */
bool limiter_options_read(struct limiter_options *options, const json_t *config, struct error *err);

/* Logs each limit that will not be hard. On cgroup v2 it may move this process to a leaf of its
 * own cgroup, so call it before starting any child. `state` must outlive the result. */
struct host_limits *host_limits_new(struct event_base *loop, const struct state_dir *state,
                                    const struct limiter_options *options, struct error *err);

/* Every limiter must have been freed, and every session cleared. */
void host_limits_free(struct host_limits *host_limits);

/* Fails with ERROR_UNAVAILABLE while the state directory's free space is below the reserve. */
bool host_limits_have_room(const struct host_limits *host_limits, struct error *err);

int64_t host_limits_reserve_bytes(const struct host_limits *host_limits);

/* Removes the cgroups and the quota of a session that has no limiter any longer, and that may be a
 * crashed gateway's. It blocks; call it on any thread, before the workspace is removed. */
void host_limits_clear_session(struct host_limits *host_limits, const char *id);

enum resource {
    RESOURCE_MEMORY,
    RESOURCE_CPU,
    RESOURCE_PIDS,
    RESOURCE_DISK,
    RESOURCE_COUNT,
};

enum firmness {
    FIRMNESS_NONE,
    FIRMNESS_SOFT, /* a watchdog acts soon after the limit is passed */
    FIRMNESS_HARD, /* Linux does not let it be passed */
};

struct enforcement {
    enum firmness firmness;
    const char *means;    /* as "cgroup v2" */
    const char *obstacle; /* what kept it from a cgroup or a quota, or NULL */
};

/* The strings last as long as `host_limits`. */
struct enforcement host_limits_enforcement(const struct host_limits *host_limits,
                                           enum resource resource);

/* As in "limits": "memory_mb". */
const char *resource_key(enum resource resource);

/* "hard", "soft" or "none". */
const char *firmness_word(enum firmness firmness);

/* Adds the names of this state directory's cgroups. A session's is named by its id. */
void host_limits_list_cgroups(const struct host_limits *host_limits, struct string_list *names);
