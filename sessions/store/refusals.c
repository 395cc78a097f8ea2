#include "sessions/store/refusals.h"

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"

/* A host is a jail's text, which scrub.h wants in no index. So a session's rows are searched. */
static bool write_rows(struct store *store, int64_t session_key, const char *host, int port,
                       const char *reason, struct error *err)
{
    int64_t now_us = clock_wall_us();

    if (!store_write(store,
                     SQL("UPDATE refusals SET count = count + 1, last = ?, reason = ? "
                         "WHERE session = ? AND host = ? AND port = ?",
                         SQL_INT(now_us), SQL_TEXT(reason), SQL_INT(session_key), SQL_TEXT(host),
                         SQL_INT(port)),
                     err))
        return false;
    if (store_changed_rows(store) > 0)
        return true;
    return store_write(store,
                       SQL("DELETE FROM refusals WHERE rowid IN (SELECT rowid FROM refusals "
                           "WHERE session = ? ORDER BY last DESC LIMIT -1 OFFSET ?)",
                           SQL_INT(session_key), SQL_INT(REFUSALS_KEPT - 1)),
                       err) &&
           store_write(store,
                       SQL("INSERT INTO refusals (session, host, port, reason, count, last) "
                           "VALUES (?, ?, ?, ?, 1, ?)",
                           SQL_INT(session_key), SQL_TEXT(host), SQL_INT(port), SQL_TEXT(reason),
                           SQL_INT(now_us)),
                       err);
}

bool refusals_add(struct store *store, int64_t session_key, const char *host, int port,
                  const char *reason, struct error *err)
{
    return store_begin(store, err) &&
           store_finish(store, write_rows(store, session_key, host, port, reason, err), err);
}

json_t *refusals_list(struct store *store, int64_t session_key, struct error *err)
{
    AUTO_JSON json_t *list = json_array();
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT host, port, reason, count, last FROM refusals "
                              "WHERE session = ? ORDER BY last DESC",
                              SQL_INT(session_key)));

    while (rows_next(&rows)) {
        json_array_append_new(list, json_pack("{so sI so sI ss}", "host",
                                              json_lossy_string(rows_text(&rows, 0)), "port",
                                              (json_int_t)rows_int(&rows, 1), "reason",
                                              json_lossy_string(rows_text(&rows, 2)), "count",
                                              (json_int_t)rows_int(&rows, 3), "last_at",
                                              clock_format(rows_int(&rows, 4)).text));
    }
    return rows_check(&rows, err) ? TAKE(list) : NULL;
}
