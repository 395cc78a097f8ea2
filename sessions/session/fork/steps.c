#include "sessions/session/fork/steps.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/worker.h"
#include "sessions/kernel/public.h"
#include "sessions/kernelspec/public.h"
#include "sessions/session/private.h"
#include "sessions/session/recovery/stored.h"

enum {
    SEED_TIMEOUT_S = 120
};

struct sandbox *operation_sandbox(const struct operation *operation)
{
    return operation->session ? operation->session->sandbox : NULL;
}

static void finish(struct operation *operation)
{
    struct operation_result result = {.failure = &operation->failure};

    session_observer_remove(&operation->ends);
    if (operation->conclude)
        operation->conclude(operation, !operation->has_failed);
    if (operation->is_making_seed && operation->kernel)
        seed_forsake(operation->kernel, operation->session->sandbox, operation->seed);
    else if (operation->has_seed && operation->session)
        seed_end(operation->session->sandbox, operation->seed);
    observer_remove(&operation->observer);
    operation_end_turn(operation);
    if (!operation->has_failed) {
        result = (struct operation_result){.session = operation->product ? operation->product
                                                                         : operation->session,
                                           .not_carried = operation->not_carried};
    }
    if (operation->caller.done)
        operation->caller.done(&result, operation->caller.context);
    timer_free(operation->timer);
    json_decref(operation->not_carried);
    file_source_close(&operation->source);
    free(operation->actor);
    free(operation);
}

void operation_succeed(struct operation *operation)
{
    if (!operation->has_failed)
        finish(operation);
}

bool operation_fail(struct operation *operation, const struct error *err)
{
    if (operation->has_failed)
        return false;
    operation->has_failed = true;
    operation->copy_tree.is_cancelled = true;
    operation->failure = *err;
    query_cancel(TAKE(operation->query));
    timer_stop(operation->timer);
    if (!operation->is_working)
        timer_start(operation->timer, 0);
    return false;
}

void operation_abandon(struct operation *operation)
{
    struct error err;

    operation->caller.done = NULL;
    if (operation->needs_caller) {
        error_set(&err, ERROR_CONFLICT, "its caller has left");
        operation_fail(operation, &err);
    }
}

static void on_timer(void *context)
{
    struct operation *operation = context;
    struct error err;

    if (operation->has_failed) {
        finish(operation);
        return;
    }
    error_set(&err, ERROR_CONFLICT,
              "the session is still busy: interrupt it, or wait longer (timeout_s)");
    operation_fail(operation, &err);
}

static void on_change(enum kernel_change change, void *context)
{
    struct operation *operation = context;
    struct error err;

    if (change != KERNEL_GONE)
        return;
    error_set(&err, ERROR_CONFLICT, "the session's kernel was shut down meanwhile");
    operation_fail(operation, &err);
    observer_remove(&operation->observer);
    operation_end_turn(operation);
    operation->session = NULL;
    operation->kernel = NULL;
}

static void on_session_event(const char *id, enum session_event event, void *context)
{
    struct operation *operation = context;
    struct error err;

    if (event != SESSION_EVENT_ENDING)
        return;
    if (operation->session && strcmp(id, session_id(operation->session)) == 0) {
        operation_end_turn(operation);
        operation->session = NULL;
    } else if (operation->product && strcmp(id, session_id(operation->product)) == 0) {
        operation->product = NULL;
    } else {
        return;
    }
    error_set(&err, ERROR_CONFLICT, "the session ended meanwhile");
    operation_fail(operation, &err);
}

static void on_turn(void *context)
{
    struct operation *operation = context;
    struct error err;

    if (operation->has_failed)
        return;
    timer_stop(operation->timer);
    if (session_check_awake(operation->session, &err))
        operation->next(operation);
    else
        operation_fail(operation, &err);
}

void operation_await_turn(struct operation *operation, double timeout_s, operation_step *next)
{
    struct error err;

    operation->next = next;
    operation->barrier.reached = on_turn;
    operation->barrier.context = operation;
    timer_start(operation->timer, (int64_t)(timeout_s * 1000));
    if (!runner_raise(session_runner(operation->session), &operation->barrier, &err))
        operation_fail(operation, &err);
}

static void do_nothing(void *context)
{
}

void operation_go_first(struct operation *operation)
{
    struct error err;

    operation->barrier.reached = do_nothing;
    if (!runner_raise(session_runner(operation->session), &operation->barrier, &err))
        operation_fail(operation, &err);
    operation->barrier.after_order = 0;
}

void operation_end_turn(struct operation *operation)
{
    barrier_lower(&operation->barrier);
}

static void leave(json_t *not_carried, const char *kind, const char *name)
{
    AUTO_JSON json_t *loss = json_pack("{ss so}", "kind", kind, "name", json_lossy_string(name));

    for (size_t i = 0; i < json_array_size(not_carried); i++) {
        if (json_equal(json_array_get(not_carried, i), loss))
            return;
    }
    json_array_append(not_carried, loss);
}

void operation_leave_all(struct operation *operation, const json_t *losses)
{
    for (size_t i = 0; i < json_array_size(losses); i++) {
        const json_t *loss = json_array_get(losses, i);

        leave(operation->not_carried, json_string_value(json_object_get(loss, "kind")),
              json_string_value(json_object_get(loss, "name")));
    }
}

void operation_leave_rest(struct operation *operation, size_t first_kernel)
{
    const struct jail_mounts *mounts = &sandbox_jail(operation->session->sandbox)->mounts;
    const struct kernel *kernel;

    for (size_t i = 0; i < mounts->count; i++) {
        if (mounts->items[i].kind == JAIL_MOUNT_READ_WRITE ||
            mounts->items[i].kind == JAIL_MOUNT_VOLUME)
            leave(operation->not_carried, "mount", mounts->items[i].jail);
    }
    for (size_t i = first_kernel; (kernel = session_kernel_at(operation->session, i)); i++)
        leave(operation->not_carried, "variables", kernel_spec(kernel)->name);
}

static void on_seed_made(const struct message *reply, const struct error *err, void *context)
{
    struct operation *operation = context;

    operation->query = NULL;
    if (err) {
        operation_fail(operation, err);
        return;
    }
    operation->is_making_seed = false;
    seed_read_losses(reply, operation->not_carried);
    operation_leave_rest(operation, 1);
    operation->next(operation);
}

void operation_make_seed(struct operation *operation, operation_step *next)
{
    struct error err;

    operation->next = next;
    operation->seed = uuid_new();
    operation->has_seed = operation->is_making_seed = true;
    stored_session_set_loose_seed(operation->session, operation->seed);
    operation->query = seed_make(operation->kernel, operation->seed, SEED_TIMEOUT_S, on_seed_made,
                                 operation, &err);
    if (!operation->query)
        operation_fail(operation, &err);
}

void operation_hand_seed_over(struct operation *operation)
{
    operation->has_seed = false;
    stored_session_set_loose_seed(operation->session, (struct uuid){""});
}

void operation_begin_work(struct operation *operation, operation_step *next)
{
    operation->next = next;
    operation->is_working = true;
}

void operation_worked(void *context)
{
    struct operation *operation = context;

    if (operation->work_failed)
        operation_fail(operation, &operation->work_error);
    operation->is_working = false;
    if (operation->has_failed)
        finish(operation);
    else
        operation->next(operation);
}

static void perform(void *context)
{
    struct operation *operation = context;

    operation->work_failed = !operation->work(operation, &operation->work_error);
}

void operation_work(struct operation *operation,
                    bool (*work)(struct operation *operation, struct error *err),
                    operation_step *next)
{
    operation->work = work;
    operation_begin_work(operation, next);
    workers_run_for(operation->manager->copiers, session_owner(operation->session), perform,
                    operation_worked, operation);
}

void operation_open_files(struct operation *operation)
{
    file_source_close(&operation->source);
    file_source_open(&operation->source, operation->session);
    operation->copy_tree.reserve_bytes = manager_reserve_bytes(operation->manager);
}

static struct operation *create(size_t size, struct session *session, bool even_if_paused,
                                bool even_if_bare, const struct operation_caller *caller,
                                struct error *err)
{
    session_stay_awake(session);
    if (!even_if_paused && !session_check_awake(session, err))
        return NULL;

    struct kernel *kernel = session_kernel_at(session, 0);
    if (session_is_ending(session) || session_is_saving(session)) {
        error_set(err, ERROR_CONFLICT, "the session is ending");
        return NULL;
    }
    if (!kernel && !(even_if_bare && catalog_is_bare(session->profile))) {
        error_set(err, ERROR_CONFLICT, "the session has no kernel");
        return NULL;
    }

    struct operation *operation = alloc_zeroed(size);
    operation->session = session;
    operation->kernel = kernel;
    operation->manager = session->manager;
    operation->caller = *caller;
    operation->actor = alloc_string(caller->actor);
    operation->not_carried = json_array();
    operation->observer = (struct observer){.on_change = on_change, .context = operation};
    operation->timer = timer_new(operation->manager->loop, on_timer, operation);
    operation->ends = (struct session_observer){.on_event = on_session_event, .context = operation};
    if (kernel)
        kernel_observe(kernel, &operation->observer);
    else
        manager_observe(operation->manager, &operation->ends);
    session_touch(session);
    return operation;
}

struct operation *operation_new(size_t size, struct session *session, bool even_if_paused,
                                const struct operation_caller *caller, struct error *err)
{
    return create(size, session, even_if_paused, false, caller, err);
}

struct operation *operation_new_even_if_bare(size_t size, struct session *session,
                                             bool even_if_paused,
                                             const struct operation_caller *caller,
                                             struct error *err)
{
    return create(size, session, even_if_paused, true, caller, err);
}
