#include "sessions/store/move_log.h"

#include <fcntl.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/log.h"

enum {
    MAX_SETTLED = 200000
};

bool move_log_write(struct store *store, const struct move_entry *entry, struct error *err)
{
    return store_write(store,
                       SQL("DELETE FROM moves WHERE state != ? AND "
                           "key <= (SELECT max(key) FROM moves) - ?",
                           SQL_INT(MOVE_OFFERED), SQL_INT(MAX_SETTLED)),
                       err) &&
           store_write(store,
                       SQL("INSERT INTO moves (id, state, node, owner, workspace) "
                           "VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET state = ?2",
                           SQL_TEXT(entry->id), SQL_INT(entry->state), SQL_TEXT(entry->node),
                           SQL_TEXT(entry->owner), SQL_TEXT(entry->workspace)),
                       err);
}

bool move_log_read(struct store *store, const char *id, enum move_state *state, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT state FROM moves WHERE id = ?", SQL_TEXT(id)));

    *state = rows_next(&rows) ? (enum move_state)rows_int(&rows, 0) : MOVE_UNKNOWN;
    return rows_check(&rows, err);
}

bool move_log_has_any(struct store *store)
{
    AUTO_ROWS struct rows rows = store_read(store, SQL("SELECT 1 FROM moves LIMIT 1"));

    return rows_next(&rows);
}

static bool call_off(struct store *store, const char *id, struct error *err)
{
    return store_write(store, SQL("UPDATE sessions SET move = NULL WHERE move = ?", SQL_TEXT(id)),
                       err) &&
           store_write(store, SQL("DELETE FROM moves WHERE id = ?", SQL_TEXT(id)), err);
}

bool move_log_call_off(struct store *store, const char *id, struct error *err)
{
    return store_begin(store, err) && store_finish(store, call_off(store, id, err), err);
}

void move_log_recover(struct store *store)
{
    struct error err;

    if (!store_write(store,
                     SQL("UPDATE sessions SET move = NULL "
                         "WHERE move NOTNULL AND move NOT IN (SELECT id FROM moves)"),
                     &err))
        log_warning(NULL, "call off the moves that were under way: %s", err.message);
}

bool move_log_check(struct store *store, const struct record *record, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT 1 FROM sessions WHERE key = ? AND move NOTNULL", SQL_INT(record->key)));

    return rows_next(&rows)
               ? error_set(err, ERROR_UNAVAILABLE, "the session is moving to another node")
               : rows_check(&rows, err);
}

/* What has left the log is on the disk already. SQLite has no lock on this file, which closing it
 * would drop. */
bool move_log_sync(const struct state_dir *state, struct error *err)
{
    AUTO_FREE char *path = alloc_format("%s/store.db-wal", state->path);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

    return (fd >= 0 && fdatasync(fd) == 0) || error_errno(err, "sync the store");
}
