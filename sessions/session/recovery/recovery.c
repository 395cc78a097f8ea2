#include "sessions/session/recovery/recovery.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "sessions/executions/recovery.h"
#include "sessions/kernel/seed.h"
#include "sessions/kernel/starter.h"
#include "sessions/session/fork/checkpoints.h"
#include "sessions/session/session_state.h"
#include "sessions/store/audit.h"

void session_recovery_prepare(struct session *session, const struct live *live)
{
    session->is_inherited = true;
    kernel_set_reserve_number(session->kernels, (uint32_t)live->last_kernel_number);
    if (live->loose_seed && uuid_is_valid(live->loose_seed))
        session->loose_seed = uuid_of(live->loose_seed);
}

static bool inherit_kernel(struct session *session, json_t *json, struct error *err)
{
    AUTO_STRINGS struct string_list env = {0};
    struct kernel_request request = {.env = &env};
    const char *id, *source = NULL, *why_cold = NULL;
    json_int_t number;

    if (json_unpack(json, "{ss sI ss ss s?s s?s}", "id", &id, "number", &number, "spec",
                    &request.spec_name, "cwd", &request.cwd, "source", &source, "why_cold",
                    &why_cold) < 0)
        return error_set(err, ERROR_FAILED, "its record is damaged");

    struct kernel *kernel =
        json_field_strings(json, "env", &env, err)
            ? kernel_set_recover(session->kernels, id, (uint32_t)number, &request, err)
            : NULL;
    if (kernel)
        starter_restore_source(kernel_starter(kernel), source, why_cold);
    return kernel != NULL;
}

static void settle(struct session *session)
{
    session->is_inherited = false;
    sandbox_restore_pause(session->sandbox);
    session_note(session);
    for (size_t i = 0; i < kernel_set_count(session->kernels); i++)
        kernel_settle(kernel_set_at(session->kernels, i));
    if (session->loose_seed.text[0] && kernel_set_count(session->kernels) > 0)
        seed_forsake(kernel_set_at(session->kernels, 0), session->sandbox, session->loose_seed);
    runner_recovery_end(session->runner, true);
    command_table_settle(session->table);
    log_info(session_id(session), "adopted");
    audit_record(audit_on(session_record(session), NULL), "session_adopt", NULL);
}

void session_recovery_begin(struct session *session, const struct live *live)
{
    bool has_shim = live->sandbox.marks.shim.pid != 0;
    struct error err;

    for (size_t i = 0; i < json_array_size(live->kernels); i++) {
        if (!inherit_kernel(session, json_array_get(live->kernels, i), &err))
            log_warning(session_id(session), "a kernel cannot be adopted: %s", err.message);
    }
    checkpoints_inherit(session, live->checkpoints);

    bool has_lost_all =
        kernel_set_count(session->kernels) == 0 && json_array_size(live->kernels) > 0;
    if (has_lost_all || !runner_recovery_begin(session->runner, &err) ||
        !command_table_inherit(session->table, &err) ||
        (has_shim && !sandbox_adopt(session->sandbox, &live->sandbox.marks, &err)))
        session_recovery_give_up(session, err.message);
    else if (!has_shim)
        settle(session);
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
        command_table_confirm(session->table, event);
    } else if (header->type == EVENT_REPORT_END) {
        if (header->argument == 0)
            command_table_lose_jail(session->table, "its first process was killed");
        settle(session);
    }
}

void session_recovery_give_up(struct session *session, const char *why)
{
    AUTO_FREE char *reason = alloc_format("it could not be adopted: %s", why);
    struct error err;

    session_end(session, reason);
    session->is_inherited = false;
    runner_recovery_end(session->runner, false);
    if (!runner_recovery_write_off(session->services->store, session->record.key, &err) ||
        !command_table_write_off(session->services->store, session->record.key, &err))
        log_warning(session_id(session), "note what was cut short: %s", err.message);
}
