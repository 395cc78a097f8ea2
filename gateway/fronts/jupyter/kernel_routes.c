#include <stdlib.h>
#include <sys/param.h>

#include "gateway/fronts/common/later.h"
#include "gateway/fronts/jupyter/awaited.h"
#include "gateway/fronts/jupyter/events.h"
#include "gateway/fronts/jupyter/placements.h"
#include "gateway/fronts/jupyter/recovery.h"
#include "gateway/fronts/jupyter/routes.h"
#include "gateway/fronts/jupyter/sleepers.h"
#include "gateway/fronts/jupyter/workspace_choice.h"
#include "gateway/http/response.h"
#include "gateway/server/version.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"

/* Clients choose their behaviour by jupyter_server's version; this is the API that we follow. */
#define JUPYTER_SERVER_VERSION "2.17.0"

enum {
    BUILD_WAIT_S = 10 /* then the kernel is announced as starting */
};

static bool get_version(const struct call *call, struct error *err)
{
    http_respond_json(call->request, 200,
                      json_pack("{ss ss}", "version", JUPYTER_SERVER_VERSION, "cellblock_version",
                                CELLBLOCK_VERSION));
    return true;
}

static bool get_status(const struct call *call, struct error *err)
{
    const struct registry *registry = call->front;
    const struct served *served;
    int64_t last_activity_us = registry->started_us;
    json_int_t kernels = 0;
    json_int_t connections = 0;

    TAILQ_FOREACH (served, &registry->kernels, entry) {
        if (!served_is_visible(served, call->caller))
            continue;
        if (kernel_last_activity_us(served->kernel) > last_activity_us)
            last_activity_us = kernel_last_activity_us(served->kernel);
        kernels++;
        connections += (json_int_t)ws_clients_connections(served->ws_clients);
    }
    http_respond_json(call->request, 200,
                      json_pack("{ss ss sI sI}", "started", clock_format(registry->started_us).text,
                                "last_activity", clock_format(last_activity_us).text, "kernels",
                                kernels, "connections", connections));
    return true;
}

static bool list_kernels(const struct call *call, struct error *err)
{
    const struct registry *registry = call->front;
    const struct served *served;
    json_t *models = json_array();

    TAILQ_FOREACH (served, &registry->kernels, entry) {
        if (served_is_visible(served, call->caller))
            json_array_append_new(models, served_model(served));
    }
    awaited_list(registry, call->caller, models);
    sleepers_list_kernels(registry, call->caller, models);
    http_respond_json(call->request, 200, models);
    return true;
}

/* Other names are dropped, as Kernel Gateway drops them: a front's PATH or HOME would only break
 * a kernel on another machine. */
static bool read_kernel_variables(const json_t *body, struct string_list *env, struct error *err)
{
    AUTO_STRINGS struct string_list all = {0};

    if (!json_field_variables(body, "env", &all, err))
        return false;
    for (size_t i = 0; i < all.count; i++) {
        if (bytes_starts_with(bytes_of(all.items[i]), "KERNEL_"))
            string_list_add(env, all.items[i]);
    }
    return true;
}

static bool answer_started(const struct call *call, const struct outcome *outcome,
                           struct error *err)
{
    const struct served *served =
        registry_find_kernel(call->front, call->caller, kernel_id(outcome->kernel), err);

    return served && registry_answer_created(call, "kernels", served_model(served));
}

static void choose_workspace(const struct call *call, struct start_request *request)
{
    const char *variable = string_list_variable(request->env, "KERNEL_WORKSPACE");
    const char *path = request->directory;
    bool is_notebook = workspace_choice_is_notebook(path);

    if (variable && variable[0])
        return;
    request->workspace = workspace_choice_for_kernel(call, is_notebook ? path : NULL);

    /* A path of the contents is relative to their root, even with a slash in front. */
    if (request->workspace && is_notebook)
        request->directory += strspn(path, "/");
}

/* `env` must outlast the request. */
static bool read_start(const struct call *call, struct string_list *env,
                       struct start_request *request, struct error *err)
{
    *request = (struct start_request){
        .env = env, .owner = call->caller, .profile = workspace_choice_profile(call->request)};
    if (!json_field_string(call->body, "name", &request->spec_name, err) ||
        !json_field_string(call->body, "path", &request->directory, err) ||
        !read_kernel_variables(call->body, env, err))
        return false;
    choose_workspace(call, request);
    if (!request->directory)
        request->directory = string_list_variable(env, "KERNEL_WORKING_DIR");

    /* jupyter_server says how long it will wait, and the kernel has yet to start after the build.
     */
    long patience_s = strtol(string_list_variable(env, "KERNEL_LAUNCH_TIMEOUT") ?: "", NULL, 10);
    request->wait_s = patience_s > 0 ? MIN(patience_s / 4 + 1, BUILD_WAIT_S) : BUILD_WAIT_S;
    return true;
}

static void announce_if_late(const struct call *call, const struct outcome *outcome)
{
    AUTO_STRINGS struct string_list env = {0};
    struct start_request request;
    struct error err = *outcome->failure;
    const struct awaited *awaited = outcome->is_late && read_start(call, &env, &request, &err)
                                        ? awaited_new(call->front, &request, &err)
                                        : NULL;

    if (awaited)
        registry_answer_created(call, "kernels", awaited_model(awaited));
    else
        http_respond_error(call->request, &err);
}

static bool create_kernel(const struct call *call, struct error *err)
{
    AUTO_STRINGS struct string_list env = {0};
    struct pending *building = NULL;
    struct start_request request;

    if (!read_start(call, &env, &request, err))
        return false;
    request.building = &building;

    struct pending *stopping = registry_await_joinable(call->front, &request);
    if (stopping)
        return later_answer(call, stopping, (struct later){.again = create_kernel});

    struct served *served = registry_start(call->front, &request, err);
    if (!served)
        return later_answer(call, building,
                            (struct later){.again = create_kernel, .refuse = announce_if_late});

    /* A second name may be deleted at any moment, so nothing waits on it. */
    if (served->stake == STAKE_NONE)
        return registry_answer_created(call, "kernels", served_model(served));
    return later_answer(call, served_await_start(served), (struct later){.answer = answer_started});
}

static bool get_kernel(const struct call *call, struct error *err)
{
    struct awaited *awaited = awaited_find(call->front, call->caller, call->params[0]);
    struct served *served = registry_find_kernel(call->front, call->caller, call->params[0], err);
    AUTO_SLEEPER struct sleeper sleeper = {0};

    if (awaited) {
        http_respond_json(call->request, 200, awaited_model(awaited));
        return true;
    }
    if (!served && !sleeper_find_kernel(call->front, call->caller, call->params[0], &sleeper))
        return false;
    http_respond_json(call->request, 200, served ? served_model(served) : sleeper_model(&sleeper));
    return true;
}

static bool delete_kernel(const struct call *call, struct error *err)
{
    struct awaited *awaited = awaited_find(call->front, call->caller, call->params[0]);
    struct served *served = registry_find_kernel(call->front, call->caller, call->params[0], err);
    AUTO_SLEEPER struct sleeper sleeper = {0};

    if (awaited) {
        awaited_free(awaited);
        http_respond_empty(call->request, 204);
        return true;
    }
    if (served)
        return served_delete(served, call, "a client deleted its kernel", err);
    return sleeper_find_kernel(call->front, call->caller, call->params[0], &sleeper) &&
           sleeper_delete(call, &sleeper, delete_kernel, err);
}

static bool interrupt_kernel(const struct call *call, struct error *err)
{
    struct awaited *awaited = awaited_find(call->front, call->caller, call->params[0]);
    struct served *served = registry_find_kernel(call->front, call->caller, call->params[0], err);
    AUTO_SLEEPER struct sleeper sleeper = {0};

    if (awaited)
        awaited_interrupt(awaited);
    else if (served
                 ? !ops_interrupt(kernel_session(served->kernel), call->caller, served->kernel, err)
                 : !sleeper_find_kernel(call->front, call->caller, call->params[0], &sleeper))
        return false;
    if (served)
        events_tell_of_kernel(served, KERNEL_ACTION_INTERRUPT);
    http_respond_empty(call->request, 204);
    return true;
}

static bool answer_restarted(const struct call *call, const struct outcome *outcome,
                             struct error *err)
{
    const struct served *served =
        registry_find_kernel(call->front, call->caller, call->params[0], err);

    if (served)
        events_tell_of_kernel(served, KERNEL_ACTION_RESTART);
    return get_kernel(call, err);
}

static bool restart_kernel(const struct call *call, struct error *err)
{
    struct awaited *awaited = awaited_find(call->front, call->caller, call->params[0]);
    bool is_handled;

    if (awaited) {
        awaited_restart(awaited);
        return get_kernel(call, err);
    }
    if (!sleepers_wake(call, call->params[0], restart_kernel, &is_handled, err))
        return is_handled;

    struct registry *registry = call->front;
    struct served *served = registry_find_kernel(registry, call->caller, call->params[0], err);
    struct session *session = served ? kernel_session(served->kernel) : NULL;

    return served && ops_restart(session, call->caller, served->kernel, err) &&
           later_answer(
               call, ops_await_ready(registry->manager, session, served->kernel, OPS_READY_WAIT_S),
               (struct later){.answer = answer_restarted});
}

static bool open_channels(const struct call *call, struct error *err)
{
    struct awaited *awaited = awaited_find(call->front, call->caller, call->params[0]);
    bool is_handled;

    if (awaited)
        return awaited_admit(awaited, call, err);
    if (!sleepers_wake(call, call->params[0], open_channels, &is_handled, err))
        return is_handled;

    struct served *served = registry_find_kernel(call->front, call->caller, call->params[0], err);

    if (!served || !ws_clients_admit(
                       served->ws_clients, call->request, call->caller,
                       (size_t)session_limits(kernel_session(served->kernel))->message_bytes, err))
        return false;
    registry_store(served->registry, served->kernel);
    return true;
}

const struct route kernel_routes[] = {
    {"GET", "/api", ROUTE_PUBLIC, get_version, NULL},
    {"GET", "/api/status", 0, get_status, &as_total_status},
    {"GET", "/api/kernels", 0, list_kernels, &as_whole_list},
    {"POST", "/api/kernels", ROUTE_JSON, create_kernel, &as_new_kernel},
    {"GET", "/api/kernels/{id}", 0, get_kernel, &by_id},
    {"DELETE", "/api/kernels/{id}", 0, delete_kernel, &by_id},
    {"POST", "/api/kernels/{id}/interrupt", 0, interrupt_kernel, &by_id},
    {"POST", "/api/kernels/{id}/restart", 0, restart_kernel, &by_id},
    {"GET", "/api/kernels/{id}/channels", 0, open_channels, &by_id},
    {0},
};
