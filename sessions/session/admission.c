#include "sessions/session/admission.h"

#include <inttypes.h>

#include "sessions/session/session_state.h"

struct tally {
    int64_t sessions;
    int64_t memory_mb;
};

/* `name` is NULL for everyone's. */
static struct tally add_up(const struct session *first, const struct lineages *lineages,
                           const char *name)
{
    struct tally tally = {.memory_mb = lineages_lingering_mb(lineages, name)};

    for (const struct session *each = first; each; each = TAILQ_NEXT(each, entry)) {
        /* Its client has been told that it is gone, and may already ask for the next. */
        bool is_over = session_is_ending(each) && !session_kernel_at(each, 0);

        if (is_over || (name && strcmp(session_owner(each), name) != 0))
            continue;
        tally.sessions++;
        tally.memory_mb += session_limits(each)->memory_mb;
    }
    return tally;
}

static bool fits(const struct admission *caps, struct tally held, int64_t memory_mb,
                 enum error_kind kind, const char *holder, struct error *err)
{
    if (caps->max_sessions > 0 && held.sessions >= caps->max_sessions) {
        return error_set(err, kind, "%s already has %" PRId64 " sessions (max_sessions)", holder,
                         held.sessions);
    }
    if (caps->max_memory_mb > 0 && held.memory_mb + memory_mb > caps->max_memory_mb) {
        return error_set(err, kind,
                         "%s has %" PRId64 " of %" PRId64 " MB in sessions (max_memory_mb), and "
                         "this one needs %" PRId64 " MB",
                         holder, held.memory_mb, caps->max_memory_mb, memory_mb);
    }
    return true;
}

bool admission_check(const struct admission *overall, const struct session *first,
                     const struct lineages *lineages, const struct owner *owner, int64_t memory_mb,
                     struct error *err)
{
    if (owner &&
        !fits(&(struct admission){owner->max_sessions, owner->max_memory_mb},
              add_up(first, lineages, owner->name), memory_mb, ERROR_OVER_QUOTA, "this token", err))
        return false;
    return fits(overall, add_up(first, lineages, NULL), memory_mb, ERROR_UNAVAILABLE, "the gateway",
                err);
}
