#include "sessions/session/admission.h"

#include <inttypes.h>
#include <sys/param.h>

#include "protocol/base/fd.h"
#include "sessions/session/private.h"

#define MAX_METADATA_BYTES (64 * KIB)

enum {
    /* Enough for one start, with some left for the clients of the sessions that are running. */
    SPARE_DESCRIPTORS = 48
};

struct tally {
    int64_t sessions;
    int64_t memory_mb;
};

/* `name` is NULL for everyone's. */
static struct tally add_up(const struct manager *manager, const char *name, bool with_overstayers)
{
    struct tally tally = {.memory_mb = lineages_lingering_mb(&manager->sandboxes.lineages, name)};

    for (const struct session *each = NULL; (each = manager_next_session(manager, each));) {
        /* Its client has been told that it is gone, and may already ask for the next. */
        bool is_over = each->state == SESSION_ENDING && kernel_set_count(each->kernels) == 0;

        if (is_over || each->is_making_room || (each->is_overstaying && !with_overstayers) ||
            (name && strcmp(owner_name(each->owner), name) != 0))
            continue;
        tally.sessions++;
        tally.memory_mb += MAX(each->limits.memory_mb, each->claimed_memory_mb);
    }
    return tally;
}

static bool fits(struct tally caps, struct tally held, int64_t memory_mb, enum error_kind kind,
                 const char *holder, struct error *err)
{
    if (caps.sessions > 0 && held.sessions >= caps.sessions) {
        return error_set(err, kind, "%s already has %" PRId64 " sessions (max_sessions)", holder,
                         held.sessions);
    }
    if (caps.memory_mb > 0 && held.memory_mb + memory_mb > caps.memory_mb) {
        return error_set(err, kind,
                         "%s has %" PRId64 " of %" PRId64 " MB in sessions (max_memory_mb), and "
                         "this one needs %" PRId64 " MB",
                         holder, held.memory_mb, caps.memory_mb, memory_mb);
    }
    return true;
}

static bool is_within_caps(const struct manager *manager, const struct owner *owner,
                           int64_t memory_mb, struct error *err)
{
    if (owner &&
        !fits((struct tally){owner->max_sessions, owner->max_memory_mb},
              add_up(manager, owner->name, false), memory_mb, ERROR_OVER_QUOTA, "this token", err))
        return false;
    return fits((struct tally){manager->max_sessions, manager->max_memory_mb},
                add_up(manager, NULL, false), memory_mb, ERROR_UNAVAILABLE, "the gateway", err);
}

bool admission_check_growth(const struct session *session, int64_t memory_mb, struct error *err)
{
    const struct manager *manager = session->manager;
    const struct owner *owner = session->owner;
    int64_t more_mb = memory_mb - session->limits.memory_mb;

    return more_mb <= 0 ||
           ((!owner ||
             fits((struct tally){0, owner->max_memory_mb}, add_up(manager, owner->name, true),
                  more_mb, ERROR_OVER_QUOTA, "this token", err)) &&
            fits((struct tally){0, manager->max_memory_mb}, add_up(manager, NULL, true), more_mb,
                 ERROR_UNAVAILABLE, "the gateway", err));
}

static bool is_over(struct tally caps, struct tally held)
{
    return (caps.sessions > 0 && held.sessions > caps.sessions) ||
           (caps.memory_mb > 0 && held.memory_mb > caps.memory_mb);
}

bool admission_is_exceeded(const struct manager *manager, const struct owner *owner)
{
    return (owner && is_over((struct tally){owner->max_sessions, owner->max_memory_mb},
                             add_up(manager, owner->name, true))) ||
           is_over((struct tally){manager->max_sessions, manager->max_memory_mb},
                   add_up(manager, NULL, true));
}

static bool has_room(const struct manager *manager, const struct owner *owner,
                     const struct limits *limits, struct error *err)
{
    if (manager->on_shut_down)
        return error_set(err, ERROR_UNAVAILABLE, "the gateway is shutting down");
    if (manager->is_draining)
        return error_set(err, ERROR_UNAVAILABLE, "the gateway is draining, and starts no session");
    return is_within_caps(manager, owner, limits->memory_mb, err) &&
           host_limits_have_room(manager->sandboxes.host_limits, err) &&
           store_check(manager->store, err) &&
           /* Or a session that runs again would then be marked as stopped. */
           pending_writes_settle(manager->pending_writes, err) &&
           fd_check_spare(SPARE_DESCRIPTORS, err);
}

bool admission_check(const struct manager *manager, const struct session_request *request,
                     struct limits *limits, struct error *err)
{
    *limits = request->profile->limits;
    if (!limits_read(limits, request->limits, err) ||
        !limits_check(limits, &request->profile->ceilings, err))
        return error_wrap(err, "\"limits\"");
    return isolation_policy_check_host(&request->profile->guest, err) &&
           has_room(manager, request->owner, limits, err);
}

bool manager_would_admit(const struct manager *manager, const struct session_request *request,
                         struct error *err)
{
    return admission_check(manager, request, &(struct limits){0}, err);
}

bool manager_is_ready(const struct manager *manager, struct error *err)
{
    return has_room(manager, NULL, &(struct limits){.memory_mb = 1}, err);
}

bool admission_check_metadata(const json_t *metadata, struct error *err)
{
    return !metadata || json_dumpb(metadata, NULL, 0, JSON_COMPACT) <= MAX_METADATA_BYTES ||
           error_set(err, ERROR_INVALID, "\"metadata\" is over %zu bytes", MAX_METADATA_BYTES);
}
