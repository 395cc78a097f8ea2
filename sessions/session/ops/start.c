#include "protocol/base/clock.h"
#include "protocol/base/timer.h"
#include "sessions/session/ops/internal.h"

enum {
    LOOK_EVERY_MS = 20,
    STOPPING_WAIT_MS = 10 * 1000,
};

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
    struct session *session = manager_create_session(manager, request, err);

    if (!session)
        return NULL;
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

struct kernel *ops_resume(struct manager *manager, struct owner *caller, struct found *found,
                          const struct profiles *profiles, const char *name, struct error *err)
{
    if (!ops_check_caller(found->record, caller, err))
        return NULL;
    if (found->session)
        return session_choose_kernel(found->session, name, err);

    struct session *session = manager_resume_session(manager, found->record, caller, profiles, err);
    struct kernel *kernel = session ? session_choose_kernel(session, name, err) : NULL;

    /* With no kernel, it would only take up room under the caps. */
    if (session && !kernel)
        session_end(session, err->message);
    found->session = kernel ? session : NULL;
    return kernel;
}

/* It looks again and again, because nothing tells when a jail of an earlier gateway is cleared. */
struct stopping {
    struct pending base;
    struct manager *manager;
    struct uuid id;
    int64_t deadline_ms;
};

static void look_again(void *context)
{
    struct stopping *stopping = context;
    struct error err;

    if (!manager_is_stopping(stopping->manager, stopping->id.text)) {
        pending_finish(&stopping->base, &(struct outcome){0});
    } else if (clock_now_ms() < stopping->deadline_ms) {
        timer_start(stopping->base.timer, LOOK_EVERY_MS);
    } else {
        error_set(&err, ERROR_UNAVAILABLE, "the session is still stopping; try again in a moment");
        pending_finish(&stopping->base, &(struct outcome){.failure = &err});
    }
}

struct pending *ops_await_resumable(struct manager *manager, const char *id)
{
    if (!manager_is_stopping(manager, id))
        return NULL;

    struct stopping *stopping = pending_new(sizeof(*stopping), NULL);
    stopping->manager = manager;
    stopping->id = uuid_of(id);
    stopping->deadline_ms = clock_now_ms() + STOPPING_WAIT_MS;
    pending_set_timer(&stopping->base, manager, look_again, LOOK_EVERY_MS);
    return &stopping->base;
}
