#include "sessions/session/recovery/overlay_recovery.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/worker.h"
#include "sessions/session/private.h"

bool overlay_recovery_mount(struct manager *manager, const char *session_id, struct error *err)
{
    if (!overlays_user(manager->state, session_id))
        return true;
    if (!manager->sharing.has_namespace)
        return error_set(err, ERROR_FORBIDDEN, "its files are in an overlay, which needs root");

    AUTO_FREE char *text = overlays_read_jail(manager->state, session_id);
    AUTO_JSON json_t *mark = text ? json_loads(text, 0, NULL) : NULL;
    AUTO_CLOSE int init_pidfd = mark ? mark_open(mark_from_json(mark)) : -1;
    return overlays_recover(manager->state, session_id, init_pidfd, err) ||
           error_wrap(err, "mount its files again");
}

/* One that is deleted is left to the cleaner, which may be clearing the others' cgroups too. */
static void list_stopped(struct manager *manager, struct string_list *stopped)
{
    AUTO_STRINGS struct string_list ids = {0};

    overlays_list_sessions(manager->state, &ids);
    for (size_t i = 0; i < ids.count; i++) {
        const char *id = ids.items[i];
        AUTO_ROWS struct rows deleted = store_read(
            manager->store, SQL("SELECT 1 FROM sessions WHERE id = ? AND deleted", SQL_TEXT(id)));

        if (uuid_is_valid(id) && !rows_next(&deleted) && !manager_find_session(manager, id) &&
            !teardown_is_under_way(manager->teardowns, id))
            string_list_add(stopped, id);
    }
}

static void let_go(void *hold)
{
    hold_free(hold);
}

static void withhold(struct manager *manager, const char *id, const struct error *why)
{
    AUTO_RECORD struct record record = {0};

    log_error(id, "%s", why->message);
    if (!record_load(manager->store, id, &record, &(struct error){0}))
        return;

    AUTO_FREE char *workspace = record_workspace_path(&record, manager->state);
    struct hold *hold = hold_new(manager->workspaces, workspace);
    hold_stall(hold, why, let_go, hold);
}

void overlay_recovery_mount_rest(struct manager *manager)
{
    AUTO_STRINGS struct string_list ids = {0};
    struct error err;

    list_stopped(manager, &ids);
    for (size_t i = 0; i < ids.count; i++) {
        if (!overlay_recovery_mount(manager, ids.items[i], &err))
            withhold(manager, ids.items[i], &err);
    }
}

static void sweep(void *state)
{
    layers_sweep(state);
}

void overlay_recovery_finish(struct manager *manager)
{
    AUTO_STRINGS struct string_list ids = {0};

    list_stopped(manager, &ids);
    for (size_t i = 0; i < ids.count; i++)
        teardown_begin(manager->teardowns, &(struct record){.id = uuid_of(ids.items[i])},
                       TEARDOWN_KEPT, remains_new());
    if (layers_exist(manager->state))
        workers_run_for(manager->copiers, "", sweep, NULL, manager->state);
}
