#include "sessions/session/pool.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/kernel/handover.h"
#include "sessions/kernelspec/catalog.h"
#include "sessions/session/session_internal.h"

enum {
    MAX_SHELVES = 8, /* one more empties the one that was used longest ago */
    REFILL_MS = 25,  /* lets the session that was taken run its first cell undisturbed */
    RETRY_MS = 60 * 1000,
};

struct spare {
    TAILQ_ENTRY(spare) entry;
    struct shelf *shelf;
    struct session *session;
    struct kernel *kernel;
    struct observer observer;
};

struct shelf {
    TAILQ_ENTRY(shelf) entry;
    struct pool *pool;
    struct profile *profile;
    char *spec_name;
    TAILQ_HEAD(, spare) spares; /* oldest first */
    int64_t count;
    int64_t rests_until_ms;
};

struct pool {
    struct services *services;
    void (*on_empty)(void *context);
    void *context;
    TAILQ_HEAD(shelves, shelf) shelves; /* the latest used first */
    size_t shelf_count;
    size_t sessions; /* that were made here and not taken, ending ones included */
    struct timer *refill;
    bool is_closed;
};

static struct session *unshelve(struct spare *spare)
{
    struct session *session = spare->session;

    TAILQ_REMOVE(&spare->shelf->spares, spare, entry);
    spare->shelf->count--;
    observer_remove(&spare->observer);
    free(spare);
    return session;
}

static void empty_shelf(struct shelf *shelf)
{
    while (!TAILQ_EMPTY(&shelf->spares))
        session_end(unshelve(TAILQ_FIRST(&shelf->spares)), "it is not needed");
}

static void shelf_free(struct shelf *shelf)
{
    empty_shelf(shelf);
    TAILQ_REMOVE(&shelf->pool->shelves, shelf, entry);
    shelf->pool->shelf_count--;
    profile_release(shelf->profile);
    free(shelf->spec_name);
    free(shelf);
}

static void rest(struct shelf *shelf, const char *why)
{
    log_debug(NULL, "the pool has no \"%s\" kernel for a while: %s", shelf->spec_name, why);
    shelf->rests_until_ms = clock_now_ms() + RETRY_MS;
}

static void on_change(enum kernel_change change, void *context)
{
    struct spare *spare = context;
    struct shelf *shelf = spare->shelf;

    if (change == KERNEL_READY) {
        log_debug(session_id(spare->session), "a spare %s is ready", shelf->spec_name);
        handover_limber_up(spare->kernel);
        return;
    }

    /* Or a kernel that crashes as it starts would be started again for ever. */
    rest(shelf, "one has died");
    session_end(unshelve(spare), "its kernel died");
    timer_start(shelf->pool->refill, REFILL_MS);
}

static void on_session_end(struct session *session, void *context)
{
    struct pool *pool = context;

    if (--pool->sessions == 0 && pool->is_closed)
        pool->on_empty(pool->context);
}

static void add_spare(struct shelf *shelf)
{
    struct pool *pool = shelf->pool;
    struct error err;
    struct session *session =
        session_new(pool->services, &(struct session_request){.profile = shelf->profile},
                    &shelf->profile->limits, &(struct record){.id = uuid_new()},
                    (struct session_keeper){on_session_end, pool}, &err);
    struct kernel *kernel =
        session ? kernel_set_add_spare(session_kernels(session), shelf->spec_name, &err) : NULL;

    pool->sessions += session != NULL;
    if (!kernel) {
        rest(shelf, err.message);
        if (session)
            session_end(session, err.message);
        return;
    }

    struct spare *spare = alloc_zeroed(sizeof(*spare));
    *spare = (struct spare){.shelf = shelf,
                            .session = session,
                            .kernel = kernel,
                            .observer = {.on_change = on_change, .context = spare}};
    kernel_observe(kernel, &spare->observer);
    TAILQ_INSERT_TAIL(&shelf->spares, spare, entry);
    shelf->count++;
}

static void refill(void *context)
{
    struct pool *pool = context;
    struct shelf *shelf;

    TAILQ_FOREACH (shelf, &pool->shelves, entry) {
        if (shelf->count < shelf->profile->pool && clock_now_ms() >= shelf->rests_until_ms) {
            if (start_queue_wants_spare(pool->services->startup.queue))
                add_spare(shelf);
            timer_start(pool->refill, REFILL_MS);
            return;
        }
    }
}

static struct shelf *find_shelf(const struct pool *pool, const struct profile *profile,
                                const char *spec_name)
{
    struct shelf *shelf;

    TAILQ_FOREACH (shelf, &pool->shelves, entry) {
        if (shelf->profile == profile && strcasecmp(shelf->spec_name, spec_name) == 0)
            break;
    }
    return shelf;
}

void pool_stock(struct pool *pool, struct profile *profile, const char *spec_name)
{
    struct shelf *shelf = find_shelf(pool, profile, spec_name);

    if (profile->pool == 0 || profile->is_retired || pool->services->is_brief || pool->is_closed)
        return;
    if (shelf) {
        TAILQ_REMOVE(&pool->shelves, shelf, entry);
    } else {
        if (pool->shelf_count == MAX_SHELVES)
            shelf_free(TAILQ_LAST(&pool->shelves, shelves));
        pool->shelf_count++;
        shelf = alloc_zeroed(sizeof(*shelf));
        shelf->pool = pool;
        shelf->profile = profile_retain(profile);
        shelf->spec_name = alloc_string(spec_name);
        TAILQ_INIT(&shelf->spares);
    }
    TAILQ_INSERT_HEAD(&pool->shelves, shelf, entry);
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
    struct shelf *shelf = name ? find_shelf(pool, request->profile, name) : NULL;

    return shelf && shelf->count > 0 ? TAILQ_FIRST(&shelf->spares)->session : NULL;
}

void pool_take(struct pool *pool, const struct session *offered)
{
    struct shelf *shelf;

    TAILQ_FOREACH (shelf, &pool->shelves, entry) {
        if (shelf->count > 0 && TAILQ_FIRST(&shelf->spares)->session == offered)
            unshelve(TAILQ_FIRST(&shelf->spares));
    }
    pool->sessions--;
    timer_start(pool->refill, REFILL_MS);
}

void pool_renew(const struct profile *profile, const char *spec_name, void *context)
{
    struct pool *pool = context;
    struct shelf *shelf = find_shelf(pool, profile, spec_name);

    if (!shelf)
        return;
    empty_shelf(shelf);
    timer_start(pool->refill, REFILL_MS);
}

struct pool *pool_new(struct services *services, void (*on_empty)(void *context), void *context)
{
    struct pool *pool = alloc_zeroed(sizeof(*pool));

    *pool = (struct pool){.services = services, .on_empty = on_empty, .context = context};
    TAILQ_INIT(&pool->shelves);
    pool->refill = timer_new(services->loop, refill, pool);
    return pool;
}

void pool_clear(struct pool *pool)
{
    while (!TAILQ_EMPTY(&pool->shelves))
        shelf_free(TAILQ_FIRST(&pool->shelves));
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
