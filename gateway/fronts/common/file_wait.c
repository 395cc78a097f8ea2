#include "gateway/fronts/common/file_wait.h"

#include "protocol/base/alloc.h"

struct file_wait {
    struct http_request *request;
    enum file_action action;
    file_wait_answer *answer;
    struct file_task *task;
};

static void on_done(void *context, const struct file_result *result, const struct error *err)
{
    AUTO_FREE struct file_wait *wait = context;

    wait->answer(wait->request, wait->action, result, err);
}

static void on_cancel(void *context)
{
    AUTO_FREE struct file_wait *wait = context;

    file_task_cancel(wait->task);
}

bool file_wait_start(struct http_request *request, const struct workspace *workspace,
                     const struct file_request *task, file_wait_answer *answer, struct error *err)
{
    AUTO_FREE struct file_wait *wait = alloc_zeroed(sizeof(*wait));

    *wait = (struct file_wait){.request = request, .action = task->action, .answer = answer};
    wait->task = file_task_start(workspace, task, on_done, wait, err);
    if (!wait->task)
        return false;
    http_request_on_cancel(request, on_cancel, TAKE(wait));
    return true;
}
