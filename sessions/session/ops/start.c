#include "protocol/base/clock.h"
#include "protocol/base/timer.h"
#include "sessions/kernelspec/public.h"
#include "sessions/session/ops/internal.h"
#include "sessions/session/private.h"

bool ops_find_retried(const struct manager *manager, const struct owner *caller,
                      const struct idempotency *idempotency, struct found *earlier,
                      struct error *err)
{
    if (!idempotency->key)
        return true;
    if (!ops_find_by_key(manager, caller, idempotency, earlier, err))
        return err->kind == ERROR_NOT_FOUND;
    if (earlier->session)
        session_confirm(earlier->session);
    return true;
}

struct session *ops_create(struct manager *manager, const struct session_request *request,
                           const struct kernel_request *first, struct error *err)
{
    bool is_bare = !first && catalog_is_bare(request->profile);
    struct session_request own = *request;

    if (is_bare)
        own.kernel = NULL;

    struct session *session = manager_create_session(manager, &own, err);
    if (!session || is_bare)
        return session;
    if (first ? session_add_kernel(session, first, err) : session_choose_kernel(session, NULL, err))
        return session;
    session_delete(session, err->message, &(struct error){0});
    return NULL;
}

struct creation {
    struct pending base;
    struct pending *readiness;
    struct session *session; /* it outlasts its kernel, and so `readiness` */
    bool may_be_retried;
};

static void on_first_kernel(const struct outcome *outcome, void *context)
{
    struct creation *creation = context;

    if (!outcome->failure)
        session_confirm(creation->session);
    else if (outcome->death)
        session_abandon(creation->session, "its kernel could not start");
    pending_finish(&creation->base, outcome);
}

static void cancel_creation(struct pending *pending)
{
    struct creation *creation = (struct creation *)pending;

    pending_cancel(creation->readiness);
    if (creation->may_be_retried)
        session_confirm(creation->session);
    else
        session_abandon(creation->session, "its client left before the kernel was ready");
}

struct pending *ops_await_created(struct manager *manager, struct session *session,
                                  bool may_be_retried)
{
    struct creation *creation = pending_new(sizeof(*creation), cancel_creation);

    creation->session = session;
    creation->may_be_retried = may_be_retried;
    creation->readiness =
        ops_await_ready(manager, session, session_kernel_at(session, 0), OPS_READY_WAIT_S);
    pending_then(creation->readiness, on_first_kernel, creation);
    return &creation->base;
}

bool ops_check_prepared(const struct manager *manager, const struct owner *caller,
                        const struct idempotency *idempotency, const char *doing, struct error *err)
{
    AUTO_FOUND struct found earlier = {0};

    if (idempotency->key && ops_find_by_key(manager, caller, idempotency, &earlier, err) &&
        earlier.session && earlier.session->is_provisional)
        return error_set(err, ERROR_UNAVAILABLE,
                         "the first request with this Idempotency-Key is still %s", doing);
    return true;
}
