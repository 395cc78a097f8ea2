/* Adds kernels to a session, and forgets them. */

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "sessions/executions/runner.h"
#include "sessions/kernel/handover.h"
#include "sessions/kernelspec/catalog.h"
#include "sessions/policy/secrets.h"
#include "sessions/session/pool.h"
#include "sessions/session/session_state.h"
#include "sessions/store/audit.h"

struct kernel *session_kernel_at(const struct session *session, size_t index)
{
    return index < session->kernel_count ? session->kernels[index] : NULL;
}

struct kernel *session_kernel_by_number(const struct session *session, uint32_t number)
{
    for (size_t i = 0; i < session->kernel_count; i++) {
        if (kernel_number(session->kernels[i]) == number)
            return session->kernels[i];
    }
    return session->spare && kernel_number(session->spare) == number ? session->spare : NULL;
}

void session_forget_kernel(struct session *session, struct kernel *kernel)
{
    size_t kept = 0;

    if (session->spare == kernel)
        session->spare = NULL;
    for (size_t i = 0; i < session->kernel_count; i++) {
        if (session->kernels[i] != kernel)
            session->kernels[kept++] = session->kernels[i];
    }
    session->kernel_count = kept;
    session_free_when_empty(session);
}

static bool has_room(const struct session *session, struct error *err)
{
    if (session->ending)
        return error_set(err, ERROR_CONFLICT, "the session is ending");
    if (session->kernel_count == CONTROL_MAX_KERNELS)
        return error_set(err, ERROR_CONFLICT, "a session has at most %d kernels",
                         CONTROL_MAX_KERNELS);
    if (session->is_inherited)
        return true;
    if (!session->spare &&
        start_queue_length_of(session->services->start_queue, session->record.owner) >=
            session->services->max_starts_per_owner)
        return error_set(err, ERROR_UNAVAILABLE,
                         "too many of this token's kernels are starting (max_waiting)");
    return session_check_awake(session, err);
}

/* Returns the kernelspec, and fills `launch`. */
static struct kernelspec *plan(const struct session *session, const char *id,
                               const struct kernel_request *request, struct launch *launch,
                               struct error *err)
{
    AUTO_STRINGS struct string_list env = {0};

    if (!has_room(session, err) ||
        !json_field_variables(session->record.settings, "env", &env, err))
        return NULL;
    if (request->env)
        string_list_merge_variables(&env, request->env);
    string_list_set_variable(&env, "KERNEL_ID", id);

    struct kernelspec *spec = catalog_load(session->profile, request->spec_name, err);
    if (spec &&
        launch_plan(launch, spec, session->profile, &session->limits, &env,
                    request->cwd ? request->cwd : JAIL_HOME, err) &&
        secrets_check(&session->services->secrets, &launch->mounts, err))
        return spec;
    kernelspec_free(spec);
    return NULL;
}

struct kernel *session_add_spare(struct session *session, const char *spec_name, struct error *err)
{
    CLEANUP(launch_clear) struct launch launch = {0};
    struct uuid id = uuid_new();
    struct kernelspec *spec =
        plan(session, id.text, &(struct kernel_request){.spec_name = spec_name}, &launch, err);

    if (spec)
        session->spare = kernel_new(session, id.text, ++session->last_kernel_number, spec, &launch);
    return session->spare;
}

/* Takes over `spec`, and from `launch` what it needs. */
static struct kernel *claim_or_start(struct session *session, const char *id,
                                     struct kernelspec *spec, struct launch *launch)
{
    struct kernel *spare = session->spare;

    if (spare && !kernel_is_leaving(spare) && handover_begin(spare, launch)) {
        kernelspec_free(spec);
        kernel_claim_spare(spare, launch);
        return TAKE(session->spare);
    }
    if (spare)
        kernel_discard(spare);
    return kernel_new(session, id, ++session->last_kernel_number, spec, launch);
}

static void enlist(struct session *session, struct kernel *kernel)
{
    const struct services *services = session->services;

    session->kernels[session->kernel_count++] = kernel;
    runner_follow_kernel(session->runner, kernel);
    if (services->on_kernel)
        services->on_kernel(kernel, services->on_kernel_context);
}

struct kernel *session_inherit_kernel(struct session *session, const char *id, uint32_t number,
                                      const struct kernel_request *request, struct error *err)
{
    CLEANUP(launch_clear) struct launch launch = {0};
    struct kernelspec *spec = plan(session, id, request, &launch, err);

    if (!spec)
        return NULL;
    command_table_meet_kernel(session->table, &launch);

    struct kernel *kernel = kernel_inherit(session, id, number, spec, &launch);
    enlist(session, kernel);
    return kernel;
}

struct kernel *session_add_kernel(struct session *session, const struct kernel_request *request,
                                  struct error *err)
{
    struct services *services = session->services;
    CLEANUP(launch_clear) struct launch launch = {0};
    bool is_first = session->kernel_count == 0;
    AUTO_FREE char *id =
        alloc_string(is_first && session->spare ? kernel_id(session->spare) : uuid_new().text);
    struct kernelspec *spec = plan(session, id, request, &launch, err);

    if (!spec)
        return NULL;
    log_info(session->record.id.text, "starting kernel %s (%s)", id, spec->name);
    if (is_first)
        pool_stock(services->pool, session->profile, spec->name);
    command_table_meet_kernel(session->table, &launch);

    struct kernel *kernel = claim_or_start(session, id, spec, &launch);
    kernel_audit(kernel, NULL, "kernel_start");
    enlist(session, kernel);
    session_note(session);
    return kernel;
}
