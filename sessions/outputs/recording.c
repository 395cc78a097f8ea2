#include "sessions/outputs/recording.h"

#include <inttypes.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/hash.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "sessions/outputs/displays.h"
#include "sessions/outputs/output_rows.h"
#include "sessions/outputs/sharing.h"

/* Counted for each row, so that empty outputs cannot grow the store without limit. */
enum {
    ROW_OVERHEAD_BYTES = 64
};

/* Longer text takes several rows, so that it can be read a part at a time. */
#define MAX_STREAM_ROW_BYTES (256 * KIB)

#define FULL_NOTICE                                                                            \
    "{\"name\":\"stderr\",\"text\":\"[cellblock] Further output is not recorded: this cell's " \
    "record (message_bytes and output_bytes) or the session's (disk_mb) is full.\\n\"}"

enum kind {
    KIND_STREAM,
    KIND_DISPLAY,
    KIND_RESULT,
    KIND_ERROR,
    KIND_UPDATE,
    KIND_CLEAR
};

static const char *const type_names[] = {"stream", "display_data",        "execute_result",
                                         "error",  "update_display_data", "clear_output"};

struct piece {
    TAILQ_ENTRY(piece) entry;
    enum kind kind;
    struct message *message;
    bool is_stderr;
    uint64_t captor;
    struct buffer text; /* a stream's, still escaped */
};

void recording_init(struct recording *recording)
{
    TAILQ_INIT(&recording->pending);
}

void recording_clear(struct recording *recording)
{
    for (struct piece *piece; (piece = TAILQ_FIRST(&recording->pending)); free(piece)) {
        TAILQ_REMOVE(&recording->pending, piece, entry);
        message_release(piece->message);
        buffer_clear(&piece->text);
    }
    recording->pending_bytes = 0;
}

bool recording_has_pending(const struct recording *recording)
{
    return !TAILQ_EMPTY(&recording->pending);
}

static struct piece *add_piece(struct recording *recording, enum kind kind)
{
    struct piece *piece = alloc_zeroed(sizeof(*piece));

    piece->kind = kind;
    piece->captor = recording->captor;
    TAILQ_INSERT_TAIL(&recording->pending, piece, entry);
    return piece;
}

static void add_stream(struct recording *recording, const struct message *message)
{
    struct piece *last = TAILQ_LAST(&recording->pending, pieces);
    bool is_stderr = json_raw_says(message_field(message, PART_CONTENT, "name"), "stderr");

    if (!last || last->kind != KIND_STREAM || last->is_stderr != is_stderr ||
        last->captor != recording->captor)
        last = add_piece(recording, KIND_STREAM);
    last->is_stderr = is_stderr;
    buffer_append(&last->text, json_raw_inside(message_field(message, PART_CONTENT, "text")));
}

/* Within `with output:`, an Output widget names the request whose output it takes. No widget is
 * kept here, so that output stays in the cell, but the widget must not clear the rest. */
static void follow_capture(struct recording *recording, const struct message *message)
{
    struct bytes state = json_raw_member(message_field(message, PART_CONTENT, "data"), "state");
    struct bytes request = json_raw_member(state, "msg_id");

    if (json_raw_inside(request).len > 0) {
        recording->capture_depth++;
        recording->captor = hash_bytes(message_field(message, PART_CONTENT, "comm_id")) | 1;
    } else if (json_raw_is_string(request) && recording->capture_depth > 0) {
        /* An outer widget is known only by its depth. */
        recording->captor = --recording->capture_depth;
    }
}

bool recording_add(struct recording *recording, struct message *message)
{
    bool *clears_at_next = &recording->clears_at_next[recording->captor != 0];
    enum kind kind = KIND_STREAM;

    if (message_is(message, "comm_msg") && message->parts[PART_CONTENT].len < KIB)
        follow_capture(recording, message);
    while (kind <= KIND_CLEAR && !message_is(message, type_names[kind]))
        kind++;
    if (message->channel != CHANNEL_IOPUB || kind > KIND_CLEAR)
        return false;
    if (kind == KIND_CLEAR && bytes_is(message_field(message, PART_CONTENT, "wait"), "true")) {
        *clears_at_next = true;
        return true;
    }
    if (kind == KIND_CLEAR || (*clears_at_next && kind != KIND_UPDATE)) {
        *clears_at_next = false;
        add_piece(recording, KIND_CLEAR);
    }
    if (kind == KIND_STREAM)
        add_stream(recording, message);
    else if (kind != KIND_CLEAR)
        add_piece(recording, kind)->message = message_retain(message);
    recording->pending_bytes += ROW_OVERHEAD_BYTES + message->parts[PART_CONTENT].len;
    return true;
}

/* One run of recording_write. */
struct writer {
    struct recording *recording;
    struct store *store;
    int64_t session_bytes;
    struct error *err;

    /* Of the outputs as a notebook lists them, in which the rows of a stream are one. */
    int64_t output_count;
    enum output_stream last_stream;
};

static void count(struct writer *writer, int64_t bytes)
{
    writer->recording->recorded_bytes += bytes;
    writer->session_bytes += bytes;
}

static bool find_last_output(struct writer *writer)
{
    AUTO_ROWS struct rows rows =
        store_read(writer->store, SQL("SELECT position, stream FROM output_starts "
                                      "WHERE execution = ? ORDER BY position DESC LIMIT 1",
                                      SQL_INT(writer->recording->execution_key)));
    bool has_any = rows_next(&rows);

    writer->output_count = has_any ? rows_int(&rows, 0) + 1 : 0;
    writer->last_stream = has_any ? (enum output_stream)rows_int(&rows, 1) : OUTPUT_NO_STREAM;
    return rows_check(&rows, writer->err);
}

/* For the row that is written next. */
static bool note_start(struct writer *writer, enum kind kind, struct bytes content)
{
    const struct recording *recording = writer->recording;
    enum output_stream stream =
        output_event_stream(&(struct output_event){0, bytes_of(type_names[kind]), content});

    if (kind == KIND_UPDATE || kind == KIND_CLEAR || (stream && stream == writer->last_stream))
        return true;
    writer->last_stream = stream;
    return store_write(writer->store,
                       SQL("INSERT INTO output_starts VALUES (?, ?, ?, ?)",
                           SQL_INT(recording->execution_key), SQL_INT(writer->output_count++),
                           SQL_INT(recording->last_number + 1), SQL_INT(stream)),
                       writer->err);
}

static bool insert(struct writer *writer, enum kind kind, const char *display, struct bytes content)
{
    struct recording *recording = writer->recording;

    if (!note_start(writer, kind, content))
        return false;
    count(writer, ROW_OVERHEAD_BYTES + (int64_t)content.len);
    return store_write(writer->store,
                       SQL("INSERT INTO outputs VALUES (?, ?, ?, ?, ?)",
                           SQL_INT(recording->execution_key), SQL_INT(++recording->last_number),
                           SQL_TEXT(type_names[kind]), SQL_TEXT(display), SQL_BYTES(content)),
                       writer->err);
}

static bool has_room(const struct writer *writer, int64_t bytes)
{
    return writer->recording->recorded_bytes + bytes <= writer->recording->max_bytes &&
           writer->session_bytes + bytes <= writer->recording->max_session_bytes;
}

/* The notice overfills the record for good, so it is written only once. */
static bool note_full(struct writer *writer)
{
    struct recording *recording = writer->recording;

    recording->truncated = true;
    if (recording->recorded_bytes > recording->max_bytes)
        return true;

    bool written = insert(writer, KIND_STREAM, NULL, BYTES(FULL_NOTICE));
    recording->recorded_bytes += recording->max_bytes;
    return written;
}

/* Runs a DELETE that returns the length of each row's content, and the display that it shows. */
static bool delete_rows(struct writer *writer, struct sql sql)
{
    AUTO_ROWS struct rows rows = store_read(writer->store, sql);

    while (rows_next(&rows)) {
        int64_t display_bytes = 0;

        if (rows_text(&rows, 1) &&
            !displays_release(writer->store, writer->recording->session_key, rows_text(&rows, 1),
                              &display_bytes, writer->err))
            return false;
        count(writer, -(ROW_OVERHEAD_BYTES + rows_int(&rows, 0) + display_bytes));
    }
    return rows_check(&rows, writer->err);
}

static bool clear_after(struct writer *writer, int64_t number)
{
    int64_t key = writer->recording->execution_key;

    return sharing_detach(writer->store, key, writer->err) &&
           delete_rows(writer, SQL("DELETE FROM outputs WHERE execution = ? AND number > ? "
                                   "RETURNING length(content), "
                                   "iif(type = 'update_display_data', NULL, display)",
                                   SQL_INT(key), SQL_INT(number))) &&
           store_write(writer->store,
                       SQL("DELETE FROM output_starts WHERE execution = ?1 AND position > coalesce("
                           "(SELECT position FROM output_starts WHERE execution = ?1 AND "
                           "number <= ?2 ORDER BY position DESC LIMIT 1), -1)",
                           SQL_INT(key), SQL_INT(number)),
                       writer->err) &&
           find_last_output(writer);
}

static bool write_clear(struct writer *writer)
{
    if (!clear_after(writer, 0))
        return false;
    writer->recording->recorded_bytes = 0;
    return insert(writer, KIND_CLEAR, NULL, BYTES("{}"));
}

/* Followers are not told, as no event could say how much has gone. */
static bool clear_captured(struct writer *writer)
{
    return clear_after(writer, writer->recording->captor_number);
}

static char *display_of(const struct message *message)
{
    struct bytes id =
        json_raw_member(message_field(message, PART_CONTENT, "transient"), "display_id");

    return json_raw_is_string(id) ? alloc_format("%" PRIx64, hash_bytes(id)) : NULL;
}

/* Every earlier output of the display, in any cell, takes on this content. It is stored once, but
 * counted for each of them, so that reading them costs no more than the record may hold. */
static bool write_display(struct writer *writer, enum kind kind, const char *name,
                          struct bytes content)
{
    const struct recording *recording = writer->recording;
    struct display old;

    /* An update is kept only for those who follow the execution, and only the latest matters. */
    if (kind == KIND_UPDATE &&
        !delete_rows(writer, SQL("DELETE FROM outputs WHERE execution = ? AND display = ? AND "
                                 "type = 'update_display_data' RETURNING length(content), NULL",
                                 SQL_INT(recording->execution_key), SQL_TEXT(name))))
        return false;
    if (!displays_find(writer->store, recording->session_key, name, &old, writer->err))
        return false;

    struct bytes latest = old.uses > 0 ? content : BYTES("");
    int64_t uses = old.uses + (kind != KIND_UPDATE);
    int64_t growth = uses * (int64_t)latest.len - old.uses * old.bytes;
    if (!has_room(writer, growth + ROW_OVERHEAD_BYTES + (int64_t)content.len))
        return note_full(writer);
    count(writer, growth);
    return (uses == 0 || displays_save(writer->store, recording->session_key, name, uses, latest,
                                       writer->err)) &&
           insert(writer, kind, name, content);
}

static bool write_plain(struct writer *writer, enum kind kind, struct bytes content)
{
    return has_room(writer, ROW_OVERHEAD_BYTES + (int64_t)content.len)
               ? insert(writer, kind, NULL, content)
               : note_full(writer);
}

/* How much of a stream's escaped text goes into one row: whole lines if it can, and else whole
 * characters. Both halves of a surrogate pair are one character. */
static size_t measure_row(struct bytes text)
{
    size_t line_end = 0;
    size_t character_end = 0;

    if (text.len <= MAX_STREAM_ROW_BYTES)
        return text.len;
    for (size_t at = 0; at < MAX_STREAM_ROW_BYTES;) {
        const char *next = text.data + at;
        bool is_code = next[0] == '\\' && next[1] == 'u';
        bool is_second_half = is_code && strchr("dD", next[2]) && strchr("cdefCDEF", next[3]);

        if (!is_second_half && ((unsigned char)next[0] & 0xc0) != 0x80)
            character_end = at;
        at += is_code ? 6 : next[0] == '\\' ? 2 : 1;
        if (next[0] == '\\' && next[1] == 'n')
            line_end = at;
        if (character_end == 0 && at >= MAX_STREAM_ROW_BYTES)
            character_end = at;
    }
    return line_end > MAX_STREAM_ROW_BYTES / 2 ? line_end : character_end;
}

static bool write_stream(struct writer *writer, const struct piece *piece)
{
    struct bytes rest = buffer_bytes(&piece->text);

    do {
        AUTO_BUFFER struct buffer content = {0};
        size_t len = measure_row(rest);

        MEMBERS_OPEN(&content, MEMBER_TEXT("name", piece->is_stderr ? "stderr" : "stdout"));
        members_begin(&content, "text", "\"");
        buffer_append(&content, bytes_slice(rest, 0, len));
        buffer_add(&content, "\"}");
        if (!write_plain(writer, KIND_STREAM, buffer_bytes(&content)))
            return false;
        rest = bytes_slice(rest, len, rest.len);
    } while (rest.len > 0);
    return true;
}

static bool write_piece(struct writer *writer, const struct piece *piece)
{
    if (piece->kind == KIND_CLEAR)
        return piece->captor ? clear_captured(writer) : write_clear(writer);
    if (piece->kind == KIND_STREAM)
        return write_stream(writer, piece);

    AUTO_FREE char *display = piece->kind == KIND_ERROR ? NULL : display_of(piece->message);
    struct bytes content = piece->message->parts[PART_CONTENT];
    return display ? write_display(writer, piece->kind, display, content)
                   : write_plain(writer, piece->kind, content);
}

static bool write_pieces(struct recording *recording, struct store *store, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT recorded_bytes FROM sessions WHERE key = ?",
                              SQL_INT(recording->session_key)));
    struct writer writer = {recording, store, rows_next(&rows) ? rows_int(&rows, 0) : 0,
                            .err = err};
    const struct piece *piece;

    if (!rows_check(&rows, err))
        return false;
    rows_close(&rows);
    if (recording->last_number > 0 && !find_last_output(&writer))
        return false;
    TAILQ_FOREACH (piece, &recording->pending, entry) {
        if (piece->captor != recording->written_captor)
            recording->captor_number = recording->last_number;
        recording->written_captor = piece->captor;
        if (!write_piece(&writer, piece))
            return false;
    }
    return store_write(store,
                       SQL("UPDATE sessions SET recorded_bytes = ? WHERE key = ?",
                           SQL_INT(writer.session_bytes), SQL_INT(recording->session_key)),
                       err);
}

bool recording_write(struct recording *recording, struct store *store, struct error *err)
{
    return !recording_has_pending(recording) || write_pieces(recording, store, err);
}

void recording_give_up(struct recording *recording)
{
    recording->truncated |= recording_has_pending(recording);
    recording_clear(recording);
}
