#include "sessions/session/recovery/stored.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "sessions/kernel/public.h"
#include "sessions/session/private.h"

static json_t *list_kernels(const struct session *session)
{
    json_t *list = json_array();

    for (size_t i = 0; i < kernel_set_count(session->kernels); i++) {
        struct kernel *kernel = kernel_set_at(session->kernels, i);
        const struct starter *starter = kernel_starter(kernel);
        const char *death = kernel_untold_death(kernel);

        if (kernel_is_leaving(kernel))
            continue;
        json_array_append_new(
            list,
            json_pack("{ss sI ss ss so ss* so* so*}", "id", kernel_id(kernel), "number",
                      (json_int_t)kernel_number(kernel), "spec", kernel_spec(kernel)->name, "cwd",
                      launch_cwd(starter->launch), "env",
                      string_list_to_json(&starter->launch->own_env), "source", starter->source,
                      "why_cold", starter->why_cold ? json_lossy_string(starter->why_cold) : NULL,
                      "untold_death", death ? json_lossy_string(death) : NULL));
    }
    return list;
}

static bool store(const struct session *session, struct error *err)
{
    AUTO_JSON json_t *json = json_pack(
        "{ss so so so so* sI sb ss}", "boot", session->manager->boot.text, "network",
        session_network(session), "kernels", list_kernels(session), "checkpoints",
        checkpoint_list_to_json(&session->checkpoints), "stop_reason",
        session_is_ending(session) ? json_lossy_string(session->record.stop_reason) : NULL,
        "last_kernel", (json_int_t)kernel_set_last_number(session->kernels), "provisional",
        session->is_provisional, "loose_seed", session->loose_seed.text);
    AUTO_FREE char *text =
        json && sandbox_describe(session->sandbox, json) ? json_to_text(json) : NULL;

    return store_write(session->manager->store,
                       SQL("UPDATE sessions SET live = CAST(? AS BLOB) WHERE key = ?",
                           SQL_TEXT(text), SQL_INT(session->record.key)),
                       err);
}

void stored_session_save(struct session *session)
{
    bool had_failed = session->needs_saving;
    struct error err;

    if (!session->manager->boot.text[0] || !session_has_record(session) ||
        session->state == SESSION_RECOVERING || session->fate == TEARDOWN_DELETED)
        return;
    session->needs_saving = !store(session, &err);
    if (session->needs_saving && !had_failed)
        log_warning(session_id(session), "store how to adopt it: %s", err.message);
    if (!session->needs_saving)
        sandbox_let_linger(session->sandbox, session->manager->linger_ms);
}

void stored_session_set_loose_seed(struct session *session, struct uuid name)
{
    session->loose_seed = name;
    stored_session_save(session);
}

bool stored_session_read(struct stored_session *stored, struct bytes text, const char *boot,
                         struct error *err)
{
    json_t *json = stored->json = json_parse_object(text, err);
    const char *own_boot = "";

    if (!json || !json_field_string(json, "boot", &own_boot, err))
        return false;
    stored->is_from_this_boot = boot[0] && strcmp(own_boot, boot) == 0;

    /* Each half is read even if the other is damaged. */
    bool has_sandbox = stored_sandbox_read(&stored->sandbox, json, stored->is_from_this_boot, err);
    return json_field_array(json, "kernels", &stored->kernels, err) &&
           json_field_array(json, "checkpoints", &stored->checkpoints, err) &&
           json_field_object(json, "network", &stored->network, err) &&
           json_field_string(json, "stop_reason", &stored->stop_reason, err) &&
           json_field_string(json, "loose_seed", &stored->loose_seed, err) &&
           json_field_integer(json, "last_kernel", 0, UINT32_MAX, &stored->last_kernel_number,
                              err) &&
           json_field_bool(json, "provisional", &stored->is_provisional, err) && has_sandbox;
}

void stored_session_clear(struct stored_session *stored)
{
    stored_sandbox_clear(&stored->sandbox);
    json_decref(stored->json);
}
