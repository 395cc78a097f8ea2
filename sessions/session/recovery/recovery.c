#include "sessions/session/recovery/recovery.h"

#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "sessions/executions/public.h"
#include "sessions/kernel/public.h"
#include "sessions/policy/public.h"
#include "sessions/session/private.h"
#include "sessions/store/public.h"

/* The config may have changed, and with it the secrets. */
static bool check_jail(const struct manager *manager, const struct jail_plan *jail,
                       struct error *err)
{
    if ((jail->host_id == 0) != (geteuid() != 0))
        return error_set(err, ERROR_FORBIDDEN, "another user's gateway started it");
    return secrets_check_jail(&manager->secrets, jail, err);
}

/* A new {"allow"}. Rules that the profile no longer grants give way to none at all. */
static json_t *choose_network(const char *id, const struct stored_session *stored,
                              const struct profile *profile)
{
    AUTO_EGRESS_RULES struct egress_rules rules = {0};
    struct error err;

    if (network_policy_grant(&profile->network, stored->network, &rules, &err))
        return json_incref(stored->network);
    log_warning(id, "it loses its network: %s", err.message);
    return json_pack("{s[]}", "allow");
}

static struct session *rebuild(struct manager *manager, const struct adoption_options *options,
                               const char *id, const struct stored_session *stored,
                               struct error *err)
{
    AUTO_RECORD struct record record = {0};

    if (!record_load(manager->store, id, &record, err) ||
        !check_jail(manager, &stored->sandbox.jail, err))
        return NULL;

    struct profile *profile =
        profiles_find(options->profiles, record_setting(&record, "profile"), err);
    profile = environments_recover(manager->environments, profile,
                                   json_object_get(record.settings, "environment"), err);
    if (!profile)
        return NULL;

    struct limits limits = profile->limits;
    if (!limits_read(&limits, json_object_get(record.settings, "limits"), err))
        return NULL;

    AUTO_JSON json_t *network = choose_network(id, stored, profile);
    struct owner *known = options->find_owner(record.owner, options->context);
    struct session_request request = {.profile = profile,
                                      .owner = known ? owner_retain(known)
                                                     : owner_new(record.owner, false),
                                      .network = network};
    struct session *session =
        session_new(manager, &request, &limits, &record, &stored->sandbox, err);

    if (session)
        session_open(session, &request, &limits, &record);
    owner_release(request.owner);
    return session;
}

static bool recover_kernel(struct session *session, json_t *json, struct error *err)
{
    AUTO_STRINGS struct string_list env = {0};
    struct kernel_request request = {.env = &env};
    const char *id, *source = NULL, *why_cold = NULL, *death = NULL;
    json_int_t number;

    if (json_unpack(json, "{ss sI ss ss s?s s?s s?s}", "id", &id, "number", &number, "spec",
                    &request.spec_name, "cwd", &request.cwd, "source", &source, "why_cold",
                    &why_cold, "untold_death", &death) < 0)
        return error_set(err, ERROR_FAILED, "its record is damaged");

    struct kernel *kernel =
        json_field_strings(json, "env", &env, err)
            ? kernel_set_recover(session->kernels, id, (uint32_t)number, &request, err)
            : NULL;
    if (kernel)
        starter_restore_source(kernel_starter(kernel), source, why_cold);
    if (kernel && death)
        kernel_restore_untold_death(kernel, death);
    return kernel != NULL;
}

/* Fails only if there were kernels, and none is left. */
static bool recover_kernels(struct session *session, const struct stored_session *stored,
                            struct error *err)
{
    kernel_set_reserve_number(session->kernels, (uint32_t)stored->last_kernel_number);
    for (size_t i = 0; i < json_array_size(stored->kernels); i++) {
        if (!recover_kernel(session, json_array_get(stored->kernels, i), err))
            log_warning(session_id(session), "a kernel cannot be adopted: %s", err->message);
    }
    return kernel_set_count(session->kernels) > 0 || json_array_size(stored->kernels) == 0;
}

static void settle(struct session *session)
{
    struct error err;

    session_enter(session, sandbox_is_paused(session->sandbox) ? SESSION_PAUSED : SESSION_RUNNING);
    sandbox_restore_pause(session->sandbox);
    sandbox_restore_limits(session->sandbox);
    stored_session_save(session);
    for (size_t i = 0; i < kernel_set_count(session->kernels); i++)
        kernel_settle(kernel_set_at(session->kernels, i));
    if (session->loose_seed.text[0] && kernel_set_count(session->kernels) > 0)
        seed_forsake(kernel_set_at(session->kernels, 0), session->sandbox, session->loose_seed);
    saved_tidy(session->manager, &session->record);
    if (!waking_begin(session, &err))
        alloc_replace(&session->deferred_end, err.message);
    runner_recovery_end(session->runner, true);
    command_table_settle(session->commands);
    log_info(session_id(session), "adopted");
    audit_record(audit_on(session_record(session), NULL), "session_adopt", NULL);
    if (session->deferred_end)
        session_end(session, session->deferred_end);
}

struct session *session_recovery_begin(struct manager *manager,
                                       const struct adoption_options *options, const char *id,
                                       const struct stored_session *stored, struct error *err)
{
    bool has_shim = stored->sandbox.marks.shim.pid != 0;
    struct session *session = rebuild(manager, options, id, stored, err);

    if (!session)
        return NULL;
    session_enter(session, SESSION_RECOVERING);
    templates_distrust(manager->sandboxes.templates, &sandbox_jail(session->sandbox)->mounts);
    checkpoint_list_recover(&session->checkpoints, manager, session_owner(session),
                            stored->checkpoints);
    if (stored->loose_seed && uuid_is_valid(stored->loose_seed))
        session->loose_seed = uuid_of(stored->loose_seed);
    if (!recover_kernels(session, stored, err) || !runner_recovery_begin(session->runner, err) ||
        !command_table_recover(session->commands, err) ||
        (has_shim && !sandbox_adopt(session->sandbox, &stored->sandbox.marks, err)))
        session_recovery_give_up(session, err->message);
    else if (!has_shim)
        settle(session);
    return session;
}

void session_recovery_take_event(struct session *session, const struct frame *event)
{
    const struct frame_header *header = &event->header;
    const struct kernel *kernel = kernel_set_by_number(session->kernels, header->target);

    if (!shim_has_room(sandbox_shim(session->sandbox))) {
        sandbox_drop(session->sandbox, "the session's shim reports more than it could have");
    } else if (header->type == EVENT_REPORT_KERNEL && !kernel) {
        /* A spare, or one that had been told to leave. */
        kernel_set_reserve_number(session->kernels, header->target);
        shim_send_json(sandbox_shim(session->sandbox), REQUEST_STOP_KERNEL, header->target,
                       json_pack("{sb sb}", "restart", false, "kill", true));
    } else if (header->type == EVENT_REPORT_CELL && kernel) {
        runner_recovery_note_held(session->runner, kernel, blob_bytes(event->body));
    } else if (header->type == EVENT_REPORT_COMMAND) {
        command_table_confirm(session->commands, event);
    } else if (header->type == EVENT_REPORT_END) {
        if (header->argument == 0)
            command_table_lose_jail(session->commands, "its first process was killed");
        settle(session);
    }
}

void session_recovery_give_up(struct session *session, const char *why)
{
    AUTO_FREE char *reason = alloc_format("it could not be adopted: %s", why);
    struct error err;

    session_end_now(session, reason);
    runner_recovery_end(session->runner, false);
    if (!runner_recovery_write_off(session->manager->store, session->record.key, &err) ||
        !command_table_write_off(session->manager->store, session->record.key, &err))
        log_warning(session_id(session), "store what was cut short: %s", err.message);
}
