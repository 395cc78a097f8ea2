#include "gateway/fronts/v1/session_model.h"

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "sessions/environment/public.h"
#include "sessions/kernel/public.h"
#include "sessions/kernelspec/public.h"

static json_t *kernel_model(struct kernel *kernel)
{
    const struct starter *start = kernel_starter(kernel);
    const struct death *death = kernel_death(kernel);

    return json_pack(
        "{ss ss ss ss? so? so?}", "id", kernel_id(kernel), "name", kernel_spec(kernel)->name,
        "state", kernel_state(kernel), "started_from", start->source, "cold_reason",
        start->why_cold ? json_lossy_string(start->why_cold) : NULL, "last_death",
        death ? json_pack("{ss ss}", "reason", death->reason, "message", death->text) : NULL);
}

const char *v1_session_state(const struct session *session)
{
    const struct kernel *first = session_kernel_at(session, 0);
    const char *state = first ? kernel_state(first) : "idle";
    const struct kernel *kernel;

    if (session_is_saving(session))
        return "busy";
    if (session_is_paused(session))
        return "paused";
    if (session_is_waking(session) || strcmp(state, "restarting") == 0)
        return "starting";
    for (size_t i = 1; strcmp(state, "idle") == 0 && (kernel = session_kernel_at(session, i));
         i++) {
        if (kernel_is_busy(kernel))
            return "busy";
    }
    return state;
}

static json_t *live_members(const struct session *session)
{
    const struct kernel *first = session_kernel_at(session, 0);
    struct kernel *kernel;
    json_t *kernels = json_array();

    for (size_t i = 0; (kernel = session_kernel_at(session, i)); i++)
        json_array_append_new(kernels, kernel_model(kernel));
    return json_pack("{ss ss? so so so so}", "state", v1_session_state(session), "kernel_id",
                     first ? kernel_id(first) : NULL, "kernels", kernels, "usage",
                     session_usage(session), "enforcement", session_enforcement(session), "network",
                     session_network(session));
}

static json_t *list_gpus(const struct session *session)
{
    const json_t *gpus = session ? sandbox_jail(session_sandbox(session))->gpus : NULL;

    return json_incref(json_object_get(gpus, "names")) ?: json_array();
}

static json_t *setting_or_empty(const struct record *record, const char *key)
{
    json_t *value = json_object_get(record->settings, key);

    return value ? json_incref(value) : json_object();
}

json_t *v1_session_model(const struct record *record, const struct session *session)
{
    json_t *model = json_pack(
        "{ss ss ss? sn s[] ss? ss ss? so sn sn sn so ss ss so? ss?}", "id", record->id.text,
        "state", "stopped", "kernel", record_setting(record, "kernel"), "kernel_id", "kernels",
        "profile", record_setting(record, "profile"), "owner", record->owner, "workspace",
        record->workspace, "limits", setting_or_empty(record, "limits"), "usage", "enforcement",
        "network", "metadata", setting_or_empty(record, "metadata"), "created_at",
        clock_format(record->created_us).text, "last_activity_at",
        clock_format(record->last_activity_us).text, "stop_reason",
        record->stop_reason ? json_lossy_string(record->stop_reason) : NULL, "forked_from",
        record_setting(record, "forked_from"));

    json_object_set_new(
        model, "isolation",
        json_string(record_setting(record, "isolation") ?: isolation_name(ISOLATION_JAIL)));
    json_object_set_new(model, "gpus", list_gpus(session));
    json_object_set_new(model, "secrets",
                        sealed_secrets_describe(json_object_get(record->settings, VAULT_SETTING),
                                                session ? session_profile(session) : NULL));
    json_object_update_new(model,
                           environment_describe(json_object_get(record->settings, "environment")));
    json_object_set_new(model, "saved", (session ? NULL : saved_model(record)) ?: json_null());
    json_object_set(model, "last_disk_mb",
                    (session ? NULL : json_object_get(record->settings, "last_disk_mb"))
                        ?: json_null());
    if (session)
        json_object_update_new(model, live_members(session));
    return model;
}

bool v1_read_session_filter(const struct call *call, struct record_filter *filter,
                            struct error *err)
{
    const char *state = http_request_query(call->request, "state") ?: "all";

    *filter = (struct record_filter){.owner = call->caller->is_admin ? NULL : call->caller->name,
                                     .only_running = strcmp(state, "running") == 0,
                                     .only_stopped = strcmp(state, "stopped") == 0};
    return filter->only_running || filter->only_stopped || strcmp(state, "all") == 0 ||
           error_set(err, ERROR_INVALID, "\"state\" must be running, stopped or all");
}

static char *choose_spec(const struct call *call, const struct profile *profile, struct error *err)
{
    const struct v1 *v1 = call->front;
    const char *name = NULL;

    if (!json_field_string(call->body, "kernel", &name, err))
        return NULL;
    if (!name)
        return catalog_default(profile, v1->options->default_kernel);
    if (strcasecmp(name, "sql") == 0)
        return alloc_string("sql");
    return catalog_resolve(profile, name, v1->options->default_kernel, err);
}

/* `profile` is the one to take if the body names none, and may be NULL. */
static bool read_request(const struct call *call, const char *profile,
                         struct session_request *request, struct error *err)
{
    const struct v1 *v1 = call->front;
    AUTO_STRINGS struct string_list checked = {0};

    if (!json_field_string(call->body, "profile", &profile, err) ||
        !json_field_string(call->body, "workspace", &request->workspace, err) ||
        !json_field_object(call->body, "limits", &request->limits, err) ||
        !json_field_object(call->body, "network", &request->network, err) ||
        !json_field_object(call->body, "secrets", &request->secrets, err) ||
        !json_field_object(call->body, "metadata", &request->metadata, err) ||
        !json_field_object(call->body, "env", &request->env, err) ||
        !json_field_variables(call->body, "env", &checked, err))
        return false;
    request->profile = owner_choose_profile(call->caller, v1->options->profiles, profile, err);
    return request->profile != NULL;
}

struct session *v1_create_session(const struct call *call, const struct idempotency *idempotency,
                                  struct pending **building, struct error *err)
{
    const struct v1 *v1 = call->front;
    struct session_request request = {.owner = call->caller,
                                      .kernel = v1->options->default_kernel,
                                      .idempotency = *idempotency,
                                      .is_provisional = true};

    if (!read_request(call, NULL, &request, err) ||
        !json_field_string(call->body, "kernel", &request.kernel, err) ||
        !ops_provide(v1->manager, &request, (struct provide_plan){.wishes = call->body}, building,
                     err))
        return NULL;

    AUTO_FREE char *kernel = choose_spec(call, request.profile, err);
    struct session *session = NULL;

    request.kernel = kernel;
    if (kernel)
        session = ops_create(v1->manager, &request, NULL, err);

    /* It is a field that is wrong, not the URL. */
    if (!session && err->kind == ERROR_NOT_FOUND) {
        err->kind = ERROR_INVALID;
        error_wrap(err, "\"kernel\"");
    }
    return session;
}

struct pending *v1_create_from_snapshot(const struct call *call,
                                        const struct idempotency *idempotency,
                                        struct pending **building, struct error *err)
{
    static const char *const keys[] = {"snapshot", "profile", "limits",  "env",
                                       "metadata", "network", "secrets", NULL};
    const struct v1 *v1 = call->front;
    struct session_request request = {.owner = call->caller, .idempotency = *idempotency};
    AUTO_RECORD struct record snapshot = {0};
    const char *name = NULL;

    if (!json_field_only(call->body, keys, err)) {
        error_wrap(err, "with \"snapshot\"");
        return NULL;
    }
    return json_field_string(call->body, "snapshot", &name, err) &&
                   snapshot_find(v1->manager, call->caller->name, name, &snapshot, err) &&
                   read_request(call, record_setting(&snapshot, "profile"), &request, err)
               ? ops_create_from_snapshot(v1->manager, &snapshot, &request,
                                          (struct provide_plan){0}, building, err)
               : NULL;
}
