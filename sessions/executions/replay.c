#include "sessions/executions/replay.h"

#include "sessions/introspection/sql.h"
#include "sessions/session_internal.h"

/* `name` is an execution's. */
static bool is_of(struct session *session, const struct kernel *kernel, const char *name)
{
    if (strcmp(name, SQL_KERNEL) == 0)
        return session_choose_kernel(session, name, &(struct error){0}) == kernel;
    return strcasecmp(kernel_spec(kernel)->name, name) == 0;
}

/* Any run counts, not only the latest, so that a replay that was cut short can be tried again. */
static bool choose_cells(struct session *session, const struct kernel *only,
                         struct string_list *ids, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        session_services(session)->store,
        SQL("SELECT cells.id, executions.kernel, max(executions.key) FROM executions CROSS JOIN "
            "cells "
            "ON notebook = (SELECT key FROM notebooks WHERE session = ?1) AND cells.id = cell_id "
            "WHERE session = ?1 AND status = 'ok' AND code = source "
            "GROUP BY cells.key ORDER BY position",
            SQL_INT(session_record(session)->key)));

    while (rows_next(&rows)) {
        if (!only || is_of(session, only, rows_text(&rows, 1)))
            string_list_add(ids, rows_text(&rows, 0));
    }
    return rows_check(&rows, err);
}

bool replay_submit(struct session *session, const struct kernel *only, const char *actor,
                   struct batch *batch, struct error *err)
{
    AUTO_STRINGS struct string_list ids = {0};

    return choose_cells(session, only, &ids, err) &&
           (ids.count == 0 ||
            batch_submit(session, &(struct cell_selection){.ids = &ids},
                         &(struct execution_request){.actor = actor, .stops_batch = true}, batch,
                         err));
}
