#include "gateway/fronts/jupyter/awaited.h"

#include <stdlib.h>

#include "gateway/fronts/jupyter/recovery.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "sessions/kernelspec/public.h"

enum {
    MAX_PER_OWNER = 64,
    FAILURE_KEPT_MS = 60 * 60 * 1000,
};

struct awaited {
    LIST_ENTRY(awaited) entry;
    struct registry *registry;
    struct uuid id;
    struct owner *owner;
    char *spec_name; /* or NULL */
    char *shown_name;
    char *directory;
    char *workspace;
    char *profile;
    struct string_list env;
    size_t message_bytes;
    int64_t changed_us;

    struct ws_clients *ws_clients; /* NULL once the served kernel has them */
    struct pending *pending;       /* the build, and then the kernel's start */
    struct timer *next;            /* an attempt, or the end of a failed one */
    struct timer *watcher;
    char *news;
    bool is_told; /* a cell has been shown the news */
    bool has_failed;
};

void awaited_free(struct awaited *awaited)
{
    LIST_REMOVE(awaited, entry);
    pending_cancel(awaited->pending);
    ws_clients_free(awaited->ws_clients);
    timer_free(awaited->next);
    timer_free(awaited->watcher);
    owner_release(awaited->owner);
    string_list_clear(&awaited->env);
    free(awaited->spec_name);
    free(awaited->shown_name);
    free(awaited->directory);
    free(awaited->workspace);
    free(awaited->profile);
    free(awaited->news);
    free(awaited);
}

void awaited_clear(struct registry *registry)
{
    while (!LIST_EMPTY(&registry->awaited))
        awaited_free(LIST_FIRST(&registry->awaited));
}

static void tell(void *context)
{
    struct awaited *awaited = context;

    if (awaited->has_failed)
        ws_clients_refuse_held(awaited->ws_clients, awaited->news);
    else if (!awaited->is_told)
        awaited->is_told = ws_clients_tell_held(awaited->ws_clients, awaited->news);
}

static void on_progress(const char *line, void *context)
{
    struct awaited *awaited = context;

    alloc_replace(&awaited->news, line);
    awaited->changed_us = clock_wall_us();
    awaited->is_told = false;
    tell(awaited);
}

/* It stays, because nobody may have run a cell yet, and so nobody knows why. */
static void fail(struct awaited *awaited, const struct error *err)
{
    AUTO_FREE char *why = alloc_format("the kernel could not start: %s", err->message);

    awaited->has_failed = true;
    timer_start(awaited->next, FAILURE_KEPT_MS);
    on_progress(why, awaited);
}

static void on_started(const struct outcome *outcome, void *context)
{
    struct awaited *awaited = context;

    awaited->pending = NULL;
    awaited_free(awaited);
}

static void hand_over(struct awaited *awaited, struct served *served)
{
    timer_stop(awaited->watcher);
    ws_clients_watch(awaited->ws_clients, NULL);
    ws_clients_free(served->ws_clients);
    served->ws_clients = TAKE(awaited->ws_clients);
    ws_clients_set_kernel(served->ws_clients, served->kernel);
    registry_store(served->registry, served->kernel);
    pending_then(awaited->pending = served_await_start(served), on_started, awaited);
    ws_clients_send_held(served->ws_clients);
}

static void on_built(const struct outcome *outcome, void *context)
{
    struct awaited *awaited = context;
    struct start_request request = {.spec_name = awaited->spec_name,
                                    .env = &awaited->env,
                                    .directory = awaited->directory,
                                    .owner = awaited->owner,
                                    .building = &awaited->pending,
                                    .id = awaited->id.text,
                                    .workspace = awaited->workspace,
                                    .profile = awaited->profile};
    struct served *served = NULL;
    struct error err;

    awaited->pending = NULL;
    if (outcome->failure)
        err = *outcome->failure;
    else if (awaited->owner->is_revoked)
        error_set(&err, ERROR_FORBIDDEN, "its token has been revoked");
    else
        served = registry_start(awaited->registry, &request, &err);

    if (served) {
        hand_over(awaited, served);
    } else if (awaited->pending) {
        pending_then(awaited->pending, on_built, awaited);
        ops_follow_build(awaited->pending, on_progress, awaited);
    } else {
        fail(awaited, &err);
    }
}

static void on_next(void *context)
{
    struct awaited *awaited = context;

    if (awaited->has_failed)
        awaited_free(awaited);
    else
        on_built(&(struct outcome){0}, awaited);
}

static size_t count_of(const struct registry *registry, const struct owner *owner)
{
    const struct awaited *each;
    size_t count = 0;

    LIST_FOREACH (each, &registry->awaited, entry)
        count += strcmp(owner_name(each->owner), owner_name(owner)) == 0;
    return count;
}

struct awaited *awaited_new(struct registry *registry, const struct start_request *request,
                            struct error *err)
{
    const struct profile *profile = registry_choose_profile(registry, request, err);
    bool is_named = request->spec_name && request->spec_name[0];

    if (!profile)
        return NULL;
    if (count_of(registry, request->owner) >= MAX_PER_OWNER) {
        error_set(err, ERROR_OVER_QUOTA, "%d of this token's kernels wait for their environments",
                  MAX_PER_OWNER);
        return NULL;
    }

    struct awaited *awaited = alloc_zeroed(sizeof(*awaited));
    *awaited = (struct awaited){
        .registry = registry,
        .id = uuid_new(),
        .owner = owner_retain(request->owner),
        .spec_name = alloc_string(request->spec_name),
        .shown_name = is_named ? alloc_string(request->spec_name)
                               : catalog_default(profile, registry->options->default_kernel),
        .directory = alloc_string(request->directory),
        .workspace = alloc_string(request->workspace),
        .profile = alloc_string(request->profile),
        .message_bytes = (size_t)profile->limits.message_bytes,
        .changed_us = clock_wall_us(),
        .ws_clients = ws_clients_new(registry->loop, registry->options),
        .next = timer_new(registry->loop, on_next, awaited),
        .watcher = timer_new(registry->loop, tell, awaited),
        .news = alloc_string("Building the kernel's environment")};
    string_list_extend(&awaited->env, request->env);
    ws_clients_watch(awaited->ws_clients, awaited->watcher);
    LIST_INSERT_HEAD(&registry->awaited, awaited, entry);
    timer_start(awaited->next, 0);
    return awaited;
}

static bool is_visible(const struct awaited *awaited, const struct owner *caller)
{
    return awaited->ws_clients && owner_may_see(caller, owner_name(awaited->owner));
}

struct awaited *awaited_find(const struct registry *registry, const struct owner *caller,
                             const char *id)
{
    struct awaited *each;

    LIST_FOREACH (each, &registry->awaited, entry) {
        if (strcmp(each->id.text, id) == 0 && is_visible(each, caller))
            break;
    }
    return each;
}

void awaited_list(const struct registry *registry, const struct owner *caller, json_t *models)
{
    const struct awaited *each;

    LIST_FOREACH (each, &registry->awaited, entry) {
        if (is_visible(each, caller))
            json_array_append_new(models, awaited_model(each));
    }
}

json_t *awaited_model(const struct awaited *awaited)
{
    return json_pack("{ss so ss ss sI s{so}}", "id", awaited->id.text, "name",
                     json_lossy_string(awaited->shown_name ?: ""), "last_activity",
                     clock_format(awaited->changed_us).text, "execution_state",
                     awaited->has_failed ? "dead" : "starting", "connections",
                     (json_int_t)ws_clients_connections(awaited->ws_clients), "cellblock",
                     "progress", json_lossy_string(awaited->news));
}

bool awaited_admit(struct awaited *awaited, const struct call *call, struct error *err)
{
    return ws_clients_admit(awaited->ws_clients, call->request, call->caller,
                            awaited->message_bytes, err);
}

void awaited_interrupt(struct awaited *awaited)
{
    ws_clients_refuse_held(awaited->ws_clients, "it was interrupted before the kernel had started");
    awaited->is_told = false;
}

void awaited_restart(struct awaited *awaited)
{
    awaited_interrupt(awaited);
    if (!awaited->has_failed)
        return;
    awaited->has_failed = false;
    alloc_replace(&awaited->news, "Building the kernel's environment again");
    timer_start(awaited->next, 0);
}
