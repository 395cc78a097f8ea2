#include "sessions/session/pool.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/kernel/public.h"
#include "sessions/kernelspec/public.h"
#include "sessions/session/private.h"

enum {
    MAX_GROUPS = 8, /* one more empties the one that was used longest ago */
    REFILL_MS = 25, /* lets the session that was taken run its first cell undisturbed */
    RETRY_MS = 60 * 1000,
};

struct spare {
    TAILQ_ENTRY(spare) entry;
    struct spare_group *group;
    struct session *session;
    struct kernel *kernel;
    struct observer observer;
};

/* The spares of one profile and kernelspec. */
struct spare_group {
    TAILQ_ENTRY(spare_group) entry;
    struct pool *pool;
    struct profile *profile;
    char *spec_name;
    TAILQ_HEAD(, spare) spares; /* oldest first */
    int64_t count;
    int64_t retry_at_ms;
};

struct pool {
    struct manager *manager;
    void (*on_empty)(void *context);
    void *context;
    TAILQ_HEAD(groups, spare_group) groups; /* the latest used first */
    size_t group_count;
    size_t sessions; /* that were made here and not taken, ending ones included */
    struct timer *refill;
    bool is_closed;
};

static struct session *remove_spare(struct spare *spare)
{
    struct session *session = spare->session;

    TAILQ_REMOVE(&spare->group->spares, spare, entry);
    spare->group->count--;
    observer_remove(&spare->observer);
    free(spare);
    return session;
}

static void end_spares(struct spare_group *group)
{
    while (!TAILQ_EMPTY(&group->spares))
        session_end(remove_spare(TAILQ_FIRST(&group->spares)), "it is not needed");
}

static void group_free(struct spare_group *group)
{
    end_spares(group);
    TAILQ_REMOVE(&group->pool->groups, group, entry);
    group->pool->group_count--;
    profile_release(group->profile);
    free(group->spec_name);
    free(group);
}

static void back_off(struct spare_group *group, const char *why)
{
    log_debug(NULL, "the pool has no \"%s\" kernel for a while: %s", group->spec_name, why);
    group->retry_at_ms = clock_now_ms() + RETRY_MS;
}

static void on_change(enum kernel_change change, void *context)
{
    struct spare *spare = context;
    struct spare_group *group = spare->group;

    if (change == KERNEL_READY) {
        log_debug(session_id(spare->session), "a spare %s is ready", group->spec_name);
        handover_limber_up(spare->kernel);
        return;
    }

    /* Or a kernel that crashes as it starts would be started again for ever. */
    back_off(group, "one has died");
    session_end(remove_spare(spare), "its kernel died");
    timer_start(group->pool->refill, REFILL_MS);
}

void pool_count_end(struct pool *pool)
{
    if (--pool->sessions == 0 && pool->is_closed)
        pool->on_empty(pool->context);
}

static void add_spare(struct spare_group *group)
{
    struct pool *pool = group->pool;
    struct error err;
    struct session *session =
        session_new(pool->manager, &(struct session_request){.profile = group->profile},
                    &group->profile->limits, &(struct record){.id = uuid_new()}, NULL, &err);
    struct kernel *kernel =
        session ? kernel_set_add_spare(session_kernels(session), group->spec_name, &err) : NULL;

    pool->sessions += session != NULL;
    if (!kernel) {
        back_off(group, err.message);
        if (session)
            session_end(session, err.message);
        return;
    }

    struct spare *spare = alloc_zeroed(sizeof(*spare));
    *spare = (struct spare){.group = group,
                            .session = session,
                            .kernel = kernel,
                            .observer = {.on_change = on_change, .context = spare}};
    kernel_observe(kernel, &spare->observer);
    TAILQ_INSERT_TAIL(&group->spares, spare, entry);
    group->count++;
}

static void refill(void *context)
{
    struct pool *pool = context;
    struct spare_group *group;

    TAILQ_FOREACH (group, &pool->groups, entry) {
        if (group->count < group->profile->pool && clock_now_ms() >= group->retry_at_ms) {
            if (start_queue_wants_spare(pool->manager->startup.queue))
                add_spare(group);
            timer_start(pool->refill, REFILL_MS);
            return;
        }
    }
}

static struct spare_group *find_group(const struct pool *pool, const struct profile *profile,
                                      const char *spec_name)
{
    struct spare_group *group;

    TAILQ_FOREACH (group, &pool->groups, entry) {
        if (group->profile == profile && strcasecmp(group->spec_name, spec_name) == 0)
            break;
    }
    return group;
}

void pool_fill(struct pool *pool, struct profile *profile, const char *spec_name)
{
    struct spare_group *group = find_group(pool, profile, spec_name);

    if (profile->pool == 0 || profile->is_retired || pool->manager->is_brief || pool->is_closed)
        return;
    if (group) {
        TAILQ_REMOVE(&pool->groups, group, entry);
    } else {
        if (pool->group_count == MAX_GROUPS)
            group_free(TAILQ_LAST(&pool->groups, groups));
        pool->group_count++;
        group = alloc_zeroed(sizeof(*group));
        group->pool = pool;
        group->profile = profile_retain(profile);
        group->spec_name = alloc_string(spec_name);
        TAILQ_INIT(&group->spares);
    }
    TAILQ_INSERT_HEAD(&pool->groups, group, entry);
    timer_start(pool->refill, REFILL_MS);
}

/* The rest are fixed when the jail is built, or when the shim starts. */
static bool differ_only_in_time(const struct limits *one, const struct limits *other)
{
    return one->memory_mb == other->memory_mb && one->cpus == other->cpus &&
           one->pids == other->pids && one->disk_mb == other->disk_mb &&
           one->output_bytes == other->output_bytes && one->message_bytes == other->message_bytes;
}

struct session *pool_offer(const struct pool *pool, const struct session_request *request,
                           const struct limits *limits)
{
    if (!request->kernel || request->parent || request->workspace || request->network ||
        json_object_size(request->env) > 0 ||
        !differ_only_in_time(limits, &request->profile->limits))
        return NULL;

    bool is_sql = strcasecmp(request->kernel, "sql") == 0;
    AUTO_FREE char *name =
        is_sql ? catalog_resolve(request->profile, "python", NULL, &(struct error){0})
               : alloc_string(request->kernel);
    struct spare_group *group = name ? find_group(pool, request->profile, name) : NULL;

    return group && group->count > 0 ? TAILQ_FIRST(&group->spares)->session : NULL;
}

void pool_take(struct pool *pool, const struct session *offered)
{
    struct spare_group *group;

    TAILQ_FOREACH (group, &pool->groups, entry) {
        if (group->count > 0 && TAILQ_FIRST(&group->spares)->session == offered)
            remove_spare(TAILQ_FIRST(&group->spares));
    }
    pool->sessions--;
    timer_start(pool->refill, REFILL_MS);
}

void pool_renew(const struct profile *profile, const char *spec_name, void *context)
{
    struct pool *pool = context;
    struct spare_group *group = find_group(pool, profile, spec_name);

    if (!group)
        return;
    end_spares(group);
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
