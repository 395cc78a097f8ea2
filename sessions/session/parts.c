/* Makes a session's parts, and passes what each of them reports on to the others. */

#include "sessions/executions/public.h"
#include "sessions/kernel/public.h"
#include "sessions/session/pool.h"
#include "sessions/session/private.h"
#include "sessions/session/recovery/recovery.h"

static void on_use(void *context)
{
    session_touch(context);
}

static void on_change(void *context)
{
    stored_session_save(context);
}

static void on_event(const struct frame *event, struct rights *rights, void *context)
{
    struct session *session = context;
    struct error err;

    /* A replayed end may be that of an earlier jail. */
    if (session->state == SESSION_RECOVERING && event->header.type == EVENT_JAIL_ENDED)
        return;
    if (!command_table_take_event(session->commands, event, &err) ||
        !kernel_set_take_event(session->kernels, event, &err)) {
        error_wrap(&err, "the session's shim broke the protocol");
        sandbox_drop(session->sandbox, err.message);
    } else if (session->state == SESSION_RECOVERING) {
        session_recovery_take_event(session, event);
    }
}

static void on_sandbox_lost(const char *why, void *context)
{
    struct session *session = context;

    command_table_lose_jail(session->commands, why);
    if (session->state == SESSION_RECOVERING)
        session_recovery_give_up(session, why);
    stored_session_save(session);
    kernel_set_lose_sandbox(session->kernels, why);
}

static bool save(void *context)
{
    struct session *session = context;

    if (session->needs_saving)
        stored_session_save(session);
    return !session_has_record(session) ||
           (session->state != SESSION_RECOVERING && runner_save(session->runner) &&
            command_table_save(session->commands));
}

static void on_pause(bool is_paused, void *context)
{
    struct session *session = context;

    if (session->state == (is_paused ? SESSION_RUNNING : SESSION_PAUSED))
        session_enter(session, is_paused ? SESSION_PAUSED : SESSION_RUNNING);
}

static void on_repeated_excess(const char *why, void *context)
{
    session_end(context, why);
}

static size_t count_programs(void *context)
{
    const struct session *session = context;

    return kernel_set_count(session->kernels) +
           (session->commands ? command_table_count_running(session->commands) : 0);
}

static const struct sandbox_handlers sandbox_handlers = {
    .on_event = on_event,
    .on_lost = on_sandbox_lost,
    .save = save,
    .on_change = on_change,
    .on_pause = on_pause,
    .on_use = on_use,
    .on_repeated_excess = on_repeated_excess,
    .count_programs = count_programs,
};

static bool may_add_kernel(void *context, struct error *err)
{
    const struct session *session = context;

    return session_is_ending(session) ? error_set(err, ERROR_CONFLICT, "the session is ending")
                                      : session_check_awake(session, err);
}

static void on_kernel_added(struct kernel *kernel, void *context)
{
    struct session *session = context;
    const struct manager *manager = session->manager;

    if (session->state != SESSION_RECOVERING && kernel_set_count(session->kernels) == 1)
        pool_fill(manager->pool, session->profile, kernel_spec(kernel)->name);
    command_table_meet_kernel(session->commands, kernel_starter(kernel)->launch);
    runner_follow_kernel(session->runner, kernel);
    losses_follow_kernel(session, kernel);
    if (manager->on_kernel)
        manager->on_kernel(kernel, manager->on_kernel_context);
    stored_session_save(session);
}

static void on_kernel_removed(void *context)
{
    session_free_when_empty(context);
}

static void count_death(const struct death *death, void *context)
{
    const struct session *session = context;

    meters_count_death(&session->manager->meters, death->reason);
}

static const struct kernel_set_handlers kernel_handlers = {
    .may_add = may_add_kernel,
    .on_add = on_kernel_added,
    .on_remove = on_kernel_removed,
    .on_use = on_use,
    .on_death = count_death,
    .on_change = on_change,
};

static const struct command_table_handlers command_handlers = {.on_use = on_use};

void session_make_parts(struct session *session, const struct sandbox_plan *plan)
{
    TAILQ_INIT(&session->amendments);
    struct manager *manager = session->manager;
    struct part_context *part = &session->context;

    *part = (struct part_context){.loop = manager->loop,
                                  .store = manager->store,
                                  .state = manager->state,
                                  .record = &session->record,
                                  .limits = &session->limits,
                                  .profile = session->profile};
    session->sandbox = sandbox_new(&manager->sandboxes, part, plan, &sandbox_handlers, session);
    session->kernels =
        kernel_set_new(part, session->sandbox, &manager->startup, &kernel_handlers, session);
    session->commands = command_table_new(&manager->command_tables, part, session->sandbox,
                                          &command_handlers, session);
    TAILQ_INIT(&session->checkpoints);
}

static bool is_ending(void *context)
{
    return session_is_ending(context);
}

static void count_execution(enum execution_status status, int64_t duration_us, void *context)
{
    const struct session *session = context;

    meters_count_execution(&session->manager->meters, status, duration_us);
}

void session_make_runner(struct session *session)
{
    static const struct runner_handlers handlers = {is_ending, count_execution};
    struct runner_parts parts = {.part = &session->context,
                                 .kernels = session->kernels,
                                 .sandbox = session->sandbox,
                                 .pending_writes = session->manager->pending_writes,
                                 .change_hub = session->manager->changes};

    session->runner = runner_new(&parts, &handlers, session);
}
