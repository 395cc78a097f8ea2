#include "sessions/session/ops.h"

#include "sessions/executions/runner.h"
#include "sessions/store/audit.h"

void session_interrupt(struct session *session, const struct kernel *only, const char *actor)
{
    struct kernel *kernel;

    for (size_t i = 0; (kernel = session_kernel_at(session, i)); i++) {
        if (only && kernel != only)
            continue;
        kernel_audit(kernel, actor, "kernel_interrupt");
        kernel_interrupt_after_lead_in(kernel);
    }
}

void session_restart(struct session *session, const struct kernel *only, const char *actor)
{
    struct kernel *kernel;

    for (size_t i = 0; (kernel = session_kernel_at(session, i)); i++) {
        if (only && kernel != only)
            continue;
        kernel_audit(kernel, actor, "kernel_restart");
        runner_abort_waiting(session_runner(session), kernel, 0);
        runner_note_restart(session_runner(session), kernel);
        kernel_restart(kernel);
    }
}
