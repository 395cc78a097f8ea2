#include "sessions/executions/public.h"
#include "sessions/session/ops/internal.h"
#include "sessions/session/private.h"

bool ops_interrupt(struct session *session, const struct owner *caller, const struct kernel *only,
                   struct error *err)
{
    struct kernel *kernel;

    if (!ops_check_caller(session_record(session), caller, err))
        return false;
    for (size_t i = 0; (kernel = session_kernel_at(session, i)); i++) {
        if (only && kernel != only)
            continue;
        kernel_audit(kernel, owner_name(caller), "kernel_interrupt");

        /* Otherwise it would cost the variables, and no cell is running. */
        if (!session_holds_code_back(session))
            kernel_interrupt_after_lead_in(kernel);
    }
    return true;
}

bool ops_restart(struct session *session, const struct owner *caller, const struct kernel *only,
                 struct error *err)
{
    struct kernel *kernel;

    if (!ops_check_caller(session_record(session), caller, err))
        return false;
    session_stay_awake(session);
    if (session_is_saving(session))
        return error_set(err, ERROR_UNAVAILABLE, "the session is stopping; try again in a moment");
    waking_forget(session, only);
    for (size_t i = 0; (kernel = session_kernel_at(session, i)); i++) {
        if (only && kernel != only)
            continue;
        kernel_audit(kernel, owner_name(caller), "kernel_restart");
        runner_abort_waiting(session_runner(session), kernel, 0);
        runner_note_restart(session_runner(session), kernel);
        kernel_restart(kernel);
    }
    return true;
}

struct kernel_wait {
    struct pending base;
    struct observer observer;
    struct session *session;
    struct kernel *kernel;
};

static void stop_observing(struct pending *pending)
{
    observer_remove(&((struct kernel_wait *)pending)->observer);
}

static struct pending *observe(struct session *session, struct kernel *kernel,
                               void (*on_change)(enum kernel_change change, void *wait))
{
    struct kernel_wait *wait = pending_new(sizeof(*wait), stop_observing);

    wait->session = session;
    wait->kernel = kernel;
    wait->observer = (struct observer){.on_change = on_change, .context = wait};
    kernel_observe(kernel, &wait->observer);
    return &wait->base;
}

static void finish(struct kernel_wait *wait, struct outcome outcome)
{
    stop_observing(&wait->base);
    pending_finish(&wait->base, &outcome);
}

static void finish_as_ready(void *context)
{
    struct kernel_wait *wait = context;

    finish(wait, (struct outcome){.session = wait->session,
                                  .kernel = wait->kernel,
                                  .not_carried = wait->session->not_woken});
}

static void on_starting_change(enum kernel_change change, void *context)
{
    struct kernel_wait *wait = context;
    struct error err;

    if (change == KERNEL_READY) {
        finish_as_ready(wait);
    } else if (change == KERNEL_DEAD) {
        const char *death = kernel_death(wait->kernel)->text;
        bool lacks_room = strcmp(kernel_death(wait->kernel)->reason, "disk") == 0;

        error_set(&err, lacks_room ? ERROR_NO_SPACE : ERROR_FAILED,
                  "the kernel could not start: %s", death);
        finish(wait, (struct outcome){.failure = &err, .death = death});
    } else if (change == KERNEL_GONE) {
        error_set(&err, ERROR_CONFLICT, "the kernel was shut down before it was ready");
        finish(wait, (struct outcome){.failure = &err});
    }
}

/* With no kernel to observe, the session is found again by its id. */
struct bare_wait {
    struct pending base;
    struct manager *manager;
    struct uuid id;
};

static void finish_bare(void *context)
{
    struct bare_wait *wait = context;
    struct session *session = manager_find_session(wait->manager, wait->id.text);
    struct outcome outcome = {.session = session};
    struct error err;

    if (!session || session_is_ending(session)) {
        error_set(&err, ERROR_CONFLICT, "the session ended before it was ready");
        outcome = (struct outcome){.failure = &err};
    }
    pending_finish(&wait->base, &outcome);
}

static struct pending *await_bare(struct manager *manager, const struct session *session)
{
    struct bare_wait *wait = pending_new(sizeof(*wait), NULL);

    wait->manager = manager;
    wait->id = session_record(session)->id;
    pending_set_timer(&wait->base, manager, finish_bare, 0);
    return &wait->base;
}

struct pending *ops_await_ready(struct manager *manager, struct session *session,
                                struct kernel *kernel, int64_t wait_s)
{
    if (!kernel)
        return await_bare(manager, session);

    struct pending *pending = observe(session, kernel, on_starting_change);

    pending_set_timer(pending, manager, finish_as_ready, wait_s * 1000);
    return pending;
}

static void on_leaving_change(enum kernel_change change, void *wait)
{
    if (change == KERNEL_GONE)
        finish(wait, (struct outcome){0});
}

struct pending *ops_stop_kernel(struct session *session, const struct owner *caller,
                                struct kernel *kernel, const char *event, struct error *err)
{
    if (!ops_check_caller(session_record(session), caller, err))
        return NULL;
    kernel_audit(kernel, owner_name(caller), event);
    kernel_stop(kernel);
    return observe(session, kernel, on_leaving_change);
}
