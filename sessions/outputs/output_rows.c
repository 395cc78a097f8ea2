#include "sessions/outputs/output_rows.h"

#include "protocol/base/members.h"

/* A stream's row is written by recording.c, not by the kernel. */
enum output_stream output_event_stream(const struct output_event *event)
{
    if (!bytes_is(event->type, "stream"))
        return OUTPUT_NO_STREAM;
    return bytes_starts_with(event->content, "{\"name\":\"stderr\"") ? OUTPUT_STDERR
                                                                     : OUTPUT_STDOUT;
}

bool output_rows_read(struct store *store, const struct output_range *range,
                      bool (*take)(const struct output_event *event, void *context), void *context,
                      struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store,
        SQL("SELECT number, type, outputs.content, displays.content FROM outputs "
            "LEFT JOIN displays ON name = display AND type != 'update_display_data' AND session = "
            "  coalesce(nullif(?1, 0), (SELECT session FROM executions WHERE key = ?2)) "
            "WHERE execution = ?2 AND number > ?3 AND number <= ?4 AND (type = 'stream' OR ?5 OR "
            "  (?6 AND type NOT IN ('clear_output', 'update_display_data'))) ORDER BY number",
            SQL_INT(range->session_key), SQL_INT(range->execution_key), SQL_INT(range->after),
            SQL_INT(range->last_number), SQL_INT(range->kind == OUTPUT_ROWS_ALL),
            SQL_INT(range->kind == OUTPUT_ROWS_SHOWN)));

    for (bool wants_more = true; wants_more && rows_next(&rows);) {
        struct output_event event = {rows_int(&rows, 0), rows_bytes(&rows, 1),
                                     rows_bytes(&rows, 2)};
        struct bytes latest = rows_bytes(&rows, 3);
        AUTO_BUFFER struct buffer result = {0};

        if (latest.len > 0 && bytes_is(event.type, "execute_result")) {
            members_replace(latest, "execution_count",
                            json_raw_member(event.content, "execution_count"), &result);
            latest = buffer_bytes(&result);
        }
        if (latest.len > 0)
            event.content = latest;
        wants_more = take(&event, context);
    }
    return rows_check(&rows, err);
}
