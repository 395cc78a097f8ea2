#include "sessions/store/summary.h"

#define SETTING(path) "json_extract(CAST(settings AS TEXT), '$." path "')"
#define LIMIT(name) "'" name "', " SETTING("limits." name)

#define GIVEN_NAME SETTING("metadata.name")
#define MCP_NAME "'MCP: ' || " SETTING("metadata.mcp")
#define NAME "substr(coalesce(" GIVEN_NAME ", " MCP_NAME "), 1, 200)"
#define LIMITS "json_object(" LIMIT("memory_mb") ", " LIMIT("cpus") ", " LIMIT("disk_mb") ")"
#define SETTINGS                                                      \
    NAME ", " SETTING("kernel") ", " SETTING("profile") ", " SETTING( \
        "forked_from") ", " LIMITS ", " SETTING("last_disk_mb")

bool summaries_read(struct store *store, const struct record_filter *filter, int64_t after,
                    bool (*take)(const struct summary *summary, void *context), void *context,
                    struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT key, id, owner, workspace, created, last_activity, " SETTINGS
                   " FROM sessions WHERE NOT deleted AND snapshot IS NULL AND key > ? "
                   "AND owner = coalesce(?, owner) AND NOT iif(stopped IS NULL, ?, ?) ORDER BY key",
                   SQL_INT(after), SQL_TEXT(filter->owner), SQL_INT(filter->only_stopped),
                   SQL_INT(filter->only_running)));

    while (rows_next(&rows)) {
        struct summary summary = {
            .key = rows_int(&rows, 0),
            .id = rows_text(&rows, 1),
            .owner = rows_text(&rows, 2),
            .workspace = rows_text(&rows, 3),
            .created_us = rows_int(&rows, 4),
            .last_activity_us = rows_int(&rows, 5),
            .name = rows_text(&rows, 6),
            .kernel = rows_text(&rows, 7),
            .profile = rows_text(&rows, 8),
            .forked_from = rows_text(&rows, 9),
            .limits = rows_bytes(&rows, 10),
            .last_disk_mb = rows_text(&rows, 11),
        };

        if (!take(&summary, context))
            return true;
    }
    return rows_check(&rows, err);
}

/* It reads only the index that retention has. */
bool summaries_total_stopped(struct store *store, const char *owner, struct stopped_totals *totals,
                             struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT count(*), sum(stopped % 999983 + 1) FROM sessions "
                              "WHERE stopped NOTNULL AND NOT deleted AND snapshot IS NULL "
                              "AND owner = coalesce(?, owner)",
                              SQL_TEXT(owner)));

    if (rows_next(&rows))
        *totals = (struct stopped_totals){rows_int(&rows, 0), rows_int(&rows, 1)};
    return rows_check(&rows, err);
}
