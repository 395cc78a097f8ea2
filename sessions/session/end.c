/* A session ends in three stages:
 * 1. session_end_now tells its kernels and commands to stop.
 * 2. Once the kernels have gone, session_free kills what is left, and frees it.
 * 3. teardown.c waits for the processes to die, and for the cleaner to clear after them. */

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/executions/public.h"
#include "sessions/session/idle_watch.h"
#include "sessions/session/pool.h"
#include "sessions/session/private.h"
#include "sessions/session/recovery/stored.h"
#include "sessions/store/public.h"

static void audit_end(const struct session *session, const char *why)
{
    if (!session_has_record(session))
        return;
    log_info(session_id(session), "ending: %s", why);
    audit_record(audit_on(&session->record, NULL), "session_end",
                 json_pack("{so}", "reason", audit_text(why)));
}

/* Whether all that its code could still do goes with it. */
static bool leaves_nothing(const struct session *session)
{
    const struct jail_plan *jail = sandbox_jail(session->sandbox);
    AUTO_JSON json_t *network = session_network(session);

    for (size_t i = 0; i < jail->mounts.count; i++) {
        enum jail_mount_kind kind = jail->mounts.items[i].kind;

        if (kind != JAIL_MOUNT_WORKSPACE && kind != JAIL_MOUNT_READ_ONLY &&
            kind != JAIL_MOUNT_PREFIX)
            return false;
    }
    return session->fate == TEARDOWN_DELETED && !session->record.workspace &&
           jail->devices.count == 0 && json_array_size(json_object_get(network, "allow")) == 0;
}

void session_end_now(struct session *session, const char *why)
{
    if (session_is_ending(session))
        return;
    audit_end(session, why);
    session->record.stop_reason = alloc_string(why);
    sleep_cancel(session);
    waking_cancel(session);
    amendments_fail(session);
    idle_watch_free(TAKE(session->idle));
    session_enter(session, SESSION_ENDING);
    stored_session_save(session);
    kernel_set_stop(session->kernels, leaves_nothing(session));
    command_table_close(session->commands, why);
    session_free_when_empty(session);
}

static void store_as_stopped(struct session *session)
{
    json_t *disk_mb = limiter_disk_mb(sandbox_limiter(session->sandbox));
    struct error err;

    if (disk_mb)
        json_object_set_new(session->record.settings, "last_disk_mb", disk_mb);
    json_object_set_new(session->record.settings, "network", session_network(session));
    if (record_save(session->manager->store, &session->record, &err))
        return;
    log_warning(session_id(session), "store that it has stopped: %s", err.message);
    pending_writes_add_stop(session->manager->pending_writes, &session->record);
}

static void end_sandbox(struct session *session)
{
    if (session_has_record(session))
        teardown_begin(session->manager->teardowns, &session->record, session->fate,
                       sandbox_end(session->sandbox, session->fate == TEARDOWN_DELETED));
    else
        remains_free(sandbox_end(session->sandbox, true));
}

static void session_free(void *context)
{
    struct session *session = context;
    struct manager *manager = session->manager;

    if (session_has_record(session)) {
        store_as_stopped(session);
        manager_remove_session(manager, session);
    } else {
        pool_count_end(manager->pool);
    }
    session_enter(session, SESSION_GONE);
    command_table_free(session->commands);
    checkpoint_list_clear(&session->checkpoints);
    own_files_free(session->files);
    end_sandbox(session);
    runner_free(session->runner);
    kernel_set_free(session->kernels);
    sandbox_free(session->sandbox);
    archive_review(manager->archive);
    record_clear(&session->record);
    timer_free(session->free_timer);
    profile_release(session->profile);
    owner_release(session->owner);
    free(session->deferred_end);
    json_decref(session->not_woken);
    free(session);
}

void session_free_when_empty(struct session *session)
{
    if (session->state != SESSION_ENDING || !kernel_set_is_empty(session->kernels))
        return;
    if (!session->free_timer)
        session->free_timer = timer_new(session->manager->loop, session_free, session);
    timer_start(session->free_timer, 0);
}

void session_end(struct session *session, const char *why)
{
    /* What its shim is replaying is stored nowhere else. */
    if (session->state == SESSION_RECOVERING)
        alloc_replace(&session->deferred_end, why);
    else
        session_end_now(session, why);
}

void session_end_keeping_files(struct session *session, const char *why)
{
    if (session->fate == TEARDOWN_KEPT)
        session->fate = TEARDOWN_KEPT_FOR_FILES;
    session_end(session, why);
}

bool session_delete(struct session *session, const char *why, struct error *err)
{
    bool is_deleted = archive_delete(session->manager->archive, &session->record, err);

    if (is_deleted)
        session->fate = TEARDOWN_DELETED;
    session_end(session, why);
    return is_deleted;
}

void session_abandon(struct session *session, const char *why)
{
    if (session->is_provisional)
        session_delete(session, why, &(struct error){0});
    else
        session_end_keeping_files(session, why);
}

bool manager_delete_session(struct manager *manager, const struct record *record, const char *why,
                            struct error *err)
{
    struct session *session = manager_find_session(manager, record->id.text);

    return session ? session_delete(session, why, err)
                   : archive_delete_stopped(manager->archive, record, why, err);
}
