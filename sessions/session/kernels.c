/* Joins a session's kernels to its other parts. */

#include "sessions/executions/runner.h"
#include "sessions/kernel/starter.h"
#include "sessions/session/pool.h"
#include "sessions/session/session_state.h"

static bool may_add(void *context, struct error *err)
{
    const struct session *session = context;

    return session->ending ? error_set(err, ERROR_CONFLICT, "the session is ending")
                           : session_check_awake(session, err);
}

static void on_add(struct kernel *kernel, void *context)
{
    struct session *session = context;
    const struct services *services = session->services;

    if (!session->is_inherited && kernel_set_count(session->kernels) == 1)
        pool_fill(services->pool, session->profile, kernel_spec(kernel)->name);
    command_table_meet_kernel(session->table, kernel_starter(kernel)->launch);
    runner_follow_kernel(session->runner, kernel);
    if (services->on_kernel)
        services->on_kernel(kernel, services->on_kernel_context);
    session_note(session);
}

static void on_remove(void *context)
{
    session_free_when_empty(context);
}

static void on_use(void *context)
{
    session_touch(context);
}

static void on_death(const struct death *death, void *context)
{
    const struct session *session = context;

    meters_count_death(&session->services->meters, death->reason);
}

static void on_change(void *context)
{
    session_note(context);
}

const struct kernel_set_handlers session_kernel_handlers = {may_add, on_add,   on_remove,
                                                            on_use,  on_death, on_change};

struct kernel_set *session_kernels(const struct session *session)
{
    return session->kernels;
}

struct session *kernel_session(const struct kernel *kernel)
{
    return kernel_set_context_of(kernel);
}

struct kernel *session_add_kernel(struct session *session, const struct kernel_request *request,
                                  struct error *err)
{
    return kernel_set_add(session->kernels, request, err);
}

struct kernel *session_choose_kernel(struct session *session, const char *name, struct error *err)
{
    return kernel_set_choose(session->kernels, name, err);
}

bool session_find_kernel(const struct session *session, const char *name, struct kernel **kernel,
                         struct error *err)
{
    return kernel_set_find(session->kernels, name, kernel, err);
}

struct kernel *session_kernel_at(const struct session *session, size_t index)
{
    return kernel_set_at(session->kernels, index);
}
