#include "sessions/sandbox/jail.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "host/child.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "sessions/sandbox/jail_call.h"
#include "sessions/sandbox/limits/proc_scan.h"

struct jail {
    struct backend_plan plan;
    int shim_pidfd; /* borrowed, from the time that a jail is built or adopted */
    int init_pidfd;
    int supervisor_pidfd; /* -1 unless this gateway built the jail */
    int parent_init;      /* a pidfd, until a fork's first jail is built */
    struct jail_call *call;
    int init_socket; /* for the shim, once the jail is built */
};

static void *create(const struct backend_plan *plan)
{
    struct jail *jail = alloc_zeroed(sizeof(*jail));

    *jail = (struct jail){.plan = *plan,
                          .shim_pidfd = -1,
                          .init_pidfd = -1,
                          .supervisor_pidfd = -1,
                          .parent_init = -1,
                          .init_socket = -1};
    return jail;
}

/* A fork's namespaces and its first jail nest in its parent's. */
static bool nest(struct jail *jail, const struct jail *parent, struct shim_plan *shim,
                 struct error *err)
{
    shim->owner_id = jail->plan.jail->owner_id = parent->plan.jail->owner_id;
    shim->nest_fd = parent->shim_pidfd;
    shim->inner_id = JAIL_UID;
    jail->parent_init = fcntl(parent->init_pidfd, F_DUPFD_CLOEXEC, 0);
    return jail->parent_init >= 0 || error_errno(err, "open the parent's jail");
}

static bool place_shim(void *state, const void *parent, struct shim_plan *shim, struct error *err)
{
    struct jail *jail = state;
    const struct sandbox_host *host = jail->plan.host;
    const struct host_ids *ids = &host->ids;
    struct jail_plan *plan = jail->plan.jail;

    if (parent)
        return nest(jail, parent, shim, err);

    /* An adopted session's id, and its namespaces' owner, may be from another `uid_range`. */
    bool is_in_range = ids->count == 0 || plan->host_id - ids->first < ids->count;
    int outer = is_in_range ? templates_namespace(host->templates, jail->plan.part->profile) : -1;

    shim->owner_id = plan->owner_id = outer >= 0 ? ids->first : plan->host_id;
    shim->nest_fd = outer;
    shim->inner_id = outer < 0 ? 0 : host_ids_outer_name(ids, plan->host_id);
    return true;
}

static void on_finished(const json_t *answer, struct rights *rights, const struct error *err,
                        void *context)
{
    struct jail *jail = context;

    jail_call_free(TAKE(jail->call));
    fd_close(&jail->init_socket);
    jail->plan.on_finished(err, jail->plan.context);
}

static void on_built(const json_t *answer, struct rights *rights, const struct error *err,
                     void *context)
{
    struct jail *jail = context;

    if (!answer) {
        on_finished(answer, rights, err, jail);
        return;
    }
    jail->init_pidfd = rights->count > 0 ? fd_take(&rights->fds[0]) : -1;
    fd_close(&jail->supervisor_pidfd);
    jail->supervisor_pidfd = rights->count > 1 ? fd_take(&rights->fds[1]) : -1;
    jail_call_free(TAKE(jail->call));
    jail->plan.on_built(fd_take(&jail->init_socket), jail->plan.context);
}

static bool build(void *state, int shim_pidfd, const struct jail_mounts *mounts, struct error *err)
{
    struct jail *jail = state;
    CLEANUP(rights_close) struct rights cgroups = {0};
    int pair[2];

    if (!limiter_open_cgroups(jail->plan.limiter, &cgroups, err))
        return false;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "make a socket pair");

    AUTO_CLOSE int ours = pair[0];
    AUTO_CLOSE int theirs = pair[1];
    struct rights rights = {{shim_pidfd, theirs}, 2};
    AUTO_CLOSE int parent_init = fd_take(&jail->parent_init);
    struct jail_plan plan = *jail->plan.jail;
    CLEANUP(jail_mounts_clear) struct jail_mounts all = {0};

    jail_mounts_extend(&all, &plan.mounts);
    jail_mounts_extend(&all, mounts);
    plan.mounts = all;
    plan.is_nested = parent_init >= 0;
    if (plan.is_nested)
        rights.fds[rights.count++] = parent_init;
    for (size_t i = 0; i < cgroups.count; i++)
        rights.fds[rights.count++] = cgroups.fds[i];
    jail->call = jail_call_start(jail->plan.part->loop, &plan, &rights, on_built, jail, err);
    if (!jail->call)
        return false;
    jail->shim_pidfd = shim_pidfd;
    jail->init_socket = fd_take(&ours);
    return true;
}

static bool attach(void *state, const struct jail_mounts *mounts, struct error *err)
{
    struct jail *jail = state;
    struct jail_plan plan = {.action = JAIL_ATTACH,
                             .host_id = jail->plan.jail->host_id,
                             .owner_id = jail->plan.jail->owner_id,
                             .guest = jail->plan.jail->guest,
                             .mounts = *mounts};
    struct rights rights = {{jail->init_pidfd}, 1};

    jail->call = jail_call_start(jail->plan.part->loop, &plan, &rights, on_finished, jail, err);
    return jail->call != NULL;
}

static bool refit(void *state, struct error *err)
{
    struct jail *jail = state;
    const struct jail_plan *built = jail->plan.jail;
    struct jail_plan plan = {.action = JAIL_REFIT,
                             .host_id = built->host_id,
                             .owner_id = built->owner_id,
                             .tmp_bytes = built->tmp_bytes,
                             .limits = built->limits};
    struct rights rights = {{jail->init_pidfd}, 1};

    jail->call = jail_call_start(jail->plan.part->loop, &plan, &rights, on_finished, jail, err);
    return jail->call != NULL;
}

/* Only an image from the cache is known to hold nothing that the jail may not read. */
static bool unseal(void *state, struct error *err)
{
    struct jail *jail = state;
    const struct jail_plan *built = jail->plan.jail;
    bool is_cached = json_object_get(jail->plan.part->profile->environment, "image") != NULL;
    CLEANUP(jail_plan_clear)
    struct jail_plan plan = {.action = JAIL_UNSEAL,
                             .host_id = built->host_id,
                             .owner_id = built->owner_id,
                             .tmp_bytes = built->tmp_bytes,
                             .root = alloc_string(built->root)};
    struct rights rights = {{jail->init_pidfd}, 1};

    if (plan.root)
        jail_mounts_add(&plan.mounts, is_cached ? JAIL_MOUNT_READ_ONLY : JAIL_MOUNT_PREFIX,
                        plan.root, JAIL_LAYER_IMAGE);
    jail->call = jail_call_start(jail->plan.part->loop, &plan, &rights, on_finished, jail, err);
    return jail->call != NULL;
}

static int open_root(const struct system_access *access)
{
    AUTO_CLOSE int pidfd = mark_open((struct mark){access->process, access->started});
    AUTO_CLOSE int init = pidfd < 0 ? -1 : proc_scan_open(pidfd, &(pid_t){0});

    return init < 0 ? -1 : openat(init, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static void adopt(void *state, int shim_pidfd, struct mark root)
{
    struct jail *jail = state;

    jail->shim_pidfd = shim_pidfd;
    jail->init_pidfd = mark_open(root);
}

static int root_pidfd(const void *state)
{
    const struct jail *jail = state;

    return jail->init_pidfd;
}

static void confirm_end(void *state)
{
    struct jail *jail = state;

    child_kill(jail->init_pidfd);
    fd_close(&jail->init_pidfd);
}

/* While there are forks, init and its supervisor are spared: once the shim has gone, init empties
 * its own jail, and waits for theirs to end. */
static int stop(void *state, bool has_forks, struct remains *remains)
{
    struct jail *jail = state;

    if (remains && has_forks) {
        remains_add_descendants(remains, jail->init_pidfd);
    } else if (remains) {
        remains_add_process(remains, jail->init_pidfd);
        remains_add_process(remains, jail->supervisor_pidfd);
    }
    if (!has_forks)
        child_kill(jail->init_pidfd);
    jail_call_free(TAKE(jail->call));
    jail->shim_pidfd = -1;
    fd_close(&jail->supervisor_pidfd);
    fd_close(&jail->parent_init);
    fd_close(&jail->init_socket);
    return fd_take(&jail->init_pidfd);
}

static bool open_entrance(void *state, struct rights *rights, struct error *err)
{
    struct jail *jail = state;
    int init = fcntl(jail->init_pidfd, F_DUPFD_CLOEXEC, 0);

    if (init < 0)
        return error_errno(err, "open the jail");
    rights->fds[rights->count++] = init;
    return limiter_open_cgroups(jail->plan.limiter, rights, err);
}

const struct sandbox_backend jail_backend = {
    .create = create,
    .destroy = free,
    .place_shim = place_shim,
    .build = build,
    .attach = attach,
    .refit = refit,
    .unseal = unseal,
    .open_root = open_root,
    .adopt = adopt,
    .root_pidfd = root_pidfd,
    .confirm_end = confirm_end,
    .stop = stop,
    .open_entrance = open_entrance,
};
