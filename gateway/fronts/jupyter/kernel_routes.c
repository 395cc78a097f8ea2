#include "gateway/fronts/jupyter/placements.h"
#include "gateway/fronts/jupyter/recovery.h"
#include "gateway/fronts/jupyter/routes.h"
#include "gateway/http/response.h"
#include "gateway/server/version.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "sessions/executions/runner.h"
#include "sessions/store/audit.h"

/* Clients choose their behaviour by jupyter_server's version; this is the API that we follow. */
#define JUPYTER_SERVER_VERSION "2.17.0"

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

static void answer_created(const struct kernel_wait *wait)
{
    const struct served *served = wait->context;
    AUTO_FREE char *location =
        alloc_format("%s/api/kernels/%s", served->registry->base_url, served->id);

    http_response_header(wait->request, "Location", location);
    http_respond_json(wait->request, 201, served_model(served));
}

static bool create_kernel(const struct call *call, struct error *err)
{
    AUTO_STRINGS struct string_list env = {0};
    struct start_request request = {.env = &env, .owner = call->caller};

    if (!json_field_string(call->body, "name", &request.spec_name, err) ||
        !json_field_string(call->body, "path", &request.directory, err) ||
        !read_kernel_variables(call->body, &env, err))
        return false;
    if (!request.directory)
        request.directory = string_list_variable(&env, "KERNEL_WORKING_DIR");

    struct served *served = registry_start(call->front, &request, err);
    if (!served)
        return false;
    served_await_start(served, call->request, NULL, answer_created);
    return true;
}

static bool get_kernel(const struct call *call, struct error *err)
{
    struct served *served = registry_find_kernel(call->front, call->caller, call->params[0], err);

    if (!served)
        return false;
    http_respond_json(call->request, 200, served_model(served));
    return true;
}

static bool delete_kernel(const struct call *call, struct error *err)
{
    struct served *served = registry_find_kernel(call->front, call->caller, call->params[0], err);

    if (!served)
        return false;
    served_audit_delete(served, call->caller->name);
    served_delete(served, "a client deleted its kernel", call->request);
    return true;
}

static bool interrupt_kernel(const struct call *call, struct error *err)
{
    struct served *served = registry_find_kernel(call->front, call->caller, call->params[0], err);

    if (!served)
        return false;
    kernel_audit(served->kernel, call->caller->name, "kernel_interrupt");
    kernel_interrupt(served->kernel);
    http_respond_empty(call->request, 204);
    return true;
}

static void answer_restarted(const struct kernel_wait *wait)
{
    struct error err;
    struct served *served = registry_find_kernel(wait->context, NULL, wait->subject.text, &err);

    if (served)
        http_respond_json(wait->request, 200, served_model(served));
    else
        http_respond_error(wait->request, &err);
}

static bool restart_kernel(const struct call *call, struct error *err)
{
    struct served *served = registry_find_kernel(call->front, call->caller, call->params[0], err);

    if (!served)
        return false;
    kernel_audit(served->kernel, call->caller->name, "kernel_restart");
    runner_note_restart(session_runner(kernel_session(served->kernel)), served->kernel);
    kernel_restart(served->kernel);

    struct kernel_wait wait = {.request = call->request,
                               .kernel = served->kernel,
                               .context = served->registry,
                               .on_ready = answer_restarted};
    memcpy(wait.subject.text, served->id, sizeof(wait.subject.text));
    kernel_wait_until_ready(served->registry->loop, &wait);
    return true;
}

static bool open_channels(const struct call *call, struct error *err)
{
    struct served *served = registry_find_kernel(call->front, call->caller, call->params[0], err);

    if (!served || !ws_clients_admit(served->ws_clients, call->request, call->caller, err))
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
