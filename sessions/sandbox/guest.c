#include "sessions/sandbox/guest.h"

#include <errno.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/timer.h"
#include "sessions/sandbox/jail.h"

struct guest {
    struct backend_plan plan;
    void *jail;       /* the state of the jail around it */
    json_t *attached; /* the mounts of which the guest is to hear, once the jail has them */
    struct timer *refitted;
};

static void on_built(int init_socket, void *context)
{
    const struct guest *guest = context;

    guest->plan.on_built(init_socket, guest->plan.context);
}

/* Whatever is started afterwards takes the same way, and so finds the change made. */
static void tell(const struct guest *guest, const char *key, json_t *value)
{
    guest->plan.call_init(json_pack("{s{so}}", "guest", key, value), guest->plan.context);
}

static void on_finished(const struct error *err, void *context)
{
    struct guest *guest = context;
    AUTO_JSON json_t *attached = TAKE(guest->attached);

    if (!err && attached)
        tell(guest, "mounts", TAKE(attached));
    guest->plan.on_finished(err, guest->plan.context);
}

static void on_refitted(void *guest)
{
    on_finished(NULL, guest);
}

static void *create(const struct backend_plan *plan)
{
    struct guest *guest = alloc_zeroed(sizeof(*guest));
    struct backend_plan outer = *plan;

    outer.on_built = on_built;
    outer.on_finished = on_finished;
    outer.context = guest;
    guest->plan = *plan;
    guest->jail = jail_backend.create(&outer);
    guest->refitted = timer_new(plan->part->loop, on_refitted, guest);
    return guest;
}

static void destroy(void *state)
{
    struct guest *guest = state;

    jail_backend.destroy(guest->jail);
    timer_free(guest->refitted);
    free(guest);
}

static bool refuse_entry(struct error *err)
{
    return error_set(err, ERROR_UNSUPPORTED, "no process can be forked into a virtual machine");
}

static bool place_shim(void *state, const void *parent, struct shim_plan *shim, struct error *err)
{
    const struct guest *guest = state;

    return parent ? refuse_entry(err) : jail_backend.place_shim(guest->jail, NULL, shim, err);
}

static bool open_entrance(void *state, struct rights *rights, struct error *err)
{
    return refuse_entry(err);
}

static bool build(void *state, int shim_pidfd, const struct jail_mounts *mounts, struct error *err)
{
    const struct guest *guest = state;

    return isolation_policy_check_host(&guest->plan.jail->guest, err) &&
           jail_backend.build(guest->jail, shim_pidfd, mounts, err);
}

static bool attach(void *state, const struct jail_mounts *mounts, struct error *err)
{
    struct guest *guest = state;

    if (!jail_backend.attach(guest->jail, mounts, err))
        return false;
    guest->attached = guest_describe_mounts(mounts);
    return true;
}

static bool refit(void *state, struct error *err)
{
    const struct guest *guest = state;

    tell(guest, "limits", guest_describe_limits(guest->plan.jail));
    timer_start(guest->refitted, 0);
    return true;
}

static bool unseal(void *state, struct error *err)
{
    return error_set(err, ERROR_UNSUPPORTED, "a virtual machine's system cannot be changed");
}

/* The host does not see the guest's own files, and the jail's are not what was asked for. */
static int open_root(const struct system_access *access)
{
    errno = EOPNOTSUPP;
    return -1;
}

static void adopt(void *state, int shim_pidfd, struct mark root)
{
    jail_backend.adopt(((struct guest *)state)->jail, shim_pidfd, root);
}

static int root_pidfd(const void *state)
{
    return jail_backend.root_pidfd(((const struct guest *)state)->jail);
}

static void confirm_end(void *state)
{
    jail_backend.confirm_end(((struct guest *)state)->jail);
}

static int stop(void *state, bool has_forks, struct remains *remains)
{
    struct guest *guest = state;

    timer_stop(guest->refitted);
    json_decref(TAKE(guest->attached));
    return jail_backend.stop(guest->jail, has_forks, remains);
}

const struct sandbox_backend guest_backend = {
    .create = create,
    .destroy = destroy,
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
