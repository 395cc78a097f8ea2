#include "sessions/outputs/sharing.h"

#include "protocol/base/uuid.h"

struct holder {
    int64_t session_key; /* 0 if nothing is shared */
    int64_t last_number;
};

/* Beside max(), SQLite gives plain columns from the row that has it. */
static bool find_next_holder(struct store *store, int64_t execution_key, struct holder *holder,
                             struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT session, max(shared_until) FROM cells CROSS JOIN notebooks "
                              "ON notebooks.key = notebook "
                              "WHERE execution = ? AND shared_until NOTNULL AND session NOTNULL",
                              SQL_INT(execution_key)));

    *holder = (struct holder){0};
    if (rows_next(&rows))
        *holder = (struct holder){rows_int(&rows, 0), rows_int(&rows, 1)};
    return rows_check(&rows, err);
}

/* The outputs count towards the record of the session that keeps them. */
static bool charge(struct store *store, int64_t execution_key, struct error *err)
{
    return store_write(store,
                       SQL("UPDATE executions SET recorded_bytes = (SELECT "
                           "  coalesce(sum(length(content)), 0) FROM outputs WHERE execution = ?1) "
                           "WHERE key = ?1",
                           SQL_INT(execution_key)),
                       err) &&
           store_write(store,
                       SQL("UPDATE sessions SET recorded_bytes = sessions.recorded_bytes + "
                           "  kept.recorded_bytes FROM executions AS kept "
                           "WHERE kept.key = ? AND sessions.key = kept.session",
                           SQL_INT(execution_key)),
                       err);
}

bool sharing_detach(struct store *store, int64_t execution_key, struct error *err)
{
    struct holder holder;

    if (!find_next_holder(store, execution_key, &holder, err))
        return false;
    if (!holder.session_key)
        return true;

    struct uuid id = uuid_new();
    if (!store_write(store,
                     SQL("INSERT INTO executions (id, session, kernel, status, message_key, "
                         "created, code) VALUES (?, ?, '', 'inherited', 0, 0, x'')",
                         SQL_TEXT(id.text), SQL_INT(holder.session_key)),
                     err))
        return false;

    int64_t copy_key = store_inserted_key(store);
    return store_write(store,
                       SQL("INSERT INTO outputs SELECT ?, number, type, display, content "
                           "FROM outputs WHERE execution = ? AND number <= ? AND "
                           "type != 'update_display_data'",
                           SQL_INT(copy_key), SQL_INT(execution_key), SQL_INT(holder.last_number)),
                       err) &&
           store_write(store,
                       SQL("UPDATE cells SET execution = ? "
                           "WHERE execution = ? AND shared_until NOTNULL",
                           SQL_INT(copy_key), SQL_INT(execution_key)),
                       err) &&
           charge(store, copy_key, err);
}

/* That is what came after the forks, and what all of them show an update in place of. */
static bool drop_unshown(struct store *store, int64_t execution_key, int64_t last_number,
                         struct error *err)
{
    return store_write(store,
                       SQL("DELETE FROM outputs WHERE execution = ? AND "
                           "(number > ? OR type = 'update_display_data')",
                           SQL_INT(execution_key), SQL_INT(last_number)),
                       err) &&
           store_write(store,
                       SQL("UPDATE outputs SET content = CAST('{}' AS BLOB) WHERE execution = ?1 "
                           "AND display NOTNULL AND type = 'display_data' AND NOT EXISTS ("
                           "  SELECT 1 FROM cells CROSS JOIN notebooks ON notebooks.key = notebook "
                           "  LEFT JOIN displays ON displays.session = notebooks.session AND "
                           "    name = display "
                           "  WHERE cells.execution = ?1 AND shared_until NOTNULL AND "
                           "    length(displays.content) ISNULL)",
                           SQL_INT(execution_key)),
                       err);
}

bool sharing_hand_over(struct store *store, int64_t execution_key, bool *is_kept, struct error *err)
{
    struct holder holder;

    if (!find_next_holder(store, execution_key, &holder, err))
        return false;
    *is_kept = holder.session_key != 0;
    return !*is_kept ||
           (drop_unshown(store, execution_key, holder.last_number, err) &&
            store_write(store,
                        SQL("UPDATE executions SET session = ?, status = 'inherited', "
                            "message_key = 0, cell_id = NULL, idempotency_key = NULL, "
                            "fingerprint = NULL, plan = NULL, progress = NULL, error = NULL, "
                            "files = NULL, result_table = NULL, code = x'' WHERE key = ?",
                            SQL_INT(holder.session_key), SQL_INT(execution_key)),
                        err) &&
            charge(store, execution_key, err));
}
