#include "sessions/outputs/displays.h"

bool displays_find(struct store *store, int64_t session_key, const char *name,
                   struct display *display, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT uses, length(content) FROM displays WHERE session = ? AND name = ?",
                   SQL_INT(session_key), SQL_TEXT(name)));

    *display = (struct display){0};
    if (rows_next(&rows))
        *display = (struct display){rows_int(&rows, 0), rows_int(&rows, 1)};
    return rows_check(&rows, err);
}

bool displays_save(struct store *store, int64_t session_key, const char *name, int64_t uses,
                   struct bytes content, struct error *err)
{
    return store_write(
        store,
        SQL("INSERT INTO displays (session, name, uses, content) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (session, name) DO UPDATE SET uses = ?3, content = ?4",
            SQL_INT(session_key), SQL_TEXT(name), SQL_INT(uses),
            content.len > 0 ? SQL_BYTES(content) : SQL_NULL),
        err);
}

bool displays_release(struct store *store, int64_t session_key, const char *name, int64_t *bytes,
                      struct error *err)
{
    struct display display;

    if (!displays_find(store, session_key, name, &display, err))
        return false;
    *bytes = display.bytes;
    return store_write(
        store,
        display.uses > 1 ? SQL("UPDATE displays SET uses = uses - 1 WHERE session = ? AND name = ?",
                               SQL_INT(session_key), SQL_TEXT(name))
                         : SQL("DELETE FROM displays WHERE session = ? AND name = ?",
                               SQL_INT(session_key), SQL_TEXT(name)),
        err);
}

bool displays_copy(struct store *store, int64_t execution_key, int64_t from_session_key,
                   int64_t to_session_key, struct error *err)
{
    return store_write(
        store,
        SQL("INSERT OR IGNORE INTO displays (session, name, uses, content) "
            "SELECT ?, name, uses, content FROM displays WHERE session = ? AND name IN "
            "  (SELECT display FROM outputs WHERE execution = ? AND display NOTNULL)",
            SQL_INT(to_session_key), SQL_INT(from_session_key), SQL_INT(execution_key)),
        err);
}
