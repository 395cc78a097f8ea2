#include "sessions/outputs/output_cursor.h"

#include <sys/param.h>

#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "protocol/nbformat/layout.h"
#include "sessions/outputs/output_rows.h"

#define PART_BYTES (128 * KIB)

/* Counted for each message, as it takes time to read even an empty one. */
#define MESSAGE_BYTES (KIB / 2)

struct reading {
    struct output_cursor *cursor;
    struct outputs *outputs;
    size_t max_bytes;
    size_t bytes;
    bool is_full;
};

/* A stream is best cut where a line ends, since a file keeps it as a list of lines. */
static bool may_end_with(const struct reading *reading, const struct output_event *event)
{
    if (reading->bytes < reading->max_bytes || !reading->cursor->last_stream)
        return reading->bytes >= reading->max_bytes;
    return !reading->cursor->keeps_streams_together &&
           (bytes_ends_with(event->content, "\\n\"}") || reading->bytes / 2 >= reading->max_bytes);
}

static bool take(const struct output_event *event, void *context)
{
    struct reading *reading = context;
    struct output_cursor *cursor = reading->cursor;
    char stream = (char)output_event_stream(event);

    reading->is_full = reading->bytes >= reading->max_bytes && !stream;
    if (reading->is_full)
        return false;
    if (reading->bytes == 0)
        cursor->continues = stream && stream == cursor->last_stream;
    outputs_add(reading->outputs, event->type, event->content);
    reading->bytes += MESSAGE_BYTES + event->content.len;
    cursor->after = event->number;
    cursor->last_stream = stream;
    reading->is_full = may_end_with(reading, event) && event->number < cursor->last_number;
    return !reading->is_full;
}

static bool read_part(struct store *store, struct output_cursor *cursor, size_t max_bytes,
                      struct outputs *outputs, struct error *err)
{
    struct reading reading = {.cursor = cursor, .outputs = outputs, .max_bytes = max_bytes};
    struct output_range range = {cursor->session_key, cursor->execution_key, cursor->after,
                                 cursor->last_number,
                                 cursor->only_streams ? OUTPUT_ROWS_STREAMS : OUTPUT_ROWS_SHOWN};

    cursor->continues = false;
    if (!output_rows_read(store, &range, take, &reading, err))
        return false;
    outputs_start_at(outputs, cursor->count - cursor->continues);
    cursor->count += outputs_count(outputs) - cursor->continues;
    cursor->is_done = !reading.is_full;
    return true;
}

bool output_cursor_check(struct store *store, const struct output_cursor *cursor, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT 1 FROM executions, sessions "
                              "WHERE executions.key = ? AND sessions.key = ? AND NOT deleted",
                              SQL_INT(cursor->execution_key), SQL_INT(cursor->session_key)));

    return rows_next(&rows) ||
           (rows_check(&rows, err) &&
            error_set(err, ERROR_CONFLICT, "the outputs were deleted while being read"));
}

bool output_cursor_read(struct store *store, struct output_cursor *cursor, struct outputs *outputs,
                        struct error *err)
{
    return (cursor->after == 0 || output_cursor_check(store, cursor, err)) &&
           read_part(store, cursor, PART_BYTES, outputs, err);
}

bool output_cursor_read_all(struct store *store, struct output_cursor cursor,
                            struct outputs *outputs, struct error *err)
{
    return read_part(store, &cursor, SIZE_MAX, outputs, err);
}

/* For an index past the end, the cursor is left with nothing to read and with the count. */
static bool aim(struct store *store, size_t index, struct output_cursor *cursor, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, SQL("SELECT position, number, (SELECT number FROM output_starts "
                   "  WHERE execution = ?1 AND position = ?2 + 1) FROM output_starts "
                   "WHERE execution = ?1 AND position <= ?2 ORDER BY position DESC LIMIT 1",
                   SQL_INT(cursor->execution_key), SQL_INT(MIN(index, (size_t)INT32_MAX))));

    if (!rows_next(&rows))
        return rows_check(&rows, err);
    cursor->count = (size_t)rows_int(&rows, 0);
    if (cursor->count < index) {
        cursor->count++;
        return true;
    }
    cursor->after = rows_int(&rows, 1) - 1;
    cursor->last_number = rows_int(&rows, 2) > 0 ? rows_int(&rows, 2) - 1 : INT64_MAX;
    return true;
}

bool output_read_one(struct store *store, int64_t execution_key, size_t index,
                     struct outputs *outputs, struct error *err)
{
    struct output_cursor cursor = {.execution_key = execution_key};

    return aim(store, index, &cursor, err) && output_cursor_read_all(store, cursor, outputs, err);
}

/* The text around which two parts are joined. A stream's text is its last member in both forms. */
struct seams {
    const char *list_end;
    const char *text_start;
    const char *stream_end;
};

static const struct seams compact = {"]", "\"text\":\"", "\"}"};
static const struct seams in_file = {"\n   ]", "\"text\": [", "\n     ]\n    }"};

/* Returns what stands between the brackets of the part's own list. */
static struct bytes render(const struct output_list *list, const struct outputs *outputs,
                           struct buffer *json)
{
    AUTO_BUFFER struct buffer cell = {0};

    if (outputs_count(outputs) == 0)
        return BYTES("");
    if (!list->is_for_file) {
        outputs_write(outputs, json, list->references);
        return bytes_slice(buffer_bytes(json), 1, json->len - strlen(compact.list_end));
    }
    buffer_add(&cell, "{");
    members_add_key(&cell, "outputs");
    outputs_write(outputs, &cell, list->references);
    buffer_add(&cell, "}");
    layout_cell(buffer_bytes(&cell), 2, json);

    struct bytes items = json_raw_member(buffer_bytes(json), "outputs");
    return bytes_slice(items, 1, items.len - strlen(in_file.list_end));
}

void output_list_add(struct output_list *list, const struct output_cursor *cursor,
                     const struct outputs *outputs, struct buffer *out)
{
    const struct seams *seams = list->is_for_file ? &in_file : &compact;
    AUTO_BUFFER struct buffer json = {0};
    struct bytes items = render(list, outputs, &json);

    if (list->is_in_stream && cursor->continues) {
        const char *text = strstr(items.data, seams->text_start) + strlen(seams->text_start);

        items = bytes_slice(items, (size_t)(text - items.data), items.len);
        buffer_add(out, list->is_for_file && *text != ']' ? "," : "");
    } else {
        buffer_add(out, !list->has_begun ? "[" : list->is_in_stream ? seams->stream_end : "");
        buffer_add(out, list->has_items && items.len > 0 ? "," : "");
    }
    list->has_begun = true;
    list->has_items |= items.len > 0;
    list->is_in_stream =
        !cursor->is_done && cursor->last_stream && bytes_ends_with(items, seams->stream_end);
    buffer_append(
        out,
        bytes_slice(items, 0, items.len - (list->is_in_stream ? strlen(seams->stream_end) : 0)));
    if (cursor->is_done)
        buffer_add(out, list->has_items ? seams->list_end : "]");
}
