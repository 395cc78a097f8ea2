#include "gateway/fronts/common/later.h"
#include "gateway/fronts/jupyter/placements.h"
#include "gateway/fronts/jupyter/recovery.h"
#include "gateway/fronts/jupyter/routes.h"
#include "gateway/fronts/jupyter/sleepers.h"
#include "gateway/fronts/jupyter/workspace_choice.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

enum {
    MAX_BINDINGS = 4096, /* for each owner */
    MAX_TEXT_BYTES = 4096
};

/* What a request says of a binding. NULL stands for "as it is". */
struct wish {
    const char *path;
    const char *name;
    const char *type;
    const char *kernel_id;
    const char *spec_name;
};

static bool read_text(const json_t *object, const char *key, const char **out, struct error *err)
{
    if (!json_field_string(object, key, out, err))
        return false;
    return !*out || strlen(*out) <= MAX_TEXT_BYTES ||
           error_set(err, ERROR_INVALID, "\"%s\" is over %d bytes", key, MAX_TEXT_BYTES);
}

static bool read_wish(const json_t *body, struct wish *wish, struct error *err)
{
    json_t *kernel = NULL;
    json_t *notebook = NULL;

    *wish = (struct wish){0};
    if (!json_field_object(body, "kernel", &kernel, err) ||
        !json_field_object(body, "notebook", &notebook, err))
        return false;
    if (notebook)
        wish->type = "notebook";
    return read_text(notebook, "path", &wish->path, err) &&
           read_text(body, "path", &wish->path, err) && read_text(body, "name", &wish->name, err) &&
           read_text(body, "type", &wish->type, err) &&
           ((read_text(kernel, "id", &wish->kernel_id, err) &&
             read_text(kernel, "name", &wish->spec_name, err)) ||
            error_wrap(err, "\"kernel\""));
}

static void grant(struct binding *binding, const struct wish *wish)
{
    alloc_replace(&binding->path, wish->path ? wish->path : binding->path);
    alloc_replace(&binding->name, wish->name ? wish->name : binding->name);
    alloc_replace(&binding->type, wish->type ? wish->type : binding->type);
    registry_store(binding->served->registry, binding->served->kernel);
}

/* The workspace for the kernel that replaces a binding's, or NULL. It makes none, since another
 * node may have the one that is named. */
static const char *keep_workspace(const struct call *call, const struct binding *binding,
                                  const char *path)
{
    const struct record *old = session_record(kernel_session(binding->served->kernel));
    const char *chosen = workspace_choice_name(call->request);

    if (old->workspace && strcmp(old->owner, call->caller->name) == 0)
        return old->workspace;
    return workspace_choice_holds(call->front, call->caller, chosen, path) ? chosen : NULL;
}

static struct served *start_beside(const struct call *call, const char *spec_name, const char *path,
                                   const char *workspace, struct pending **building,
                                   struct error *err)
{
    /* Jupyter's paths are relative to the server's root, even with a slash in front. */
    const char *relative = path + strspn(path, "/");
    const char *slash = strrchr(relative, '/');
    AUTO_FREE char *directory = alloc_substring(relative, slash ? (size_t)(slash - relative) : 0);
    struct start_request request = {.spec_name = spec_name,
                                    .env = &(struct string_list){0},
                                    .directory = directory,
                                    .owner = call->caller,
                                    .document = path,
                                    .building = building,
                                    .workspace = workspace,
                                    .profile = workspace_choice_profile(call->request)};

    return registry_start(call->front, &request, err);
}

static bool answer_started(const struct call *call, const struct outcome *outcome,
                           struct error *err)
{
    struct binding *binding = registry_find_binding(call->front, call->caller, call->subject, err);

    return binding && registry_answer_created(call, "sessions", binding_model(binding));
}

/* Front ends match notebooks to kernels by path, so even an admin's must not be offered another
 * owner's "Untitled.ipynb". */
static bool is_own(const struct binding *binding, const struct owner *caller)
{
    return binding->owner == caller && binding_is_visible(binding, caller);
}

static size_t count_bindings(const struct registry *registry, const struct owner *caller)
{
    const struct binding *binding;
    size_t count = 0;

    TAILQ_FOREACH (binding, &registry->bindings, entry)
        count += binding->owner == caller;
    return count;
}

static struct binding *find_by_path(struct registry *registry, const struct owner *caller,
                                    const char *path)
{
    struct binding *binding;

    TAILQ_FOREACH (binding, &registry->bindings, entry) {
        if (strcmp(binding->path, path) == 0 && is_own(binding, caller))
            return binding;
    }
    return NULL;
}

static bool create_binding(const struct call *call, struct error *err)
{
    struct registry *registry = call->front;
    struct wish wish;

    if (!read_wish(call->body, &wish, err))
        return false;
    if (!wish.path || !wish.type)
        return error_set(err, ERROR_INVALID, "\"%s\" is missing", wish.path ? "type" : "path");

    struct binding *binding = find_by_path(registry, call->caller, wish.path);
    json_t *existing =
        binding ? binding_model(binding) : sleepers_find_path(registry, call->caller, wish.path);
    if (existing)
        return registry_answer_created(call, "sessions", existing);

    bool is_handled;
    if (wish.kernel_id && !sleepers_wake(call, wish.kernel_id, create_binding, &is_handled, err))
        return is_handled;
    if (count_bindings(registry, call->caller) >= MAX_BINDINGS)
        return error_set(err, ERROR_OVER_QUOTA, "this token already has %d sessions", MAX_BINDINGS);

    AUTO_FREE char *document = workspace_choice_document(wish.path, wish.name);
    struct pending *building = NULL;
    struct served *served =
        wish.kernel_id ? registry_find_kernel(registry, call->caller, wish.kernel_id, err)
                       : start_beside(call, wish.spec_name, wish.path,
                                      workspace_choice_for_kernel(call, document), &building, err);
    if (!served)
        return later_answer(call, building, (struct later){.again = create_binding});
    binding = registry_bind(registry, call->caller, served);
    grant(binding, &wish);
    if (!wish.kernel_id)
        return later_answer(call, served_await_start(served),
                            (struct later){.answer = answer_started, .subject = binding->id.text});
    return registry_answer_created(call, "sessions", binding_model(binding));
}

static void swap_kernel(struct binding *binding, struct served *served, const struct owner *caller)
{
    struct served *old = binding->served;
    const struct binding *other;

    binding->served = served;
    if (served != old) {
        registry_store(served->registry, old->kernel);
        registry_store(served->registry, served->kernel);
    }
    TAILQ_FOREACH (other, &served->registry->bindings, entry) {
        if (other->served == old)
            return;
    }
    served_discard(old, caller, "its notebook changed to another kernel");
}

static bool answer_replaced(const struct call *call, const struct outcome *outcome,
                            struct error *err)
{
    struct served *served =
        registry_find_kernel(call->front, call->caller, kernel_id(outcome->kernel), err);

    if (!served)
        return false;

    struct binding *binding =
        registry_find_binding(call->front, call->caller, call->params[0], err);
    if (!binding) {
        served_discard(served, call->caller, "its notebook was closed");
        return false;
    }
    swap_kernel(binding, served, call->caller);
    http_respond_json(call->request, 200, binding_model(binding));
    return true;
}

static bool change_binding(const struct call *call, struct error *err)
{
    bool is_handled;

    if (!sleepers_wake(call, call->params[0], change_binding, &is_handled, err))
        return is_handled;

    struct registry *registry = call->front;
    struct binding *binding = registry_find_binding(registry, call->caller, call->params[0], err);
    struct wish wish;

    if (!binding || !read_wish(call->body, &wish, err))
        return false;

    if (wish.kernel_id && !sleepers_wake(call, wish.kernel_id, change_binding, &is_handled, err))
        return is_handled;

    bool starts = wish.spec_name && !wish.kernel_id;
    const char *path = wish.path ?: binding->path;
    struct served *served = binding->served;
    struct pending *building = NULL;
    if (starts)
        served = start_beside(call, wish.spec_name, path, keep_workspace(call, binding, path),
                              &building, err);
    else if (wish.kernel_id)
        served = registry_find_kernel(registry, call->caller, wish.kernel_id, err);
    if (!served)
        return later_answer(call, building, (struct later){.again = change_binding});

    grant(binding, &wish);
    if (starts)
        return later_answer(call, served_await_start(served),
                            (struct later){.answer = answer_replaced});
    swap_kernel(binding, served, call->caller);
    http_respond_json(call->request, 200, binding_model(binding));
    return true;
}

static bool list_bindings(const struct call *call, struct error *err)
{
    const struct registry *registry = call->front;
    const struct binding *binding;
    json_t *models = json_array();

    TAILQ_FOREACH (binding, &registry->bindings, entry) {
        if (is_own(binding, call->caller))
            json_array_append_new(models, binding_model(binding));
    }
    sleepers_list_bindings(registry, call->caller, models);
    http_respond_json(call->request, 200, models);
    return true;
}

static bool get_binding(const struct call *call, struct error *err)
{
    const struct binding *binding =
        registry_find_binding(call->front, call->caller, call->params[0], err);
    AUTO_SLEEPER struct sleeper sleeper = {0};

    if (!binding && !sleeper_find_binding(call->front, call->caller, call->params[0], &sleeper))
        return false;
    http_respond_json(call->request, 200,
                      binding ? binding_model(binding) : sleeper_binding_model(&sleeper));
    return true;
}

static bool delete_binding(const struct call *call, struct error *err)
{
    const struct binding *binding =
        registry_find_binding(call->front, call->caller, call->params[0], err);
    AUTO_SLEEPER struct sleeper sleeper = {0};

    if (binding)
        return served_delete(binding->served, call, "a client closed its notebook", err);
    return sleeper_find_binding(call->front, call->caller, call->params[0], &sleeper) &&
           sleeper_delete(call, &sleeper, delete_binding, err);
}

const struct route binding_routes[] = {
    {"GET", "/api/sessions", 0, list_bindings, &as_whole_list},
    {"POST", "/api/sessions", ROUTE_JSON, create_binding, &as_new_binding},
    {"GET", "/api/sessions/{id}", 0, get_binding, &by_id},
    {"PATCH", "/api/sessions/{id}", ROUTE_JSON, change_binding, &by_id},
    {"DELETE", "/api/sessions/{id}", 0, delete_binding, &by_id},
    {0},
};
