#pragma once

#include <event2/event.h>
#include <jansson.h>
#include <stdint.h>

#include "protocol/base/string_list.h"
#include "sessions/store/public.h"

/* The means that this host has to hold sessions to their limits, shared by all their limiters. */
struct limiters;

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
struct limiters *limiters_new(struct event_base *loop, const struct state_dir *state,
                              const struct limiter_options *options, struct error *err);

/* Every limiter must have been freed, and every session cleared. */
void limiters_free(struct limiters *limiters);

/* Fails with ERROR_UNAVAILABLE while the state directory's free space is below the reserve. */
bool limiters_have_room(const struct limiters *limiters, struct error *err);

int64_t limiters_reserve_bytes(const struct limiters *limiters);

/* Removes the cgroups and the quota of a session that has no limiter any longer, and that may be a
 * crashed gateway's. It blocks; call it on any thread, before the workspace is removed. */
void limiters_clear_session(struct limiters *limiters, const char *id);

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

/* The strings last as long as `limiters`. */
struct enforcement limiters_enforcement(const struct limiters *limiters, enum resource resource);

/* As in "limits": "memory_mb". */
const char *resource_key(enum resource resource);

/* "hard", "soft" or "none". */
const char *firmness_word(enum firmness firmness);

/* Adds the names of this state directory's cgroups. A session's is named by its id. */
void limiters_list_cgroups(const struct limiters *limiters, struct string_list *names);
