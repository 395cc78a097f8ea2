#include "sessions/executions/transcript.h"

#include <inttypes.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/hash.h"
#include "protocol/base/json_raw.h"

/* Counted for each row, so that empty outputs cannot grow the store without limit. */
enum {
    ROW_OVERHEAD_BYTES = 64
};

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
    struct buffer text; /* a stream's, still escaped */
};

void transcript_init(struct transcript *transcript)
{
    TAILQ_INIT(&transcript->pending);
}

void transcript_clear(struct transcript *transcript)
{
    for (struct piece *piece; (piece = TAILQ_FIRST(&transcript->pending)); free(piece)) {
        TAILQ_REMOVE(&transcript->pending, piece, entry);
        message_release(piece->message);
        buffer_clear(&piece->text);
    }
    transcript->pending_bytes = 0;
}

bool transcript_has_pending(const struct transcript *transcript)
{
    return !TAILQ_EMPTY(&transcript->pending);
}

static struct piece *add_piece(struct transcript *transcript, enum kind kind)
{
    struct piece *piece = alloc_zeroed(sizeof(*piece));

    piece->kind = kind;
    TAILQ_INSERT_TAIL(&transcript->pending, piece, entry);
    return piece;
}

static void add_stream(struct transcript *transcript, const struct message *message)
{
    struct piece *last = TAILQ_LAST(&transcript->pending, pieces);
    bool is_stderr = json_raw_says(message_field(message, PART_CONTENT, "name"), "stderr");

    if (!last || last->kind != KIND_STREAM || last->is_stderr != is_stderr)
        last = add_piece(transcript, KIND_STREAM);
    last->is_stderr = is_stderr;
    buffer_append(&last->text, json_raw_inside(message_field(message, PART_CONTENT, "text")));
}

bool transcript_add(struct transcript *transcript, struct message *message)
{
    enum kind kind = KIND_STREAM;

    while (kind <= KIND_CLEAR && !message_is(message, type_names[kind]))
        kind++;
    if (message->channel != CHANNEL_IOPUB || kind > KIND_CLEAR)
        return false;
    if (kind == KIND_CLEAR && bytes_is(message_field(message, PART_CONTENT, "wait"), "true")) {
        transcript->clears_at_next = true;
        return true;
    }
    if (kind == KIND_CLEAR || (transcript->clears_at_next && kind != KIND_UPDATE)) {
        transcript->clears_at_next = false;
        add_piece(transcript, KIND_CLEAR);
    }
    if (kind == KIND_STREAM)
        add_stream(transcript, message);
    else if (kind != KIND_CLEAR)
        add_piece(transcript, kind)->message = message_retain(message);
    transcript->pending_bytes += ROW_OVERHEAD_BYTES + message->parts[PART_CONTENT].len;
    return true;
}

/* One run of transcript_write. */
struct writer {
    struct transcript *transcript;
    struct store *store;
    int64_t session_bytes;
    struct error *err;
};

static void count(struct writer *writer, int64_t bytes)
{
    writer->transcript->recorded_bytes += bytes;
    writer->session_bytes += bytes;
}

static bool insert(struct writer *writer, enum kind kind, const char *display, struct bytes content)
{
    struct transcript *transcript = writer->transcript;

    count(writer, ROW_OVERHEAD_BYTES + (int64_t)content.len);
    return store_write(writer->store,
                       SQL("INSERT INTO outputs VALUES (?, ?, ?, ?, ?)",
                           SQL_INT(transcript->execution_key), SQL_INT(++transcript->last_number),
                           SQL_TEXT(type_names[kind]), SQL_TEXT(display), SQL_BYTES(content)),
                       writer->err);
}

static bool has_room(const struct writer *writer, int64_t bytes)
{
    return writer->transcript->recorded_bytes + bytes <= writer->transcript->max_bytes &&
           writer->session_bytes + bytes <= writer->transcript->max_session_bytes;
}

/* The notice overfills the record for good, so it is written only once. */
static bool note_full(struct writer *writer)
{
    struct transcript *transcript = writer->transcript;

    transcript->truncated = true;
    if (transcript->recorded_bytes > transcript->max_bytes)
        return true;

    bool written = insert(writer, KIND_STREAM, NULL, BYTES(FULL_NOTICE));
    transcript->recorded_bytes += transcript->max_bytes;
    return written;
}

/* Runs a DELETE that returns the length of each row's content. */
static bool delete_rows(struct writer *writer, struct sql sql)
{
    AUTO_ROWS struct rows rows = store_read(writer->store, sql);

    while (rows_next(&rows))
        count(writer, -(ROW_OVERHEAD_BYTES + rows_int(&rows, 0)));
    return rows_check(&rows, writer->err);
}

static bool write_clear(struct writer *writer)
{
    struct transcript *transcript = writer->transcript;

    if (!delete_rows(writer,
                     SQL("DELETE FROM outputs WHERE execution = ? RETURNING length(content)",
                         SQL_INT(transcript->execution_key))))
        return false;
    transcript->recorded_bytes = 0;
    return insert(writer, KIND_CLEAR, NULL, BYTES("{}"));
}

/* Gives every earlier output of a display, in any cell, its new content. */
static bool update_display(struct writer *writer, const char *display, struct bytes content)
{
    AUTO_ROWS struct rows rows =
        store_read(writer->store, SQL("SELECT sum(? - length(content)) FROM outputs "
                                      "WHERE display = ? AND type = 'display_data'",
                                      SQL_INT(content.len), SQL_TEXT(display)));
    int64_t growth = rows_next(&rows) ? rows_int(&rows, 0) : 0;

    if (!rows_check(&rows, writer->err))
        return false;
    rows_close(&rows);
    if (!has_room(writer, growth))
        return note_full(writer);
    writer->session_bytes += growth;
    return store_write(
        writer->store,
        SQL("UPDATE outputs SET content = ? WHERE display = ? AND type = 'display_data'",
            SQL_BYTES(content), SQL_TEXT(display)),
        writer->err);
}

static char *display_of(const struct transcript *transcript, const struct message *message)
{
    struct bytes id =
        json_raw_member(message_field(message, PART_CONTENT, "transient"), "display_id");

    if (!json_raw_is_string(id))
        return NULL;
    return alloc_format("%" PRId64 ":%" PRIx64, transcript->session_key, hash_bytes(id));
}

static bool write_piece(struct writer *writer, const struct piece *piece)
{
    AUTO_BUFFER struct buffer stream = {0};
    AUTO_FREE char *display = NULL;

    if (piece->kind == KIND_CLEAR)
        return write_clear(writer);
    if (piece->kind == KIND_STREAM) {
        buffer_format(&stream, "{\"name\":\"%s\",\"text\":\"",
                      piece->is_stderr ? "stderr" : "stdout");
        buffer_append(&stream, buffer_bytes(&piece->text));
        buffer_add(&stream, "\"}");
    } else if (piece->kind == KIND_DISPLAY || piece->kind == KIND_UPDATE) {
        display = display_of(writer->transcript, piece->message);
    }

    /* An update is kept only for those who follow the execution, and only the latest matters. */
    if (piece->kind == KIND_UPDATE &&
        !delete_rows(writer, SQL("DELETE FROM outputs WHERE display = ? AND execution = ? AND "
                                 "type = 'update_display_data' RETURNING length(content)",
                                 SQL_TEXT(display), SQL_INT(writer->transcript->execution_key))))
        return false;

    struct bytes content =
        piece->message ? piece->message->parts[PART_CONTENT] : buffer_bytes(&stream);
    if (!has_room(writer, ROW_OVERHEAD_BYTES + (int64_t)content.len))
        return note_full(writer);
    return (!display || update_display(writer, display, content)) &&
           insert(writer, piece->kind, display, content);
}

static bool write_pieces(struct transcript *transcript, struct store *store, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT recorded_bytes FROM sessions WHERE key = ?",
                              SQL_INT(transcript->session_key)));
    struct writer writer = {transcript, store, rows_next(&rows) ? rows_int(&rows, 0) : 0, err};
    const struct piece *piece;

    if (!rows_check(&rows, err))
        return false;
    rows_close(&rows);
    TAILQ_FOREACH (piece, &transcript->pending, entry) {
        if (!write_piece(&writer, piece))
            return false;
    }
    return store_write(store,
                       SQL("UPDATE sessions SET recorded_bytes = ? WHERE key = ?",
                           SQL_INT(writer.session_bytes), SQL_INT(transcript->session_key)),
                       err);
}

bool transcript_write(struct transcript *transcript, struct store *store, struct error *err)
{
    bool written = !transcript_has_pending(transcript) || write_pieces(transcript, store, err);

    transcript_clear(transcript);
    return written;
}

void transcript_note_loss(struct transcript *transcript)
{
    transcript->truncated = true;
}
