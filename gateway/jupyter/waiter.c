#include "gateway/jupyter/waiter.h"

#include <stdlib.h>

#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"

/* jupyter_server gives up on a request after 42 s. */
enum {
    PATIENCE_MS = 30 * 1000
};

struct waiter {
    struct wait wait;
    struct observer observer;
    struct timer *patience;
};

static struct wait finish(struct waiter *waiter)
{
    struct wait wait = waiter->wait;

    observer_remove(&waiter->observer);
    timer_free(waiter->patience);
    free(waiter);
    return wait;
}

static void on_cancel(void *context)
{
    struct wait wait = finish(context);

    if (wait.is_new)
        served_delete(wait.served, "its client left before the kernel was ready");
}

static void answer_ready(void *context)
{
    struct wait wait = finish(context);

    wait.on_ready(&wait);
}

static void on_starting_change(enum kernel_change change, void *context)
{
    if (change == KERNEL_READY) {
        answer_ready(context);
    } else if (change == KERNEL_DEAD) {
        struct wait wait = finish(context);

        http_respond_problem(wait.request, 500, "start_failed", "the kernel could not start: %s",
                             kernel_death(wait.served->kernel)->text);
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

static struct waiter *begin(const struct wait *wait,
                            void (*on_change)(enum kernel_change change, void *context))
{
    struct waiter *waiter = alloc_zeroed(sizeof(*waiter));

    waiter->wait = *wait;
    waiter->observer = (struct observer){.on_change = on_change, .context = waiter};
    kernel_observe(wait->served->kernel, &waiter->observer);
    http_request_on_cancel(wait->request, on_cancel, waiter);
    return waiter;
}

void waiter_await_ready(const struct wait *wait)
{
    struct waiter *waiter = begin(wait, on_starting_change);

    waiter->patience = timer_new(wait->served->registry->loop, answer_ready, waiter);
    timer_start(waiter->patience, PATIENCE_MS);
}

void waiter_await_gone(struct http_request *request, struct served *served)
{
    begin(&(struct wait){.request = request, .served = served}, on_leaving_change);
}
