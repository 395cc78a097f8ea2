#include "protocol/base/alloc.h"
#include "sessions/session/ops/internal.h"
#include "sessions/session/private.h"

struct amending {
    struct pending base;
    struct manager *manager;
    struct amendment *amendment; /* until it is over */
    bool has_failed;
    struct error failure;
};

static void cancel(struct pending *pending)
{
    struct amending *amending = (struct amending *)pending;

    if (amending->amendment)
        amendment_disown(amending->amendment);
}

static void report(void *context)
{
    struct amending *amending = context;
    struct error failure = amending->failure;

    pending_finish(&amending->base,
                   &(struct outcome){.failure = amending->has_failed ? &failure : NULL});
}

static void on_done(const struct error *err, void *context)
{
    struct amending *amending = context;

    amending->amendment = NULL;
    amending->has_failed = err != NULL;
    if (err)
        amending->failure = *err;
    pending_set_timer(&amending->base, amending->manager, report, 0);
}

struct pending *ops_amend(struct manager *manager, const struct owner *caller,
                          const struct found *found, json_t *limits, json_t *metadata,
                          struct error *err)
{
    AUTO_FREE struct amending *amending = pending_new(sizeof(*amending), cancel);
    struct amendment_request request = {limits, metadata, owner_name(caller)};
    const char *id = found->record->id.text;

    amending->manager = manager;
    if (!ops_check_caller(found->record, caller, err))
        return NULL;
    if (found->session) {
        amending->amendment = amendment_start(found->session, &request, on_done, amending, err);
        return amending->amendment ? &TAKE(amending)->base : NULL;
    }
    if (manager_find_session(manager, id) || manager_is_stopping(manager, id)) {
        error_set(err, ERROR_UNAVAILABLE, "the session is still stopping; try again in a moment");
        return NULL;
    }
    if (!amendment_store(manager, found->record, found_profile(found, manager->profiles), &request,
                         err))
        return NULL;
    on_done(NULL, amending);
    return &TAKE(amending)->base;
}
