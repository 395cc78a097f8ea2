#include "sessions/session/ops/shell.h"

#include "sessions/commands/public.h"
#include "sessions/kernelspec/public.h"
#include "sessions/session/private.h"

struct session *ops_create_for_commands(struct manager *manager,
                                        const struct session_request *request, struct error *err)
{
    CLEANUP(launch_clear) struct launch launch = {0};
    struct session *session = manager_create_session(manager, request, err);

    if (!session || !request->kernel)
        return session;
    if (!kernel_set_plan(session->kernels, request->kernel, &launch, err)) {
        session_delete(session, err->message, &(struct error){0});
        return NULL;
    }
    command_table_meet_kernel(session->commands, &launch);
    return session;
}

void ops_keep_only_for_files(struct session *session)
{
    if (session->fate == TEARDOWN_KEPT)
        session->fate = TEARDOWN_KEPT_FOR_FILES;
}
