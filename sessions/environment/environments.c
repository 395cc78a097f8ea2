#include "sessions/environment/environments.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/worker.h"
#include "sessions/environment/builds.h"
#include "sessions/environment/collector.h"

enum {
    THREADS = 3,
    MAX_OPEN = 128, /* one more retires the one that was used longest ago */
};

/* Each works on the profile that the one before has derived. */
static const struct provider *const providers[] = {&image_provider, &packages_provider};

/* An entry of the cache, as one profile uses it. */
struct environment {
    TAILQ_ENTRY(environment) link;
    struct cache_entry entry;
    struct profile *profile;
};

struct environments {
    struct environments_plan plan;
    char *cache;
    struct workers *workers;
    struct builds *builds;
    struct collector *collector;
    TAILQ_HEAD(environment_list, environment) open; /* the latest used first */
    size_t open_count;
};

static void environment_free(struct environment *environment)
{
    cache_entry_close(&environment->entry);
    profile_release(environment->profile);
    free(environment);
}

/* With those that were derived from it. */
static void retire(struct environments *all, struct profile *profile)
{
    profile_retain(profile);
    for (struct environment *each = TAILQ_FIRST(&all->open), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (!profile_stands_on(each->profile, profile))
            continue;
        TAILQ_REMOVE(&all->open, each, link);
        all->open_count--;
        each->profile->is_retired = true;
        if (all->plan.handlers)
            all->plan.handlers->on_retired(each->profile, all->plan.context);
        environment_free(each);
    }
    profile_release(profile);
}

void environments_retire_all(struct environments *all)
{
    while (!TAILQ_EMPTY(&all->open))
        retire(all, TAILQ_FIRST(&all->open)->profile);
}

/* `base` is NULL for any. */
static struct environment *find_open(const struct environments *all, const struct profile *base,
                                     struct cache_id id)
{
    struct environment *each;

    TAILQ_FOREACH (each, &all->open, link) {
        if ((!base || each->profile->base == base) && strcmp(each->entry.id.text, id.text) == 0)
            break;
    }
    return each;
}

static bool let_go(struct cache_id id, void *context)
{
    struct environments *all = context;

    for (const struct environment *each; (each = find_open(all, NULL, id));) {
        if (builds_use(all->builds, each->profile))
            return false;
        retire(all, each->profile);
    }
    return true;
}

static struct environment *open_anew(struct environments *all, const struct provider *provider,
                                     struct profile *base, struct cache_id id, struct error *err)
{
    struct environment *environment = alloc_zeroed(sizeof(*environment));
    struct cache_entry *entry = &environment->entry;

    if (!cache_entry_open(entry, all->cache, id)) {
        error_set(err, ERROR_NOT_FOUND, "the cache no longer has its %s", provider->name);
    } else if (provider->apply(environment->profile = profile_derive(base), entry->files,
                               entry->facts, err)) {
        json_object_set_new(environment->profile->environment, provider->name,
                            json_pack("{ss sO}", "id", id.text, "facts", entry->facts));
        return environment;
    }
    environment_free(environment);
    return NULL;
}

/* An ERROR_NOT_FOUND if the cache lacks it. */
static struct profile *use(struct environments *all, const struct provider *provider,
                           struct profile *base, struct cache_id id, struct error *err)
{
    struct environment *environment = find_open(all, base, id);

    if (environment && !cache_entry_touch(&environment->entry))
        retire(all, TAKE(environment)->profile);
    if (environment) {
        TAILQ_REMOVE(&all->open, environment, link);
    } else {
        environment = open_anew(all, provider, base, id, err);
        if (!environment)
            return NULL;
        all->open_count++;
    }
    TAILQ_INSERT_HEAD(&all->open, environment, link);
    return environment->profile;
}

static struct cache_id recorded_id(json_t *part)
{
    return cache_id_parse(json_string_value(json_object_get(part, "id")));
}

static struct profile *follow_recipe(struct environments *all, struct build_order order,
                                     int64_t fresh_s, const struct environment_request *request,
                                     struct build_wait *wait, struct error *err)
{
    int64_t age_s = 0;

    order.request = cache_id_of(order.provider->name, order.scope, order.recipe);

    struct cache_id id = cache_follow(all->cache, order.request, &age_s);
    struct profile *profile = use(all, order.provider, order.profile, id, err);

    if (profile ? fresh_s == 0 || age_s < fresh_s : err->kind != ERROR_NOT_FOUND)
        return profile;
    if (profile)
        order.fallback = id;
    if ((!request->may_build || request->may_build(request->context, err)) &&
        builds_join(all->builds, &order, wait, err))
        error_set(err, ERROR_UNAVAILABLE, "its environment is being built; try again in a moment");
    return NULL;
}

static struct profile *provide_part(struct environments *all, const struct provider *provider,
                                    const struct environment_request *request,
                                    struct build_wait *wait, struct error *err)
{
    json_t *part = json_object_get(request->recorded, provider->name);
    json_t *wish = json_object_get(request->wishes, provider->name);
    struct provision asked = {.profile = request->profile,
                              .kernel = request->kernel,
                              .wish = request->recorded || json_is_null(wish) ? NULL : wish,
                              .recorded = json_object_get(part, "facts")};
    struct recipe recipe = {0};

    if (request->recorded && !asked.recorded)
        return request->profile;

    bool is_allowed = provider->plan(&asked, &recipe, err);
    AUTO_JSON json_t *json = recipe.json;

    if (!is_allowed) {
        error_wrap(err, "\"%s\"", provider->name);
        return NULL;
    }
    if (!json)
        return request->profile;

    struct profile *same =
        part ? use(all, provider, request->profile, recorded_id(part), err) : NULL;
    struct build_order order = {.provider = provider,
                                .profile = request->profile,
                                .recipe = json,
                                .scope = recipe.is_shared ? "" : request->owner,
                                .owner = request->owner};

    struct profile *profile = same ?: follow_recipe(all, order, recipe.fresh_s, request, wait, err);

    if (profile && recipe.is_on_demand)
        profile->is_on_demand = true;
    return profile;
}

struct profile *environments_provide(struct environments *all,
                                     const struct environment_request *request,
                                     struct build_wait *wait, struct error *err)
{
    struct environment_request step = *request;

    while (all->open_count >= MAX_OPEN)
        retire(all, TAILQ_LAST(&all->open, environment_list)->profile);
    for (size_t i = 0; step.profile && i < ARRAY_LEN(providers); i++)
        step.profile = provide_part(all, providers[i], &step, wait, err);
    return step.profile;
}

struct profile *environments_recover(struct environments *all, struct profile *profile,
                                     json_t *recorded, struct error *err)
{
    for (size_t i = 0; profile && i < ARRAY_LEN(providers); i++) {
        json_t *part = json_object_get(recorded, providers[i]->name);

        if (part)
            profile = use(all, providers[i], profile, recorded_id(part), err);
    }
    return profile;
}

json_t *environment_describe(json_t *recorded)
{
    json_t *members = json_object();

    for (size_t i = 0; i < ARRAY_LEN(providers); i++) {
        json_t *facts = json_object_get(json_object_get(recorded, providers[i]->name), "facts");

        json_object_set_new(members, providers[i]->name,
                            facts ? providers[i]->describe(facts) : json_null());
    }
    return members;
}

static void on_build_end(void *context)
{
    struct environments *all = context;

    collector_wake(all->collector);
}

struct environments *environments_new(const struct environments_plan *plan, struct error *err)
{
    struct workers *workers = workers_new(plan->loop, THREADS, err);

    if (!workers)
        return NULL;

    struct environments *all = alloc_zeroed(sizeof(*all));
    all->plan = *plan;
    all->plan.cache = all->cache = alloc_string(plan->cache);
    all->workers = workers;
    TAILQ_INIT(&all->open);
    all->builds = builds_new(&all->plan, workers, on_build_end, all);
    all->collector = collector_new(&all->plan, workers, let_go, all);
    return all;
}

void environments_free(struct environments *all)
{
    if (!all)
        return;
    builds_close(all->builds);
    collector_close(all->collector);
    workers_free(all->workers);
    builds_free(all->builds);
    collector_free(all->collector);
    all->plan.handlers = NULL;
    environments_retire_all(all);
    free(all->cache);
    free(all);
}
