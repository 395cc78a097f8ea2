#include "gateway/jupyter/registry.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "sessions/catalog.h"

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

void registry_unbind(struct registry *registry, struct binding *binding)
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
    observer_remove(&served->observer);
    audience_free(served->audience);
    free(served);
}

void served_delete(struct served *served, const char *why)
{
    struct session *session = kernel_session(served->kernel);
    struct error err;

    if (!session_delete(session, why, &err))
        log_warning(session_id(session), "it is stopped, but not deleted: %s", err.message);
}

static void on_leave(const struct kernel_wait *wait, const char *why)
{
    served_delete(wait->context, why);
}

void served_await_start(struct served *served, struct http_request *request,
                        const struct binding *binding,
                        void (*on_ready)(const struct kernel_wait *wait))
{
    struct kernel_wait wait = {.request = request,
                               .kernel = served->kernel,
                               .context = served,
                               .subject = binding ? binding->id : (struct uuid){""},
                               .on_ready = on_ready,
                               .on_leave = on_leave};

    kernel_wait_until_ready(served->registry->loop, &wait);
}

static void on_message(struct message *message, uint64_t client, void *context)
{
    struct served *served = context;

    audience_deliver(served->audience, message, client);
}

static void on_change(enum kernel_change change, void *context)
{
    struct served *served = context;

    if (change == KERNEL_DEAD) {
        served_delete(served, "its kernel is dead");
    } else if (change == KERNEL_GONE) {
        AUTO_MESSAGE struct message *status =
            compose_status(kernel_author(served->kernel), BYTES("{}"), "dead");

        audience_deliver(served->audience, status, 0);
        forget(served);
    }
}

static struct served *serve(struct registry *registry, struct kernel *kernel)
{
    struct served *served = alloc_zeroed(sizeof(*served));

    served->registry = registry;
    served->kernel = kernel;
    served->audience = audience_new(registry->loop, kernel, registry->options);
    served->observer =
        (struct observer){.on_message = on_message, .on_change = on_change, .context = served};
    kernel_observe(kernel, &served->observer);
    TAILQ_INSERT_TAIL(&registry->kernels, served, entry);
    return served;
}

struct served *registry_start(struct registry *registry, const struct start_request *request,
                              struct error *err)
{
    const char *profile_name = string_list_variable(request->env, "KERNEL_PROFILE");
    AUTO_JSON json_t *network = network_policy_wish_of(request->env);
    struct session_request wanted = {
        .profile =
            owner_choose_profile(request->owner, registry->options->profiles, profile_name, err),
        .owner = request->owner,
        .network = network};
    struct session *session =
        wanted.profile ? manager_create_session(registry->manager, &wanted, err) : NULL;

    if (!session)
        return NULL;

    AUTO_FREE char *name = request->spec_name && request->spec_name[0]
                               ? alloc_string(request->spec_name)
                               : catalog_default(wanted.profile, registry->options->default_kernel);
    AUTO_FREE char *cwd =
        request->directory ? profile_locate(wanted.profile, request->directory) : NULL;
    struct kernel *kernel =
        session_add_kernel(session, &(struct kernel_request){name, cwd, request->env}, err);

    if (!kernel) {
        session_delete(session, err->message, &(struct error){0});
        return NULL;
    }
    return serve(registry, kernel);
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
    struct served *served;

    TAILQ_FOREACH (served, &registry->kernels, entry) {
        if (strcmp(kernel_id(served->kernel), id) == 0 && served_is_visible(served, caller))
            return served;
    }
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

    return json_pack(
        "{ss ss ss ss sI so}", "id", kernel_id(kernel), "name", kernel_spec(kernel)->name,
        "last_activity", clock_format(kernel_last_activity_us(kernel)).text, "execution_state",
        kernel_state(kernel), "connections", (json_int_t)audience_connections(served->audience),
        "cellblock", own_fields(kernel));
}

json_t *binding_model(const struct binding *binding)
{
    json_t *model =
        json_pack("{ss ss ss ss so}", "id", binding->id.text, "path", binding->path, "name",
                  binding->name, "type", binding->type, "kernel", served_model(binding->served));

    /* Older clients read a notebook's path from here. */
    if (strcmp(binding->type, "notebook") == 0) {
        json_object_set_new(model, "notebook",
                            json_pack("{ss ss}", "path", binding->path, "name", binding->name));
    }
    return model;
}
