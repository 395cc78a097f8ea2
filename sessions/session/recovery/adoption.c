#include "sessions/session/recovery/adoption.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/child.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "sessions/executions/public.h"
#include "sessions/session/fork/checkpoints.h"
#include "sessions/session/fork/rollback.h"
#include "sessions/session/pool.h"
#include "sessions/session/private.h"
#include "sessions/session/recovery/overlay_recovery.h"
#include "sessions/session/recovery/recovery.h"
#include "sessions/store/public.h"
#include "sessions/workspace/public.h"

enum {
    REPORTS_MS = 60 * 1000,
    ROLLBACKS_MS = 10 * 1000,
    FAREWELL_MS = 5 * 1000,
};

struct adoption {
    struct manager *manager;
    const struct adoption_options *options;
    struct string_list ended;  /* sessions whose cgroups may remain, and their ancestors */
    struct string_list needed; /* the folders of checkpoints to which a rollback was under way */
};

/* A session that the store says is running. */
struct leftover {
    int64_t key;
    char *id;
    bool is_deleted;
    bool is_readable;
    struct stored_session stored;
};

static void leftover_clear(struct leftover *leftover)
{
    free(leftover->id);
    stored_session_clear(&leftover->stored);
}

/* Leaves the id NULL if there is none after `key`. */
static bool read_next(const struct adoption *adoption, int64_t key, struct leftover *leftover,
                      struct error *err)
{
    AUTO_ROWS struct rows row =
        store_read(adoption->manager->store, SQL("SELECT key, id, deleted, live FROM sessions "
                                                 "WHERE stopped IS NULL AND key > ? "
                                                 "ORDER BY key LIMIT 1",
                                                 SQL_INT(key)));

    if (!rows_next(&row))
        return rows_check(&row, err);
    leftover->key = rows_int(&row, 0);
    leftover->id = alloc_string(rows_text(&row, 1));
    leftover->is_deleted = rows_int(&row, 2);
    leftover->is_readable = stored_session_read(&leftover->stored, rows_bytes(&row, 3),
                                                adoption->manager->boot.text, err);
    return true;
}

static bool has_ended(struct mark shim)
{
    AUTO_CLOSE int pidfd = mark_open(shim);

    return pidfd < 0 ? errno == ESRCH : child_await(pidfd, 0);
}

/* Why there is nothing to adopt, or NULL. */
static const char *why_over(const struct leftover *leftover)
{
    const struct stored_session *stored = &leftover->stored;

    if (stored->stop_reason)
        return stored->stop_reason;
    if (stored->is_provisional)
        return "the gateway ended before it was complete";
    if (leftover->is_deleted || !leftover->is_readable || !stored->is_from_this_boot)
        return "the gateway ended abruptly";
    if (stored->sandbox.marks.shim.pid != 0 && has_ended(stored->sandbox.marks.shim))
        return "the gateway ended abruptly, and the session ended before the next one came";
    return NULL;
}

/* Its init then empties the jail, and waits for any forks, which may yet be adopted. */
static void kill_shim(struct adoption *adoption, const struct leftover *leftover)
{
    AUTO_CLOSE int pidfd = mark_open(leftover->stored.sandbox.marks.shim);

    child_kill(pidfd);
    for (size_t i = 0; i < json_array_size(leftover->stored.sandbox.ancestors); i++) {
        const json_t *ancestor = json_array_get(leftover->stored.sandbox.ancestors, i);
        const char *id = json_string_value(json_object_get(ancestor, "id"));

        if (id && uuid_is_valid(id) && !string_list_has(&adoption->ended, id))
            string_list_add(&adoption->ended, id);
    }
}

static bool stop(struct adoption *adoption, const struct leftover *leftover, const char *why,
                 struct error *err)
{
    struct store *store = adoption->manager->store;

    log_info(leftover->id, "stopped: %s", why);
    audit_record((struct audit_subject){.session = leftover->id}, "session_end",
                 json_pack("{so}", "reason", audit_text(why)));
    kill_shim(adoption, leftover);
    return runner_recovery_write_off(store, leftover->key, err) &&
           command_table_write_off(store, leftover->key, err) &&
           store_write(store,
                       SQL("UPDATE sessions SET stopped = ?, stop_reason = ?, live = NULL, "
                           "deleted = max(deleted, ?3), idempotency_key = iif(?3, NULL, "
                           "idempotency_key) WHERE key = ?",
                           SQL_INT(clock_wall_us()), SQL_TEXT(why),
                           SQL_INT(leftover->stored.is_provisional), SQL_INT(leftover->key)),
                       err);
}

static bool take_over(struct adoption *adoption, struct leftover *leftover, struct error *err)
{
    struct sandbox_marks *marks = &leftover->stored.sandbox.marks;

    /* The last gateway may have died before it could tell a new shim to wait. Nothing is lost. */
    if (marks->is_unused && has_ended(marks->shim))
        *marks = (struct sandbox_marks){0};
    if (!overlay_recovery_mount(adoption->manager, leftover->id, err)) {
        AUTO_FREE char *why = alloc_string(err->message);

        return stop(adoption, leftover, why, err);
    }
    if (why_over(leftover))
        return stop(adoption, leftover, why_over(leftover), err);

    struct session *session = session_recovery_begin(adoption->manager, adoption->options,
                                                     leftover->id, &leftover->stored, err);
    if (!session) {
        AUTO_FREE char *why = alloc_format("it could not be adopted: %s", err->message);

        return stop(adoption, leftover, why, err);
    }
    if (session_is_ending(session)) {
        kill_shim(adoption, leftover);
        shim_remove_socket(adoption->manager->state->run_fd, leftover->id);
    }
    return true;
}

static bool take_over_all(struct adoption *adoption, struct error *err)
{
    for (int64_t key = 0;;) {
        CLEANUP(leftover_clear) struct leftover leftover = {0};

        if (!read_next(adoption, key, &leftover, err))
            return false;
        if (!leftover.id)
            return true;
        if (!take_over(adoption, &leftover, err))
            return false;
        key = leftover.key;
    }
}

static void on_expiry(void *has_expired)
{
    *(bool *)has_expired = true;
}

static void turn_loop_until(struct manager *manager, bool (*is_done)(struct manager *manager),
                            int64_t patience_ms)
{
    struct event_base *loop = manager->loop;
    bool has_expired = false;
    struct timer *patience = timer_new(loop, on_expiry, &has_expired);

    timer_start(patience, patience_ms);
    while (!has_expired && !is_done(manager))
        event_base_loop(loop, EVLOOP_ONCE);
    timer_free(patience);
}

static bool all_have_reported(struct manager *manager)
{
    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        if (session->state == SESSION_RECOVERING ||
            (session_is_ending(session) && !sandbox_shim(session->sandbox)))
            return false;
    }
    return true;
}

static void sweep(const struct adoption *adoption)
{
    struct manager *manager = adoption->manager;

    for (size_t i = 0; i < adoption->ended.count; i++) {
        if (!lineage_find(&manager->sandboxes.lineages, adoption->ended.items[i]))
            cleaner_clear_session(manager->sandboxes.cleaner, adoption->ended.items[i], -1, false);
    }
    snapshots_sweep(manager);
    cleaner_sweep(manager->sandboxes.cleaner);
    checkpoints_sweep(manager, &adoption->needed);
}

static bool all_files_are_back(struct manager *manager)
{
    return holds_are_over(manager_workspaces(manager));
}

bool adoption_run(struct manager *manager, const struct adoption_options *options,
                  struct error *err)
{
    struct adoption adoption = {.manager = manager, .options = options};

    manager->boot = mark_boot();
    manager->linger_ms = (int64_t)(options->linger_s * 1000);

    bool is_complete = take_over_all(&adoption, err);
    if (is_complete)
        overlay_recovery_mount_rest(manager);

    struct rollbacks *rollbacks = is_complete ? rollbacks_recover(manager, &adoption.needed) : NULL;
    if (is_complete)
        sweep(&adoption);
    string_list_clear(&adoption.needed);
    string_list_clear(&adoption.ended);
    if (!is_complete)
        return error_wrap(err, "adopt the sessions of an earlier gateway");

    turn_loop_until(manager, all_have_reported, REPORTS_MS);
    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        if (session->state == SESSION_RECOVERING)
            sandbox_drop(session->sandbox, "the session's shim did not report");
    }
    rollbacks_resume(rollbacks);
    turn_loop_until(manager, all_files_are_back, ROLLBACKS_MS);
    overlay_recovery_finish(manager);
    return true;
}

static bool is_quiet(struct manager *manager)
{
    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        const struct shim *shim = sandbox_shim(session->sandbox);

        if (session_is_ending(session) || (shim && !shim_is_current(shim)))
            return false;
    }
    return pool_is_empty(manager->pool);
}

void adoption_leave(struct manager *manager)
{
    struct error err;

    manager_set_draining(manager, true);
    pool_close(manager->pool);
    turn_loop_until(manager, is_quiet, FAREWELL_MS);
    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        struct shim *shim = sandbox_shim(session->sandbox);

        if (shim)
            shim_acknowledge(shim);
        if (!session_is_ending(session) && !record_save(manager->store, &session->record, &err))
            log_warning(session_id(session), "store its last activity: %s", err.message);
    }
    turn_loop_until(manager, is_quiet, FAREWELL_MS);
    log_info(NULL, "leaving %zu sessions to the next gateway", manager_session_count(manager));
    cleaner_free(manager->sandboxes.cleaner);
    pending_writes_free(manager->pending_writes);
    store_close(manager->store);
}
