#include "gateway/fronts/jupyter/registry.h"

#include <stdlib.h>

#include "gateway/fronts/common/later.h"
#include "gateway/fronts/common/limit_advice.h"
#include "gateway/fronts/jupyter/events.h"
#include "gateway/fronts/jupyter/parking.h"
#include "gateway/fronts/jupyter/recovery.h"
#include "gateway/fronts/jupyter/sleepers.h"
#include "gateway/fronts/jupyter/workspace_choice.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "sessions/kernelspec/public.h"
#include "sessions/policy/public.h"

enum {
    MAX_NAMES = 64,
    MAX_LABEL_BYTES = 1024,
};

struct binding *registry_bind(struct registry *registry, struct owner *owner, struct served *served)
{
    struct binding *binding = alloc_zeroed(sizeof(*binding));

    binding->id = uuid_new();
    binding->owner = owner_retain(owner);
    binding->path = alloc_string("");
    binding->name = alloc_string("");
    binding->type = alloc_string("");
    binding->served = served;
    TAILQ_INSERT_TAIL(&registry->bindings, binding, entry);
    return binding;
}

static void registry_unbind(struct registry *registry, struct binding *binding)
{
    TAILQ_REMOVE(&registry->bindings, binding, entry);
    owner_release(binding->owner);
    free(binding->path);
    free(binding->name);
    free(binding->type);
    free(binding);
}

static void forget(struct served *served)
{
    struct registry *registry = served->registry;
    struct binding *next;

    for (struct binding *binding = TAILQ_FIRST(&registry->bindings); binding; binding = next) {
        next = TAILQ_NEXT(binding, entry);
        if (binding->served == served)
            registry_unbind(registry, binding);
    }
    TAILQ_REMOVE(&registry->kernels, served, entry);
    id_index_remove(&registry->kernels_by_id, &served->by_id);
    observer_remove(&served->observer);
    ws_clients_free(served->ws_clients);
    free(served->id);
    free(served);
}

/* A second name goes at once, and stops nothing. */
static void drop_name(struct served *served)
{
    struct registry *registry = served->registry;
    const struct kernel *kernel = served->kernel;

    forget(served);
    registry_store(registry, kernel);
}

static struct pending *stop(const struct served *served, const struct owner *caller,
                            const char *why, struct error *err)
{
    struct session *session = kernel_session(served->kernel);

    if (served->stake == STAKE_KERNEL)
        return ops_stop_kernel(session, caller, served->kernel, "session_stop", err);
    return ops_stop(served->registry->manager, caller, session_record(session),
                    STOP_AND_DELETE_IF_EMPTY, why, err);
}

bool served_delete(struct served *served, const struct call *call, const char *why,
                   struct error *err)
{
    if (served->stake != STAKE_NONE)
        return later_answer(call, stop(served, call->caller, why, err), (struct later){0});
    drop_name(served);
    http_respond_empty(call->request, 204);
    return true;
}

void served_discard(struct served *served, const struct owner *caller, const char *why)
{
    if (served->stake == STAKE_NONE)
        drop_name(served);
    else
        pending_cancel(stop(served, caller, why, &(struct error){0}));
}

struct pending *served_await_start(const struct served *served)
{
    return ops_await_created(served->registry->manager, kernel_session(served->kernel), false);
}

static void on_message(struct message *message, uint64_t client, void *context)
{
    struct served *served = context;
    AUTO_MESSAGE struct message *advice =
        limit_advice_after(FRONT_JUPYTER, served->kernel, message);

    ws_clients_deliver(served->ws_clients, message, client);
    if (advice)
        ws_clients_deliver(served->ws_clients, advice, 0);
}

static bool will_wake(const struct served *served)
{
    const struct session *session = kernel_session(served->kernel);

    return session_is_ending(session) && session_will_wake(session) &&
           saved_kernel(session_record(session), kernel_id(served->kernel));
}

static void on_change(enum kernel_change change, void *context)
{
    struct served *served = context;

    if (change == KERNEL_DEAD && served->stake == STAKE_SESSION) {
        session_end(kernel_session(served->kernel), "its kernel is dead");
    } else if (change == KERNEL_GONE && will_wake(served)) {
        if (manager_is_shutting_down(served->registry->manager))
            ws_clients_send_away(served->ws_clients);
        else
            parking_keep(served);
        forget(served);
    } else if (change == KERNEL_GONE) {
        AUTO_MESSAGE struct message *status =
            compose_status(kernel_author(served->kernel), BYTES("{}"), "dead");

        ws_clients_deliver(served->ws_clients, status, 0);
        events_tell_of_kernel(served, KERNEL_ACTION_SHUTDOWN);
        forget(served);
    }
}

struct served *registry_add_name(struct registry *registry, struct kernel *kernel, const char *id,
                                 enum stake stake)
{
    struct served *served = alloc_zeroed(sizeof(*served));

    served->registry = registry;
    served->id = alloc_string(id);
    served->stake = stake;
    served->kernel = kernel;
    served->ws_clients =
        parking_take(registry, id) ?: ws_clients_new(registry->loop, registry->options);
    ws_clients_set_kernel(served->ws_clients, kernel);
    served->observer =
        (struct observer){.on_message = on_message, .on_change = on_change, .context = served};
    kernel_observe(kernel, &served->observer);
    TAILQ_INSERT_TAIL(&registry->kernels, served, entry);
    id_index_add(&registry->kernels_by_id, &served->by_id, served->id, served);
    return served;
}

void registry_serve(struct kernel *kernel, void *registry)
{
    registry_restore(registry_add_name(registry, kernel, kernel_id(kernel), STAKE_KERNEL));
}

static void release_held(const struct registry *registry, const struct session *session)
{
    const struct served *served;

    TAILQ_FOREACH (served, &registry->kernels, entry) {
        if (kernel_session(served->kernel) == session)
            ws_clients_send_held(served->ws_clients);
    }
}

void registry_follow(const char *id, enum session_event event, void *context)
{
    struct registry *registry = context;
    const struct session *session = manager_find_session(registry->manager, id);

    /* First in case of a crash, and then for the names that came meanwhile. */
    if (event == SESSION_EVENT_SAVING ||
        (event == SESSION_EVENT_ENDING && session_will_wake(session)))
        sleepers_note(registry, session);
    if (event == SESSION_EVENT_READY) {
        sleepers_forget(registry, session);
        release_held(registry, session);
    }
    if (event == SESSION_EVENT_READY || event == SESSION_EVENT_DELETED)
        parking_clear(registry, id);
}

static size_t count_names(const struct registry *registry, const struct kernel *kernel)
{
    const struct served *served;
    size_t count = 0;

    TAILQ_FOREACH (served, &registry->kernels, entry)
        count += served->kernel == kernel;
    return count;
}

/* A shell leaves a variable empty more easily than it unsets it. */
static const char *choice(const struct start_request *request, const char *variable)
{
    const char *value = string_list_variable(request->env, variable);

    return value && value[0] ? value : NULL;
}

/* A client that joins must not get other limits or files than it asked for. */
static bool check_choice(const struct start_request *request, const char *variable,
                         const char *actual, struct error *err)
{
    const char *wanted = choice(request, variable);

    return !wanted || (actual && strcmp(wanted, actual) == 0) ||
           error_set(err, ERROR_INVALID,
                     "%s is \"%.128s\", but the session of KERNEL_SESSION_ID has %s", variable,
                     wanted, actual ? actual : "none");
}

/* One that has stopped runs again, which is how a person gets back to its files. */
static struct kernel *find_to_join(struct registry *registry, const struct start_request *request,
                                   const char *id, struct error *err)
{
    bool is_named = request->spec_name && request->spec_name[0];
    AUTO_FOUND struct found found = {0};

    if (!ops_find(registry->manager, request->owner, id, &found, err)) {
        error_wrap(err, "KERNEL_SESSION_ID");
        return NULL;
    }
    if (!check_choice(request, "KERNEL_PROFILE", record_setting(found.record, "profile"), err) ||
        !check_choice(request, "KERNEL_WORKSPACE", found.record->workspace, err))
        return NULL;
    return ops_resume(registry->manager, request->owner, &found, registry->options->profiles,
                      is_named ? request->spec_name : NULL, err);
}

struct pending *registry_await_joinable(const struct registry *registry,
                                        const struct start_request *request)
{
    const char *id = choice(request, "KERNEL_SESSION_ID");
    AUTO_FOUND struct found found = {0};

    return id && ops_find(registry->manager, request->owner, id, &found, &(struct error){0})
               ? ops_await_resumable(registry->manager, id)
               : NULL;
}

static struct served *join(struct registry *registry, const struct start_request *request,
                           const char *id, struct error *err)
{
    struct kernel *kernel = find_to_join(registry, request, id, err);

    if (kernel && count_names(registry, kernel) >= MAX_NAMES) {
        error_set(err, ERROR_UNAVAILABLE, "the session's kernel has been joined %d times",
                  MAX_NAMES);
        return NULL;
    }
    if (!kernel)
        return NULL;

    struct served *served = registry_add_name(registry, kernel, uuid_new().text, STAKE_NONE);
    registry_store(registry, kernel);
    return served;
}

/* The notebook's folder, if it lies in a mount or in the workspace. */
static char *locate(const struct profile *profile, const struct start_request *request)
{
    const char *directory = request->directory;

    if (!directory)
        return NULL;

    bool is_in_contents = request->workspace && directory[0] != '/';
    char *mounted = is_in_contents ? NULL : profile_locate(profile, directory);
    if (mounted)
        return mounted;

    AUTO_FREE char *in_jail =
        is_in_contents ? path_resolve(JAIL_HOME, directory) : home_resolve(directory);
    if (!path_beneath(JAIL_HOME, in_jail))
        return NULL;
    return is_in_contents && !request->document && workspace_choice_is_notebook(directory)
               ? path_parent(in_jail)
               : TAKE(in_jail);
}

/* What lets a person tell the session from others once it has stopped. Through jupyter_server, a
 * gateway hears only of the notebook's folder. */
static json_t *label(const struct start_request *request)
{
    const char *place = request->document ?: request->directory;
    AUTO_FREE char *name = place && place[0] ? alloc_format("Jupyter: %.*s", MAX_LABEL_BYTES, place)
                                             : alloc_string("Jupyter");

    return json_pack("{so}", "name", json_lossy_string(name));
}

static struct profile *provide(struct registry *registry, const struct start_request *request,
                               struct profile *profile, struct error *err)
{
    AUTO_JSON json_t *wishes = wishes_of_variables(request->env);
    bool is_named = request->spec_name && request->spec_name[0];
    struct session_request wanted = {.profile = profile,
                                     .owner = request->owner,
                                     .kernel = is_named ? request->spec_name
                                                        : registry->options->default_kernel};
    struct provide_plan plan = {.wishes = wishes, .wait_s = request->wait_s};

    return ops_provide(registry->manager, &wanted, plan, request->building, err) ? wanted.profile
                                                                                 : NULL;
}

struct profile *registry_choose_profile(const struct registry *registry,
                                        const struct start_request *request, struct error *err)
{
    return owner_choose_profile(request->owner, registry->options->profiles,
                                choice(request, "KERNEL_PROFILE") ?: request->profile, err);
}

/* A new session's request, and what that borrows. Starts as {0}. */
struct session_plan {
    struct session_request wanted;
    char *spec_name;
};

static void plan_clear(struct session_plan *plan)
{
    json_decref(plan->wanted.limits);
    json_decref(plan->wanted.metadata);
    json_decref(plan->wanted.network);
    free(plan->spec_name);
}

static bool plan_session(struct registry *registry, const struct start_request *request,
                         struct session_plan *plan, struct error *err)
{
    struct profile *profile = registry_choose_profile(registry, request, err);

    if (!profile || !(profile = provide(registry, request, profile, err)))
        return false;
    plan->spec_name = request->spec_name && request->spec_name[0]
                          ? alloc_string(request->spec_name)
                          : catalog_default(profile, registry->options->default_kernel);
    plan->wanted = (struct session_request){
        .profile = profile,
        .limits = limits_wish_of(request->env),
        .metadata = label(request),
        .owner = request->owner,
        .network = network_policy_wish_of(request->env),
        .kernel = kernelspec_name_is_valid(plan->spec_name) ? plan->spec_name : NULL,
        .workspace = request->workspace ?: choice(request, "KERNEL_WORKSPACE"),
        .is_provisional = true};
    return true;
}

struct session *registry_start_for_terminal(struct registry *registry,
                                            const struct start_request *request, const char *name,
                                            char **cwd, struct error *err)
{
    CLEANUP(plan_clear) struct session_plan plan = {0};

    if (!plan_session(registry, request, &plan, err))
        return NULL;
    if (catalog_is_bare(plan.wanted.profile))
        plan.wanted.kernel = NULL;
    json_object_set_new(plan.wanted.metadata, "name", json_sprintf("Jupyter: terminal %s", name));
    *cwd = locate(plan.wanted.profile, request) ?: alloc_string(JAIL_HOME);
    return ops_create_for_commands(registry->manager, &plan.wanted, err);
}

static struct served *start_session(struct registry *registry, const struct start_request *request,
                                    struct error *err)
{
    CLEANUP(plan_clear) struct session_plan plan = {0};

    if (!plan_session(registry, request, &plan, err))
        return NULL;

    AUTO_FREE char *cwd = locate(plan.wanted.profile, request);
    AUTO_STRINGS struct string_list env = {0};

    /* So that the kernel can explain a file that is not found: see cellblock_seed/advice.py. */
    string_list_extend(&env, request->env);
    if (!cwd && request->directory && request->directory[0] == '/')
        string_list_set_variable(&env, "KERNEL_UNSHARED_DIR", request->directory);

    struct session *session =
        ops_create(registry->manager, &plan.wanted,
                   &(struct kernel_request){plan.spec_name, cwd, &env, request->id}, err);

    if (!session)
        return NULL;

    struct kernel *kernel = session_kernel_at(session, 0);
    struct served *served = registry_find_kernel(registry, NULL, kernel_id(kernel), err);
    served->stake = STAKE_SESSION;
    registry_store(registry, kernel);
    events_tell_of_kernel(served, KERNEL_ACTION_START);
    return served;
}

struct served *registry_start(struct registry *registry, const struct start_request *request,
                              struct error *err)
{
    const char *id = choice(request, "KERNEL_SESSION_ID");

    return id ? join(registry, request, id, err) : start_session(registry, request, err);
}

bool served_is_visible(const struct served *served, const struct owner *caller)
{
    return !kernel_is_leaving(served->kernel) &&
           owner_may_see(caller, session_owner(kernel_session(served->kernel)));
}

bool binding_is_visible(const struct binding *binding, const struct owner *caller)
{
    return owner_may_see(caller, owner_name(binding->owner)) &&
           served_is_visible(binding->served, caller);
}

struct served *registry_find_kernel(struct registry *registry, const struct owner *caller,
                                    const char *id, struct error *err)
{
    struct served *served = id_index_find(&registry->kernels_by_id, id);

    if (served && served_is_visible(served, caller))
        return served;
    error_set(err, ERROR_NOT_FOUND, "there is no kernel %.64s", id);
    return NULL;
}

struct binding *registry_find_binding(struct registry *registry, const struct owner *caller,
                                      const char *id, struct error *err)
{
    struct binding *binding;

    TAILQ_FOREACH (binding, &registry->bindings, entry) {
        if (strcmp(binding->id.text, id) == 0 && binding_is_visible(binding, caller))
            return binding;
    }
    error_set(err, ERROR_NOT_FOUND, "there is no session %.64s", id);
    return NULL;
}

bool registry_answer_created(const struct call *call, const char *collection, json_t *model)
{
    const struct registry *registry = call->front;
    AUTO_FREE char *location = alloc_format("%s/api/%s/%s", registry->base_url, collection,
                                            json_string_value(json_object_get(model, "id")));

    http_response_header(call->request, "Location", location);
    http_respond_json(call->request, 201, model);
    return true;
}

static json_t *own_fields(const struct kernel *kernel)
{
    const struct session *session = kernel_session(kernel);
    const struct death *death = kernel_death(kernel);

    return json_pack(
        "{ss ss ss sb so? so so so so}", "session_id", session_id(session), "owner",
        session_owner(session), "profile", session_profile(session)->name, "responsive",
        kernel_is_responsive(kernel), "last_death",
        death ? json_pack("{ss ss}", "reason", death->reason, "message", death->text) : NULL,
        "limits", limits_to_json(session_limits(session)), "usage", session_usage(session),
        "enforcement", session_enforcement(session), "network", session_network(session));
}

json_t *served_model(const struct served *served)
{
    const struct kernel *kernel = served->kernel;

    return json_pack("{ss ss ss ss sI so}", "id", served->id, "name", kernel_spec(kernel)->name,
                     "last_activity", clock_format(kernel_last_activity_us(kernel)).text,
                     "execution_state", kernel_state(kernel), "connections",
                     (json_int_t)ws_clients_connections(served->ws_clients), "cellblock",
                     own_fields(kernel));
}

json_t *binding_model_of(const char *id, const char *path, const char *name, const char *type,
                         json_t *kernel)
{
    json_t *model = json_pack("{ss ss ss ss so}", "id", id, "path", path, "name", name, "type",
                              type, "kernel", kernel);

    /* Older clients read a notebook's path from here. */
    if (strcmp(type, "notebook") == 0)
        json_object_set_new(model, "notebook", json_pack("{ss ss}", "path", path, "name", name));
    return model;
}

json_t *binding_model(const struct binding *binding)
{
    return binding_model_of(binding->id.text, binding->path, binding->name, binding->type,
                            served_model(binding->served));
}
