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
#include "sessions/executions/recovery.h"
#include "sessions/policy/secrets.h"
#include "sessions/session/fork/checkpoints.h"
#include "sessions/session/fork/rollback.h"
#include "sessions/session/pool.h"
#include "sessions/session/recovery/recovery.h"
#include "sessions/session/session_state.h"
#include "sessions/store/audit.h"
#include "sessions/workspace/hold.h"

enum {
    REPORTS_MS = 60 * 1000,
    ROLLBACKS_MS = 10 * 1000,
    FAREWELL_MS = 5 * 1000,
};

struct adoption {
    struct manager *manager;
    struct services *services;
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
    struct live live;
};

static void leftover_clear(struct leftover *leftover)
{
    free(leftover->id);
    live_clear(&leftover->live);
}

/* Leaves the id NULL if there is none after `key`. */
static bool read_next(const struct adoption *adoption, int64_t key, struct leftover *leftover,
                      struct error *err)
{
    AUTO_ROWS struct rows row =
        store_read(adoption->services->store, SQL("SELECT key, id, deleted, live FROM sessions "
                                                  "WHERE stopped IS NULL AND key > ? "
                                                  "ORDER BY key LIMIT 1",
                                                  SQL_INT(key)));

    if (!rows_next(&row))
        return rows_check(&row, err);
    leftover->key = rows_int(&row, 0);
    leftover->id = alloc_string(rows_text(&row, 1));
    leftover->is_deleted = rows_int(&row, 2);
    leftover->is_readable =
        live_read(&leftover->live, rows_bytes(&row, 3), adoption->services->boot.text, err);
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
    const struct live *live = &leftover->live;

    if (live->stop_reason)
        return live->stop_reason;
    if (live->is_provisional)
        return "the gateway ended before it was complete";
    if (leftover->is_deleted || !leftover->is_readable || !live->is_from_this_boot)
        return "the gateway ended abruptly";
    if (live->sandbox.marks.shim.pid != 0 && has_ended(live->sandbox.marks.shim))
        return "the gateway ended abruptly, and the session ended before the next one came";
    return NULL;
}

/* The config may have changed, and with it the secrets. */
static bool check_jail(const struct services *services, const struct jail_plan *jail,
                       struct error *err)
{
    if ((jail->host_id == 0) != (geteuid() != 0))
        return error_set(err, ERROR_FORBIDDEN, "another user's gateway started it");
    return secrets_check_jail(&services->secrets, jail, err);
}

/* A new {"allow"}. Rules that the profile no longer grants give way to none at all. */
static json_t *choose_network(const struct leftover *leftover, const struct profile *profile)
{
    AUTO_EGRESS_RULES struct egress_rules rules = {0};
    struct error err;

    if (network_policy_grant(&profile->network, leftover->live.network, &rules, &err))
        return json_incref(leftover->live.network);
    log_warning(leftover->id, "it loses its network: %s", err.message);
    return json_pack("{s[]}", "allow");
}

static struct session *inherit(const struct adoption *adoption, const struct leftover *leftover,
                               struct error *err)
{
    const struct adoption_options *options = adoption->options;
    AUTO_RECORD struct record record = {0};

    if (!record_load(adoption->services->store, leftover->id, &record, err) ||
        !check_jail(adoption->services, &leftover->live.sandbox.jail, err))
        return NULL;

    struct profile *profile =
        profiles_find(options->profiles, record_setting(&record, "profile"), err);
    if (!profile)
        return NULL;

    struct limits limits = profile->limits;
    if (!limits_read(&limits, json_object_get(record.settings, "limits"), err))
        return NULL;

    AUTO_JSON json_t *network = choose_network(leftover, profile);
    struct owner *known = options->find_owner(record.owner, options->context);
    struct session_request request = {.profile = profile,
                                      .owner = known ? owner_retain(known)
                                                     : owner_new(record.owner, false),
                                      .network = network,
                                      .live = &leftover->live};
    struct session *session =
        manager_inherit_session(adoption->manager, &request, &limits, &record, err);

    owner_release(request.owner);
    return session;
}

/* Its init then empties the jail, and waits for any forks, which may yet be adopted. */
static void kill_shim(struct adoption *adoption, const struct leftover *leftover)
{
    AUTO_CLOSE int pidfd = mark_open(leftover->live.sandbox.marks.shim);

    child_kill(pidfd);
    for (size_t i = 0; i < json_array_size(leftover->live.sandbox.ancestors); i++) {
        const json_t *ancestor = json_array_get(leftover->live.sandbox.ancestors, i);
        const char *id = json_string_value(json_object_get(ancestor, "id"));

        if (id && uuid_is_valid(id) && !string_list_has(&adoption->ended, id))
            string_list_add(&adoption->ended, id);
    }
}

static bool stop(struct adoption *adoption, const struct leftover *leftover, const char *why,
                 struct error *err)
{
    struct store *store = adoption->services->store;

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
                           SQL_INT(leftover->live.is_provisional), SQL_INT(leftover->key)),
                       err);
}

static bool take_over(struct adoption *adoption, struct leftover *leftover, struct error *err)
{
    struct sandbox_marks *marks = &leftover->live.sandbox.marks;

    /* The last gateway may have died before it could tell a new shim to wait. Nothing is lost. */
    if (marks->is_unused && has_ended(marks->shim))
        *marks = (struct sandbox_marks){0};
    if (why_over(leftover))
        return stop(adoption, leftover, why_over(leftover), err);

    struct session *session = inherit(adoption, leftover, err);
    if (!session) {
        AUTO_FREE char *why = alloc_format("it could not be adopted: %s", err->message);

        return stop(adoption, leftover, why, err);
    }
    templates_distrust(adoption->services->sandboxes.templates,
                       &sandbox_jail(session->sandbox)->mounts);
    session_recovery_begin(session, &leftover->live);
    if (session->ending) {
        kill_shim(adoption, leftover);
        shim_remove_socket(adoption->services->state->run_fd, leftover->id);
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

static void note_expiry(void *has_expired)
{
    *(bool *)has_expired = true;
}

static void turn_loop_until(struct manager *manager, bool (*is_done)(struct manager *manager),
                            int64_t patience_ms)
{
    struct event_base *loop = manager_services(manager)->loop;
    bool has_expired = false;
    struct timer *patience = timer_new(loop, note_expiry, &has_expired);

    timer_start(patience, patience_ms);
    while (!has_expired && !is_done(manager))
        event_base_loop(loop, EVLOOP_ONCE);
    timer_free(patience);
}

static bool all_have_reported(struct manager *manager)
{
    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        if (session->is_inherited || (session->ending && !sandbox_shim(session->sandbox)))
            return false;
    }
    return true;
}

static void sweep(const struct adoption *adoption)
{
    struct services *services = adoption->services;

    for (size_t i = 0; i < adoption->ended.count; i++) {
        if (!lineage_find(&services->sandboxes.lineages, adoption->ended.items[i]))
            cleaner_clear_session(services->sandboxes.cleaner, adoption->ended.items[i], -1, false);
    }
    cleaner_sweep(services->sandboxes.cleaner);
    checkpoints_sweep(services, adoption->manager, &adoption->needed);
}

static bool all_files_are_back(struct manager *manager)
{
    return holds_are_over(manager_workspaces(manager));
}

bool adoption_run(struct manager *manager, const struct adoption_options *options,
                  struct error *err)
{
    struct adoption adoption = {manager, manager_services(manager), options, {0}, {0}};

    adoption.services->boot = mark_boot();
    adoption.services->linger_ms = (int64_t)(options->linger_s * 1000);

    bool is_complete = take_over_all(&adoption, err);
    struct rollbacks *rollbacks = is_complete ? rollbacks_inherit(manager, &adoption.needed) : NULL;
    if (is_complete)
        sweep(&adoption);
    string_list_clear(&adoption.needed);
    string_list_clear(&adoption.ended);
    if (!is_complete)
        return error_wrap(err, "adopt the sessions of an earlier gateway");

    turn_loop_until(manager, all_have_reported, REPORTS_MS);
    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        if (session->is_inherited)
            sandbox_drop(session->sandbox, "the session's shim did not report");
    }
    rollbacks_resume(rollbacks);
    turn_loop_until(manager, all_files_are_back, ROLLBACKS_MS);
    return true;
}

static bool is_quiet(struct manager *manager)
{
    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        const struct shim *shim = sandbox_shim(session->sandbox);

        if (session->ending || (shim && !shim_is_current(shim)))
            return false;
    }
    return pool_is_empty(manager_services(manager)->pool);
}

void adoption_leave(struct manager *manager)
{
    struct services *services = manager_services(manager);
    struct error err;

    manager_set_draining(manager, true);
    pool_close(services->pool);
    turn_loop_until(manager, is_quiet, FAREWELL_MS);
    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        struct shim *shim = sandbox_shim(session->sandbox);

        if (shim)
            shim_acknowledge(shim);
        if (!session->ending && !record_save(services->store, &session->record, &err))
            log_warning(session_id(session), "note its last activity: %s", err.message);
    }
    turn_loop_until(manager, is_quiet, FAREWELL_MS);
    log_info(NULL, "leaving %zu sessions to the next gateway", manager_session_count(manager));
    cleaner_free(services->sandboxes.cleaner);
    pending_writes_free(services->pending_writes);
    store_close(services->store);
}
