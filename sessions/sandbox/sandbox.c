#include "sessions/sandbox/sandbox.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "host/child.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/timer.h"
#include "sessions/sandbox/jail_call.h"

struct sandbox {
    struct event_base *loop;
    const struct jail_plan *jail;
    struct limiter *limiter;
    struct network *network;
    const struct sandbox_handlers *handlers;
    void *context;
    struct shim *shim;
    bool shim_is_up;
    int init_pidfd;
    int supervisor_pidfd;
    struct sandbox_marks marks;
    bool awaits_report; /* the events until then may be about earlier jails */
    const struct lineage *lineage;
    int parent_init; /* a pidfd, until the first jail is built */

    TAILQ_HEAD(, preparation) queue;
    struct timer *next_step;
    struct jail_call *call;
    struct preparation *served; /* whom `call` is for; NULL if cancelled meanwhile */
    int init_socket;            /* for the shim, once the jail is built */
};

/* The last thing that a step does, because `done` may free the sandbox. */
static void conclude(struct sandbox *sandbox, const struct error *err)
{
    struct preparation *served = sandbox->served;

    jail_call_free(TAKE(sandbox->call));
    fd_close(&sandbox->init_socket);
    timer_start(sandbox->next_step, 0);
    if (served) {
        sandbox_cancel(served);
        served->done(err, served->context);
    }
}

static void on_attached(const json_t *answer, struct rights *rights, const struct error *err,
                        void *context)
{
    conclude(context, err);
}

static void on_built(const json_t *answer, struct rights *rights, const struct error *err,
                     void *context)
{
    struct sandbox *sandbox = context;

    if (answer) {
        struct rights socket = {{fd_take(&sandbox->init_socket)}, 1};

        sandbox->init_pidfd = rights->count > 0 ? fd_take(&rights->fds[0]) : -1;
        fd_close(&sandbox->supervisor_pidfd);
        sandbox->supervisor_pidfd = rights->count > 1 ? fd_take(&rights->fds[1]) : -1;
        limiter_follow(sandbox->limiter, shim_pidfd(sandbox->shim), sandbox->init_pidfd);
        sandbox->marks.init = mark_of(sandbox->init_pidfd);
        sandbox->marks.is_unused = false;
        sandbox->handlers->on_jail(sandbox->context);
        shim_send(sandbox->shim, (struct frame){.header.type = REQUEST_USE_JAIL}, &socket);
    }
    conclude(sandbox, err);
}

static bool build(struct sandbox *sandbox, const struct jail_mounts *mounts, struct error *err)
{
    CLEANUP(rights_close) struct rights cgroups = {0};
    int pair[2];

    if (!limiter_open_cgroups(sandbox->limiter, &cgroups, err))
        return false;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "make a socket pair");
    sandbox->init_socket = pair[0];

    AUTO_CLOSE int theirs = pair[1];
    struct rights rights = {{shim_pidfd(sandbox->shim), theirs}, 2};
    AUTO_CLOSE int parent_init = fd_take(&sandbox->parent_init);
    struct jail_plan plan = *sandbox->jail;
    CLEANUP(jail_mounts_clear) struct jail_mounts all = {0};

    jail_mounts_extend(&all, &plan.mounts);
    jail_mounts_extend(&all, mounts);
    plan.mounts = all;
    plan.is_nested = parent_init >= 0;
    if (plan.is_nested)
        rights.fds[rights.count++] = parent_init;
    for (size_t i = 0; i < cgroups.count; i++)
        rights.fds[rights.count++] = cgroups.fds[i];
    sandbox->call = jail_call_start(sandbox->loop, &plan, &rights, on_built, sandbox, err);
    return sandbox->call != NULL;
}

static bool attach(struct sandbox *sandbox, const struct jail_mounts *mounts, struct error *err)
{
    struct jail_plan plan = {.action = JAIL_ATTACH,
                             .host_id = sandbox->jail->host_id,
                             .owner_id = sandbox->jail->owner_id,
                             .mounts = *mounts};
    struct rights rights = {{sandbox->init_pidfd}, 1};

    sandbox->call = jail_call_start(sandbox->loop, &plan, &rights, on_attached, sandbox, err);
    return sandbox->call != NULL;
}

static void take_next_step(void *context)
{
    struct sandbox *sandbox = context;
    struct preparation *first = TAILQ_FIRST(&sandbox->queue);
    struct error err;

    if (!first || !sandbox->shim_is_up || sandbox->call ||
        !limiter_is_ready(sandbox->limiter, sandbox->next_step))
        return;
    sandbox->served = first;
    if (sandbox->init_pidfd >= 0 && first->mounts->count == 0)
        conclude(sandbox, NULL);
    else if (!(sandbox->init_pidfd < 0 ? build(sandbox, first->mounts, &err)
                                       : attach(sandbox, first->mounts, &err)))
        conclude(sandbox, &err);
}

void sandbox_prepare(struct sandbox *sandbox, struct preparation *preparation)
{
    preparation->sandbox = sandbox;
    TAILQ_INSERT_TAIL(&sandbox->queue, preparation, entry);
    timer_start(sandbox->next_step, 0);
}

void sandbox_cancel(struct preparation *preparation)
{
    struct sandbox *sandbox = TAKE(preparation->sandbox);

    if (!sandbox)
        return;
    TAILQ_REMOVE(&sandbox->queue, preparation, entry);
    if (sandbox->served == preparation)
        sandbox->served = NULL;
}

static void on_hello(int proxy_port, void *context)
{
    struct sandbox *sandbox = context;

    sandbox->shim_is_up = true;
    network_use_listener(sandbox->network, proxy_port);
    take_next_step(sandbox);
}

static void on_event(const struct frame *event, struct rights *rights, void *context)
{
    struct sandbox *sandbox = context;
    bool is_report = event->header.type == EVENT_REPORT_END;
    bool has_no_jail = sandbox->awaits_report ? is_report && event->header.argument == 0
                                              : event->header.type == EVENT_JAIL_ENDED;

    sandbox->awaits_report &= !is_report;
    if (has_no_jail) {
        child_kill(sandbox->init_pidfd);
        fd_close(&sandbox->init_pidfd);
    }
    sandbox->handlers->on_event(event, rights, sandbox->context);
}

static void on_lost(const char *why, void *context)
{
    struct sandbox *sandbox = context;

    sandbox->handlers->on_lost(why, sandbox->context);
}

static bool save(void *context)
{
    struct sandbox *sandbox = context;

    return sandbox->handlers->save(sandbox->context);
}

static const struct shim_handlers shim_handlers = {on_hello, on_event, on_lost, save};

static bool start(struct sandbox *sandbox, const struct sandbox_plan *plan, struct error *err)
{
    struct shim_plan shim = plan->shim;

    if (plan->parent) {
        shim.nest_fd = shim_pidfd(plan->parent->shim);
        shim.inner_id = JAIL_UID;
    }
    sandbox->shim = shim_start(sandbox->loop, &shim, &shim_handlers, sandbox, err);
    if (sandbox->shim)
        sandbox->marks =
            (struct sandbox_marks){.shim = mark_of(shim_pidfd(sandbox->shim)), .is_unused = true};
    return sandbox->shim != NULL;
}

static bool inherit(struct sandbox *sandbox, const struct sandbox_plan *plan, struct error *err)
{
    int pidfd = mark_open(plan->inherited->shim);

    if (pidfd < 0)
        return error_errno(err, "find the session's shim");
    sandbox->shim = shim_inherit(sandbox->loop, &plan->shim, pidfd, &shim_handlers, sandbox, err);
    if (!sandbox->shim)
        return false;
    sandbox->marks = *plan->inherited;
    sandbox->awaits_report = true;
    sandbox->init_pidfd = mark_open(sandbox->marks.init);
    if (sandbox->init_pidfd >= 0)
        limiter_follow(plan->limiter, pidfd, sandbox->init_pidfd);
    return true;
}

struct sandbox *sandbox_new(struct event_base *loop, const struct sandbox_plan *plan,
                            const struct sandbox_handlers *handlers, void *context,
                            struct error *err)
{
    AUTO_FREE struct sandbox *sandbox = alloc_zeroed(sizeof(*sandbox));
    AUTO_CLOSE int parent_init =
        plan->parent ? fcntl(plan->parent->init_pidfd, F_DUPFD_CLOEXEC, 0) : -1;

    if (plan->parent && parent_init < 0) {
        error_errno(err, "open the parent's jail");
        return NULL;
    }
    sandbox->loop = loop;
    sandbox->init_pidfd = sandbox->supervisor_pidfd = sandbox->init_socket = -1;
    if (!(plan->inherited ? inherit(sandbox, plan, err) : start(sandbox, plan, err)))
        return NULL;
    sandbox->lineage = plan->lineage;
    sandbox->parent_init = fd_take(&parent_init);
    sandbox->jail = plan->jail;
    sandbox->limiter = plan->limiter;
    sandbox->network = plan->network;
    sandbox->handlers = handlers;
    sandbox->context = context;
    TAILQ_INIT(&sandbox->queue);
    sandbox->next_step = timer_new(loop, take_next_step, sandbox);
    return TAKE(sandbox);
}

int sandbox_free(struct sandbox *sandbox)
{
    if (!sandbox)
        return -1;

    int init_pidfd = sandbox->init_pidfd;
    if (sandbox->lineage->forks == 0)
        child_kill(init_pidfd);
    fd_close(&sandbox->supervisor_pidfd);
    fd_close(&sandbox->parent_init);
    while (!TAILQ_EMPTY(&sandbox->queue))
        sandbox_cancel(TAILQ_FIRST(&sandbox->queue));
    jail_call_free(sandbox->call);
    fd_close(&sandbox->init_socket);
    limiter_is_ready(sandbox->limiter, NULL);
    timer_free(sandbox->next_step);
    network_use_listener(sandbox->network, -1);
    shim_free(sandbox->shim);
    free(sandbox);
    return init_pidfd;
}

struct shim *sandbox_shim(struct sandbox *sandbox)
{
    return sandbox->shim;
}

int sandbox_supervisor_pidfd(const struct sandbox *sandbox)
{
    return sandbox ? sandbox->supervisor_pidfd : -1;
}

bool sandbox_has_jail(const struct sandbox *sandbox)
{
    return sandbox && sandbox->shim_is_up && sandbox->init_pidfd >= 0;
}

struct sandbox_marks sandbox_marks(const struct sandbox *sandbox)
{
    return sandbox->marks;
}

int sandbox_make_seed_socket(struct sandbox *sandbox, struct rights *rights, struct error *err)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0) {
        error_errno(err, "make a socket pair");
        return -1;
    }

    AUTO_CLOSE int seed_socket = pair[0];
    rights->fds[rights->count++] = pair[1];
    if (!sandbox)
        return fd_take(&seed_socket);

    int init = fcntl(sandbox->init_pidfd, F_DUPFD_CLOEXEC, 0);
    if (init < 0) {
        error_errno(err, "open the jail");
        return -1;
    }
    rights->fds[rights->count++] = init;
    return limiter_open_cgroups(sandbox->limiter, rights, err) ? fd_take(&seed_socket) : -1;
}
