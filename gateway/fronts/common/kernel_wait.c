#include "gateway/fronts/common/kernel_wait.h"

#include <stdlib.h>

#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"

/* jupyter_server gives up on a request after 42 s. */
enum {
    PATIENCE_MS = 30 * 1000
};

struct waiter {
    struct kernel_wait wait;
    struct observer observer;
    struct timer *patience;
};

static struct kernel_wait finish(struct waiter *waiter)
{
    struct kernel_wait wait = waiter->wait;

    observer_remove(&waiter->observer);
    timer_free(waiter->patience);
    free(waiter);
    return wait;
}

static void on_cancel(void *context)
{
    struct kernel_wait wait = finish(context);

    if (wait.on_leave)
        wait.on_leave(&wait, "its client left before the kernel was ready");
}

static void answer_ready(void *context)
{
    struct kernel_wait wait = finish(context);

    wait.on_ready(&wait);
}

static void on_starting_change(enum kernel_change change, void *context)
{
    if (change == KERNEL_READY) {
        answer_ready(context);
    } else if (change == KERNEL_DEAD) {
        struct kernel_wait wait = finish(context);

        http_respond_problem(wait.request, 500, "start_failed", "the kernel could not start: %s",
                             kernel_death(wait.kernel)->text);
        if (wait.on_failure)
            wait.on_failure(&wait, "its kernel could not start");
    } else if (change == KERNEL_GONE) {
        http_respond_problem(finish(context).request, 409, "conflict",
                             "the kernel was shut down before it was ready");
    }
}

static void on_leaving_change(enum kernel_change change, void *context)
{
    if (change == KERNEL_GONE)
        http_respond_empty(finish(context).request, 204);
}

static struct waiter *begin(const struct kernel_wait *wait,
                            void (*on_change)(enum kernel_change change, void *context))
{
    struct waiter *waiter = alloc_zeroed(sizeof(*waiter));

    waiter->wait = *wait;
    waiter->observer = (struct observer){.on_change = on_change, .context = waiter};
    kernel_observe(wait->kernel, &waiter->observer);
    http_request_on_cancel(wait->request, on_cancel, waiter);
    return waiter;
}

void kernel_wait_until_ready(struct event_base *loop, const struct kernel_wait *wait)
{
    struct waiter *waiter = begin(wait, on_starting_change);

    waiter->patience = timer_new(loop, answer_ready, waiter);
    timer_start(waiter->patience, PATIENCE_MS);
}

void kernel_wait_until_gone(struct http_request *request, struct kernel *kernel)
{
    begin(&(struct kernel_wait){.request = request, .kernel = kernel}, on_leaving_change);
}

struct session_waiter {
    struct end_wait wait;
    struct http_request *request;
    struct manager *manager;
    void (*answer)(struct http_request *request, struct manager *manager, const char *id);
};

static void session_waiter_free(void *context)
{
    struct session_waiter *waiter = context;

    end_wait_cancel(&waiter->wait);
    free(waiter);
}

static void on_session_gone(const struct error *err, void *context)
{
    struct session_waiter *waiter = context;

    http_request_on_cancel(waiter->request, NULL, NULL);
    if (err)
        http_respond_error(waiter->request, err);
    else if (waiter->answer)
        waiter->answer(waiter->request, waiter->manager, waiter->wait.id.text);
    else
        http_respond_empty(waiter->request, 204);
    session_waiter_free(waiter);
}

void kernel_wait_until_session_gone(struct http_request *request, struct manager *manager,
                                    const char *id,
                                    void (*answer)(struct http_request *request,
                                                   struct manager *manager, const char *id))
{
    struct session_waiter *waiter = alloc_zeroed(sizeof(*waiter));

    *waiter = (struct session_waiter){
        {.id = uuid_of(id), .done = on_session_gone, .context = waiter}, request, manager, answer};
    if (manager_await_end(manager, id, &waiter->wait))
        http_request_on_cancel(request, session_waiter_free, waiter);
    else
        on_session_gone(NULL, waiter);
}
