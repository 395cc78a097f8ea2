/* What keeps a session from being idle, beside the work that idle_watch.h looks for. */

#include "sessions/commands/public.h"
#include "sessions/session/idle_watch.h"
#include "sessions/session/private.h"

/* One with no time limit may be a server or a shell that waits for ever. It counts only when it
 * does something. */
static bool runs_timed_command(const struct session *session)
{
    for (const struct command *command = command_after(session_commands(session), 0); command;
         command = command_after(session_commands(session), command_state(command)->number)) {
        if (command_is_running(command) && command_state(command)->timeout_s > 0)
            return true;
    }
    return false;
}

bool session_is_in_use(const struct session *session)
{
    for (size_t i = 0; i < kernel_set_count(session->kernels) && !session_is_paused(session); i++) {
        if (kernel_is_busy(kernel_set_at(session->kernels, i)))
            return true;
    }
    return session->state == SESSION_RECOVERING || session->waking ||
           (session->holders > 0 && !session->manager->cull_connected) ||
           command_table_is_awaited(session->commands) ||
           (!session_is_paused(session) && runs_timed_command(session));
}

static bool is_in_use(void *context)
{
    return session_is_in_use(context);
}

static void on_work(void *context)
{
    session_touch(context);
}

static void on_idle(void *context)
{
    session_sleep(context, SLEEP_IDLE, "it was idle for too long (idle_s)");
}

void session_watch_idleness(struct session *session)
{
    static const struct idle_handlers handlers = {is_in_use, on_work, on_idle};

    idle_watch_free(session->idle);
    session->idle = idle_watch_new(session->manager->loop, sandbox_limiter(session->sandbox),
                                   session->limits.idle_s, &handlers, session);
}
