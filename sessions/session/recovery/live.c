#include "sessions/session/recovery/live.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "sessions/kernel/starter.h"
#include "sessions/session/fork/checkpoints.h"
#include "sessions/session/session_state.h"

static json_t *list_kernels(const struct session *session)
{
    json_t *list = json_array();

    for (size_t i = 0; i < kernel_set_count(session->kernels); i++) {
        struct kernel *kernel = kernel_set_at(session->kernels, i);
        const struct starter *starter = kernel_starter(kernel);

        if (kernel_is_leaving(kernel))
            continue;
        json_array_append_new(
            list,
            json_pack("{ss sI ss ss so ss* so*}", "id", kernel_id(kernel), "number",
                      (json_int_t)kernel_number(kernel), "spec", kernel_spec(kernel)->name, "cwd",
                      launch_cwd(starter->launch), "env",
                      string_list_to_json(&starter->launch->own_env), "source", starter->source,
                      "why_cold", starter->why_cold ? json_lossy_string(starter->why_cold) : NULL));
    }
    return list;
}

static bool store(const struct session *session, struct error *err)
{
    AUTO_JSON json_t *json =
        json_pack("{ss so so so so* sI sb ss}", "boot", session->services->boot.text, "network",
                  session_network(session), "kernels", list_kernels(session), "checkpoints",
                  checkpoints_to_json(session->checkpoints), "stop_reason",
                  session->ending ? json_lossy_string(session->record.stop_reason) : NULL,
                  "last_kernel", (json_int_t)kernel_set_last_number(session->kernels),
                  "provisional", session->is_provisional, "loose_seed", session->loose_seed.text);
    AUTO_FREE char *text =
        json && sandbox_describe(session->sandbox, json) ? json_to_text(json) : NULL;

    return store_write(session->services->store,
                       SQL("UPDATE sessions SET live = CAST(? AS BLOB) WHERE key = ?",
                           SQL_TEXT(text), SQL_INT(session->record.key)),
                       err);
}

void session_note(struct session *session)
{
    bool was_unnoted = session->is_unnoted;
    struct error err;

    if (!session->services->boot.text[0] || session->record.key == 0 || session->is_inherited ||
        session->is_deleted)
        return;
    session->is_unnoted = !store(session, &err);
    if (session->is_unnoted && !was_unnoted)
        log_warning(session_id(session), "note how to adopt it: %s", err.message);
    if (!session->is_unnoted)
        sandbox_let_linger(session->sandbox, session->services->linger_ms);
}

void session_note_loose_seed(struct session *session, struct uuid name)
{
    session->loose_seed = name;
    session_note(session);
}

bool live_read(struct live *live, struct bytes text, const char *boot, struct error *err)
{
    json_t *json = live->json = json_parse_object(text, err);
    const char *own_boot = "";

    if (!json || !json_field_string(json, "boot", &own_boot, err))
        return false;
    live->is_from_this_boot = boot[0] && strcmp(own_boot, boot) == 0;

    /* Each half is read even if the other is damaged. */
    bool has_sandbox = stored_sandbox_read(&live->sandbox, json, live->is_from_this_boot, err);
    return json_field_array(json, "kernels", &live->kernels, err) &&
           json_field_array(json, "checkpoints", &live->checkpoints, err) &&
           json_field_object(json, "network", &live->network, err) &&
           json_field_string(json, "stop_reason", &live->stop_reason, err) &&
           json_field_string(json, "loose_seed", &live->loose_seed, err) &&
           json_field_integer(json, "last_kernel", 0, UINT32_MAX, &live->last_kernel_number, err) &&
           json_field_bool(json, "provisional", &live->is_provisional, err) && has_sandbox;
}

void live_clear(struct live *live)
{
    stored_sandbox_clear(&live->sandbox);
    json_decref(live->json);
}
