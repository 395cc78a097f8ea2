#include "protocol/base/alloc.h"
#include "sessions/session/ops/internal.h"

struct file_wait {
    struct pending base;
    struct file_task *task;
};

static void on_done(void *wait, const struct file_result *result, const struct error *err)
{
    pending_finish(wait, &(struct outcome){.failure = err, .files = result});
}

static void cancel(struct pending *pending)
{
    file_task_cancel(((struct file_wait *)pending)->task);
}

struct pending *ops_file_task(const struct workspace *workspace, const struct file_request *request,
                              struct error *err)
{
    AUTO_FREE struct file_wait *wait = pending_new(sizeof(*wait), cancel);

    wait->task = file_task_start(workspace, request, on_done, wait, err);
    return wait->task ? &TAKE(wait)->base : NULL;
}

void ops_audit_file_change(struct audit_subject subject, struct file_change change)
{
    audit_record(subject, "file_change",
                 json_pack("{ss so so* ss*}", "method", change.method, "path",
                           audit_text(change.path), "to", change.to ? audit_text(change.to) : NULL,
                           "workspace", change.workspace));
}

bool ops_delete_workspace(const struct manager *manager, const struct owner *caller,
                          const char *name, struct error *err)
{
    const char *owner = owner_name(caller);

    if (manager_count_users(manager, owner, name) > 0)
        return error_set(err, ERROR_CONFLICT,
                         "a running session uses the workspace: delete the session first");
    if (!named_delete(manager_workspaces(manager), owner, name, err))
        return false;
    audit_record((struct audit_subject){.actor = owner, .owner = owner}, "workspace_delete",
                 json_pack("{ss}", "workspace", name));
    return true;
}
