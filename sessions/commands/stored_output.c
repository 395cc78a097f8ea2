/* A row of command_output holds bytes from one block of a stream, so a command that writes little
 * and often rewrites its last row, and adds none. One more row holds the order of the two streams:
 * pairs of offsets, as little-endian 64-bit numbers. */

#include "sessions/commands/stored_output.h"

#include <endian.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"

#define BLOCK_BYTES (32 * KIB)

enum {
    TURNS_STREAM = COMMAND_STREAM_COUNT,
    ROWS_PER_DELETE = 64,
};

static struct stored_stream state_of(const struct spool *spool)
{
    uint64_t gap_end = spool_seek(spool, spool->head.len);
    bool has_gap = gap_end > spool->head.len;

    return (struct stored_stream){spool->total, has_gap ? spool->head.len : 0,
                                  has_gap ? gap_end : 0};
}

static bool is_same(struct stored_stream a, struct stored_stream b)
{
    return a.end == b.end && a.gap_start == b.gap_start && a.gap_end == b.gap_end;
}

bool stored_output_is_current(const struct stored_output *stored,
                              const struct transcript *transcript)
{
    for (enum command_stream i = 0; i < COMMAND_STREAM_COUNT; i++) {
        if (!is_same(stored->streams[i], state_of(transcript_spool(transcript, i))))
            return false;
    }
    return true;
}

static bool write_row(const struct stored_output *stored, struct store *store, unsigned stream,
                      uint64_t start, struct bytes bytes, struct error *err)
{
    return store_write(store,
                       SQL("REPLACE INTO command_output VALUES (?, ?, ?, ?, ?)",
                           SQL_INT(stored->session_key), SQL_INT(stored->command_number),
                           SQL_INT(stream), SQL_INT(start), SQL_BYTES(bytes)),
                       err);
}

static bool delete_gap(const struct stored_output *stored, struct store *store, unsigned stream,
                       struct stored_stream now, struct error *err)
{
    return store_write(
        store,
        SQL("DELETE FROM command_output WHERE session = ? AND command = ? AND "
            "stream = ? AND start >= ? AND start < ?5 AND start + length(bytes) <= ?5",
            SQL_INT(stored->session_key), SQL_INT(stored->command_number), SQL_INT(stream),
            SQL_INT(now.gap_start), SQL_INT(now.gap_end)),
        err);
}

static bool save_stream(struct stored_output *stored, struct store *store, unsigned stream,
                        const struct spool *spool, size_t *written_bytes, struct error *err)
{
    struct stored_stream now = state_of(spool);
    uint64_t end = stored->streams[stream].end;
    uint64_t at = end < now.end ? end - end % BLOCK_BYTES : end;

    if (now.gap_end > 0 && !delete_gap(stored, store, stream, now, err))
        return false;
    while ((at = spool_seek(spool, at)) < now.end) {
        AUTO_BUFFER struct buffer block = {0};

        spool_copy(spool, at, at - at % BLOCK_BYTES + BLOCK_BYTES, &block);
        if (at + block.len > end &&
            !write_row(stored, store, stream, at, buffer_bytes(&block), err))
            return false;
        at += block.len;
        *written_bytes += block.len;
    }
    stored->streams[stream] = now;
    return true;
}

static bool save_turns(struct stored_output *stored, struct store *store, struct turns turns,
                       struct error *err)
{
    AUTO_BUFFER struct buffer row = {0};

    if (turns.total == stored->turn_total)
        return true;
    for (size_t i = 0; i < turns.count; i++) {
        uint64_t pair[] = {htole64(turns.items[i].offsets[0]), htole64(turns.items[i].offsets[1])};

        buffer_append(&row, (struct bytes){(const char *)pair, sizeof(pair)});
    }
    stored->turn_total = turns.total;
    return write_row(stored, store, TURNS_STREAM, 0, buffer_bytes(&row), err);
}

bool stored_output_save(struct stored_output *stored, const struct transcript *transcript,
                        struct store *store, size_t *surplus_bytes, struct error *err)
{
    size_t other_bytes = 0;

    for (enum command_stream i = 0; i < COMMAND_STREAM_COUNT; i++) {
        const struct spool *spool = transcript_spool(transcript, i);
        bool is_surplus = stored->streams[i].end > transcript_limit_bytes(transcript);
        size_t *count = is_surplus ? surplus_bytes : &other_bytes;

        if (count && !is_same(stored->streams[i], state_of(spool)) &&
            !save_stream(stored, store, i, spool, count, err))
            return false;
    }
    return save_turns(stored, store, transcript_turns(transcript), err);
}

static void load_turns(struct transcript *transcript, struct bytes row)
{
    size_t count = row.len / sizeof(struct transcript_cursor);
    AUTO_FREE struct transcript_cursor *turns = alloc_resize(NULL, count + 1, sizeof(*turns));

    memcpy(turns, row.data, count * sizeof(*turns));
    for (size_t i = 0; i < count; i++)
        turns[i] = (struct transcript_cursor){
            {le64toh(turns[i].offsets[0]), le64toh(turns[i].offsets[1])}};
    transcript_set_turns(transcript, turns, count);
}

bool stored_output_load(struct stored_output *stored, struct transcript *transcript,
                        struct store *store, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT stream, start, bytes FROM command_output "
                              "WHERE session = ? AND command = ? ORDER BY stream, start",
                              SQL_INT(stored->session_key), SQL_INT(stored->command_number)));

    while (rows_next(&rows)) {
        int64_t stream = rows_int(&rows, 0);

        if (stream == TURNS_STREAM)
            load_turns(transcript, rows_bytes(&rows, 2));
        else if (stream == COMMAND_STDOUT || stream == COMMAND_STDERR)
            transcript_add_at(transcript, (enum command_stream)stream, (uint64_t)rows_int(&rows, 1),
                              rows_bytes(&rows, 2));
    }
    for (enum command_stream i = 0; i < COMMAND_STREAM_COUNT; i++)
        stored->streams[i] = state_of(transcript_spool(transcript, i));
    stored->turn_total = transcript_turns(transcript).total;
    return rows_check(&rows, err);
}

bool stored_output_summarize(const struct stored_output *stored, struct store *store,
                             size_t limit_bytes, struct stored_summary *summary, struct error *err)
{
    AUTO_ROWS struct rows rows =
        store_read(store, SQL("SELECT stream, sum(length(bytes)), max(start + length(bytes)) FROM "
                              "command_output WHERE session = ? AND command = ? GROUP BY stream",
                              SQL_INT(stored->session_key), SQL_INT(stored->command_number)));
    uint64_t kept[COMMAND_STREAM_COUNT] = {0};
    uint64_t *end = summary->end.offsets;

    while (rows_next(&rows)) {
        int64_t stream = rows_int(&rows, 0);

        if (stream == COMMAND_STDOUT || stream == COMMAND_STDERR) {
            kept[stream] = (uint64_t)rows_int(&rows, 1);
            end[stream] = MAX(end[stream], (uint64_t)rows_int(&rows, 2));
        }
    }
    for (size_t i = 0; i < COMMAND_STREAM_COUNT; i++) {
        summary->bytes += MIN(kept[i], limit_bytes);
        summary->is_truncated |= end[i] > MIN(kept[i], limit_bytes);
    }
    return rows_check(&rows, err);
}

bool stored_output_delete_some(struct store *store, int64_t session_key, uint32_t command_number,
                               bool *is_gone, struct error *err)
{
    if (!store_write(store,
                     SQL("DELETE FROM command_output WHERE rowid IN (SELECT rowid FROM "
                         "command_output WHERE session = ? AND command = ? LIMIT ?)",
                         SQL_INT(session_key), SQL_INT(command_number), SQL_INT(ROWS_PER_DELETE)),
                     err))
        return false;
    *is_gone = store_changed_rows(store) < ROWS_PER_DELETE;
    return true;
}
