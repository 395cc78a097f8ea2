#include "sessions/session/pool.h"

#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/kernel/public.h"
#include "sessions/kernelspec/public.h"
#include "sessions/session/private.h"

enum {
    MAX_GROUPS = 8,               /* one more empties the one that was used longest ago */
    MAX_OWN_GROUPS = 8,           /* the same, for groups that a request chose */
    MAX_OWN_SPARES = 2,           /* in such a group, of each kind */
    OWN_GROUP_MS = 5 * 60 * 1000, /* for which such a group outlasts its last request */
    REFILL_MS = 25, /* lets the session that was taken run its first cell undisturbed */
    RETRY_MS = 60 * 1000,
};

enum spare_kind {
    WITH_KERNEL,
    JAIL_ONLY,
    KIND_COUNT,
};

struct spare {
    TAILQ_ENTRY(spare) entry;
    struct spare_group *group;
    enum spare_kind kind;
    bool is_ready;
    struct session *session;
    struct jail_mounts mounts; /* of the kernel's installation */
    char *mounts_identity;     /* as it was before the jail was built */

    struct kernel *kernel; /* these two for WITH_KERNEL */
    struct observer observer;
    struct preparation preparation; /* for JAIL_ONLY */
};

struct stock {
    TAILQ_HEAD(, spare) spares; /* oldest first */
    int64_t count;
    int64_t wanted;
};

/* The spares of one profile, kernelspec and set of limits. */
struct spare_group {
    TAILQ_ENTRY(spare_group) entry;
    struct pool *pool;
    struct profile *profile;
    char *spec_name;
    struct limits limits;
    struct timer *expiry; /* NULL unless a request chose its limits or its packages */
    struct stock stocks[KIND_COUNT];
    int64_t retry_at_ms;
};

struct pool {
    struct manager *manager;
    void (*on_empty)(void *context);
    void *context;
    TAILQ_HEAD(groups, spare_group) groups; /* the latest used first */
    size_t sessions; /* that were made here and not taken, ending ones included */
    struct timer *refill;
    bool is_closed;
};

static struct session *remove_spare(struct spare *spare)
{
    struct session *session = spare->session;
    struct stock *stock = &spare->group->stocks[spare->kind];

    TAILQ_REMOVE(&stock->spares, spare, entry);
    stock->count--;
    observer_remove(&spare->observer);
    sandbox_cancel(&spare->preparation);
    jail_mounts_clear(&spare->mounts);
    free(spare->mounts_identity);
    free(spare);
    return session;
}

static void end_spares(struct spare_group *group)
{
    for (struct stock *stock = group->stocks; stock < group->stocks + KIND_COUNT; stock++) {
        while (!TAILQ_EMPTY(&stock->spares))
            session_end(remove_spare(TAILQ_FIRST(&stock->spares)), "it is not needed");
    }
}

static void group_free(void *context)
{
    struct spare_group *group = context;

    end_spares(group);
    TAILQ_REMOVE(&group->pool->groups, group, entry);
    timer_free(group->expiry);
    profile_release(group->profile);
    free(group->spec_name);
    free(group);
}

/* Or a kernel that crashes as it starts would be started again for ever. */
static void give_up(struct spare *spare, const char *why)
{
    struct spare_group *group = spare->group;

    log_debug(NULL, "the pool has no \"%s\" kernel for a while: %s", group->spec_name, why);
    group->retry_at_ms = clock_now_ms() + RETRY_MS;
    timer_start(group->pool->refill, REFILL_MS);

    struct session *session = remove_spare(spare);
    if (session)
        session_end(session, why);
}

static void on_change(enum kernel_change change, void *context)
{
    struct spare *spare = context;

    if (change != KERNEL_READY) {
        give_up(spare, "one has died");
        return;
    }
    log_debug(session_id(spare->session), "a spare %s is ready", spare->group->spec_name);
    spare->is_ready = true;
    handover_limber_up(spare->kernel);
}

static void on_jail_built(const struct error *err, void *context)
{
    struct spare *spare = context;

    spare->is_ready = !err;
    if (err)
        give_up(spare, err->message);
    else
        log_debug(session_id(spare->session), "a jail for %s is ready", spare->group->spec_name);
}

void pool_count_end(struct pool *pool)
{
    if (--pool->sessions == 0 && pool->is_closed)
        pool->on_empty(pool->context);
}

static bool start_kernel(struct spare *spare, struct error *err)
{
    spare->kernel = kernel_set_add_spare(spare->session->kernels, spare->group->spec_name, err);
    if (!spare->kernel)
        return false;
    jail_mounts_extend(&spare->mounts, &kernel_starter(spare->kernel)->launch->mounts);
    spare->observer = (struct observer){.on_change = on_change, .context = spare};
    kernel_observe(spare->kernel, &spare->observer);
    return true;
}

static bool build_jail(struct spare *spare, struct error *err)
{
    struct session *session = spare->session;

    if (!kernel_set_list_mounts(session->kernels, spare->group->spec_name, &spare->mounts, err) ||
        !sandbox_start(session->sandbox, err))
        return false;
    spare->preparation = (struct preparation){
        .mounts = &spare->mounts, .done = on_jail_built, .context = spare, .is_early = true};
    sandbox_prepare(session->sandbox, &spare->preparation);
    return true;
}

static void add_spare(struct spare_group *group, enum spare_kind kind)
{
    struct pool *pool = group->pool;
    struct spare *spare = alloc_zeroed(sizeof(*spare));
    struct error err;

    *spare = (struct spare){.group = group, .kind = kind};
    TAILQ_INSERT_TAIL(&group->stocks[kind].spares, spare, entry);
    group->stocks[kind].count++;
    spare->session =
        session_new(pool->manager, &(struct session_request){.profile = group->profile},
                    &group->limits, &(struct record){.id = uuid_new()}, NULL, &err);
    pool->sessions += spare->session != NULL;
    if (!spare->session || !(kind == WITH_KERNEL ? start_kernel : build_jail)(spare, &err))
        give_up(spare, err.message);
    else
        spare->mounts_identity = mounts_identify(&spare->mounts);
}

static void refill(void *context)
{
    struct pool *pool = context;
    struct spare_group *group;

    TAILQ_FOREACH (group, &pool->groups, entry) {
        for (enum spare_kind kind = 0; kind < KIND_COUNT; kind++) {
            if (group->stocks[kind].count >= group->stocks[kind].wanted ||
                clock_now_ms() < group->retry_at_ms)
                continue;
            if (start_queue_wants_spare(pool->manager->startup.queue))
                add_spare(group, kind);
            timer_start(pool->refill, REFILL_MS);
            return;
        }
    }
}

/* The rest are fixed when the jail is built, or when the shim starts. */
static bool differ_only_in_time(const struct limits *one, const struct limits *other)
{
    return one->memory_mb == other->memory_mb && one->cpus == other->cpus &&
           one->pids == other->pids && one->disk_mb == other->disk_mb &&
           one->output_bytes == other->output_bytes && one->message_bytes == other->message_bytes;
}

static bool is_for(const struct spare_group *group, const struct profile *profile,
                   const char *spec_name)
{
    return group->profile == profile && strcasecmp(group->spec_name, spec_name) == 0;
}

static struct spare_group *find_group(const struct pool *pool, const struct profile *profile,
                                      const char *spec_name, const struct limits *limits)
{
    struct spare_group *group;

    TAILQ_FOREACH (group, &pool->groups, entry) {
        if (is_for(group, profile, spec_name) && differ_only_in_time(&group->limits, limits))
            break;
    }
    return group;
}

static bool is_stocked(const struct spare_group *group)
{
    return group->stocks[WITH_KERNEL].wanted + group->stocks[JAIL_ONLY].wanted > 0;
}

/* Limits that were asked for only once give way first. */
static void make_room(struct pool *pool, bool is_chosen)
{
    struct spare_group *least = NULL;
    struct spare_group *group;
    size_t count = 0;

    TAILQ_FOREACH (group, &pool->groups, entry) {
        if ((group->expiry != NULL) != is_chosen)
            continue;
        count++;
        if (!least || !is_chosen || is_stocked(least) || !is_stocked(group))
            least = group;
    }
    if (least && count >= (is_chosen ? MAX_OWN_GROUPS : MAX_GROUPS))
        group_free(least);
}

static struct spare_group *group_new(struct pool *pool, struct profile *profile,
                                     const char *spec_name, const struct limits *limits)
{
    struct spare_group *group = alloc_zeroed(sizeof(*group));
    bool is_chosen = profile->is_on_demand || !differ_only_in_time(limits, &profile->limits);

    make_room(pool, is_chosen);
    group->pool = pool;
    group->profile = profile_retain(profile);
    group->spec_name = alloc_string(spec_name);
    group->limits = *limits;
    group->expiry = is_chosen ? timer_new(pool->manager->loop, group_free, group) : NULL;
    for (enum spare_kind kind = 0; kind < KIND_COUNT; kind++)
        TAILQ_INIT(&group->stocks[kind].spares);
    TAILQ_INSERT_HEAD(&pool->groups, group, entry);
    return group;
}

static void note_use(struct spare_group *group)
{
    struct pool *pool = group->pool;

    TAILQ_REMOVE(&pool->groups, group, entry);
    TAILQ_INSERT_HEAD(&pool->groups, group, entry);
    if (group->expiry)
        timer_start(group->expiry, OWN_GROUP_MS);
    timer_start(pool->refill, REFILL_MS);
}

static bool may_have_spares(const struct pool *pool, const struct profile *profile)
{
    return profile->pool + profile->ready_jails > 0 && !profile->is_retired &&
           !profile_has_views(profile) && !pool->manager->is_brief && !pool->is_closed;
}

void pool_fill(struct pool *pool, struct profile *profile, const char *spec_name)
{
    if (!may_have_spares(pool, profile))
        return;

    struct spare_group *group = find_group(pool, profile, spec_name, &profile->limits)
                                    ?: group_new(pool, profile, spec_name, &profile->limits);

    group->stocks[WITH_KERNEL].wanted =
        group->expiry ? MIN(profile->pool, MAX_OWN_SPARES) : profile->pool;
    note_use(group);
}

/* Whether a jail that was built before the request came can be its session's. */
static bool takes_a_ready_jail(const struct session_request *request)
{
    return request->kernel && !request->parent && !request->files_from && !request->workspace &&
           json_object_size(request->secrets) == 0 && json_array_size(request->volumes) == 0;
}

/* The group that is to serve the request, or NULL. Limits of a request's own get their spares once
 * they are asked for again, so that those which always differ cost nothing. */
static struct spare_group *choose_group(struct pool *pool, const struct session_request *request,
                                        const struct limits *limits)
{
    struct profile *profile = request->profile;
    AUTO_FREE char *name = strcasecmp(request->kernel, "sql") == 0
                               ? catalog_resolve(profile, "python", NULL, &(struct error){0})
                               : alloc_string(request->kernel);

    if (!name || !find_group(pool, profile, name, &profile->limits))
        return NULL;

    struct spare_group *group = find_group(pool, profile, name, limits);
    note_use(group ?: group_new(pool, profile, name, limits));
    return group;
}

static bool is_stale(const struct spare *spare)
{
    AUTO_FREE char *present = mounts_identify(&spare->mounts);

    return strcmp(present, spare->mounts_identity) != 0;
}

/* From now on the group keeps spares of that kind. */
static struct session *offer(struct spare_group *group, enum spare_kind kind)
{
    struct stock *stock = &group->stocks[kind];
    int64_t wanted = kind == WITH_KERNEL ? group->profile->pool : group->profile->ready_jails;

    stock->wanted = group->expiry ? MIN(wanted, MAX_OWN_SPARES) : wanted;
    if (stock->count > 0 && is_stale(TAILQ_FIRST(&stock->spares)))
        end_spares(group);
    return stock->count > 0 ? TAILQ_FIRST(&stock->spares)->session : NULL;
}

struct session *pool_offer(struct pool *pool, const struct session_request *request,
                           const struct limits *limits)
{
    struct spare_group *group =
        takes_a_ready_jail(request) && may_have_spares(pool, request->profile)
            ? choose_group(pool, request, limits)
            : NULL;

    if (!group)
        return NULL;

    struct session *spare = json_object_size(request->env) == 0 ? offer(group, WITH_KERNEL) : NULL;

    /* A proxy that is running has the profile's rules, and perhaps connections. */
    if (spare && !(request->network && network_proxy_pidfd(sandbox_network(spare->sandbox)) >= 0))
        return spare;
    return offer(group, JAIL_ONLY);
}

void pool_take(struct pool *pool, const struct session *offered)
{
    struct spare_group *group;

    TAILQ_FOREACH (group, &pool->groups, entry) {
        for (struct stock *stock = group->stocks; stock < group->stocks + KIND_COUNT; stock++) {
            if (stock->count > 0 && TAILQ_FIRST(&stock->spares)->session == offered)
                remove_spare(TAILQ_FIRST(&stock->spares));
        }
    }
    pool->sessions--;
    timer_start(pool->refill, REFILL_MS);
}

void pool_renew(const struct profile *profile, const char *spec_name, void *context)
{
    struct pool *pool = context;
    struct spare_group *group;

    TAILQ_FOREACH (group, &pool->groups, entry) {
        if (is_for(group, profile, spec_name))
            end_spares(group);
    }
    timer_start(pool->refill, REFILL_MS);
}

struct pool *pool_new(struct manager *manager, void (*on_empty)(void *context), void *context)
{
    struct pool *pool = alloc_zeroed(sizeof(*pool));

    *pool = (struct pool){.manager = manager, .on_empty = on_empty, .context = context};
    TAILQ_INIT(&pool->groups);
    pool->refill = timer_new(manager->loop, refill, pool);
    return pool;
}

void pool_forget(struct pool *pool, const struct profile *profile)
{
    for (struct spare_group *each = TAILQ_FIRST(&pool->groups), *next; each; each = next) {
        next = TAILQ_NEXT(each, entry);
        if (each->profile == profile)
            group_free(each);
    }
}

void pool_clear(struct pool *pool)
{
    while (!TAILQ_EMPTY(&pool->groups))
        group_free(TAILQ_FIRST(&pool->groups));
}

void pool_close(struct pool *pool)
{
    pool->is_closed = true;
    pool_clear(pool);
}

static json_t *describe_stock(const struct spare_group *group, enum spare_kind kind)
{
    const struct stock *stock = &group->stocks[kind];
    const struct spare *spare;
    int64_t ready = 0;

    TAILQ_FOREACH (spare, &stock->spares, entry)
        ready += spare->is_ready;
    return json_pack("{ss ss? so sI sI sI}", "profile", group->profile->name, "kernel",
                     kind == WITH_KERNEL ? group->spec_name : NULL, "limits",
                     limits_to_json(&group->limits), "size", (json_int_t)stock->wanted, "ready",
                     (json_int_t)ready, "starting", (json_int_t)(stock->count - ready));
}

json_t *manager_describe_pools(const struct manager *manager)
{
    const struct spare_group *group;
    json_t *models = json_array();

    TAILQ_FOREACH (group, &manager->pool->groups, entry) {
        for (enum spare_kind kind = 0; kind < KIND_COUNT; kind++) {
            if (group->stocks[kind].wanted > 0)
                json_array_append_new(models, describe_stock(group, kind));
        }
    }
    return models;
}

bool pool_is_empty(const struct pool *pool)
{
    return pool->sessions == 0;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    timer_free(pool->refill);
    free(pool);
}
