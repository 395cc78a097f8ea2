#include "sessions/commands/transcript.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/utf8.h"

#define MAX_PIECE_BYTES (64 * KIB)

enum {
    MAX_TURNS = 4096,
    LONGEST_CHARACTER = 4,
};

struct transcript {
    struct spool spools[COMMAND_STREAM_COUNT];
    size_t limit_bytes;
    size_t window_bytes;
    bool ended;
    struct transcript_cursor end; /* once it has */

    /* Where both streams stood each time that the other one took over. */
    struct transcript_cursor *turns;
    size_t turn_count;
    uint64_t turn_total;
    enum command_stream latest;
};

static size_t head_bytes(const struct transcript *transcript)
{
    return transcript->limit_bytes / 2;
}

static size_t tail_bytes(const struct transcript *transcript)
{
    return transcript->limit_bytes - head_bytes(transcript);
}

struct transcript *transcript_new(size_t limit_bytes, size_t window_bytes)
{
    struct transcript *transcript = alloc_zeroed(sizeof(*transcript));

    transcript->limit_bytes = limit_bytes;
    transcript->window_bytes = window_bytes;
    for (size_t i = 0; i < COMMAND_STREAM_COUNT; i++) {
        transcript->spools[i].head.limit = head_bytes(transcript);
        transcript->spools[i].tail.limit = MAX(tail_bytes(transcript), window_bytes);
    }
    return transcript;
}

void transcript_free(struct transcript *transcript)
{
    if (!transcript)
        return;
    for (size_t i = 0; i < COMMAND_STREAM_COUNT; i++)
        spool_clear(&transcript->spools[i]);
    free(transcript->turns);
    free(transcript);
}

static void note_turn(struct transcript *transcript)
{
    if (transcript->turn_count == MAX_TURNS) {
        transcript->turn_count /= 2;
        memcpy(transcript->turns, transcript->turns + transcript->turn_count,
               transcript->turn_count * sizeof(struct transcript_cursor));
    }
    transcript->turns = alloc_resize(transcript->turns, transcript->turn_count + 1,
                                     sizeof(struct transcript_cursor));
    transcript->turn_total++;
    transcript->turns[transcript->turn_count++] =
        (struct transcript_cursor){{transcript->spools[0].total, transcript->spools[1].total}};
}

void transcript_add(struct transcript *transcript, enum command_stream stream, struct bytes bytes)
{
    if (stream != transcript->latest)
        note_turn(transcript);
    transcript->latest = stream;
    spool_add(&transcript->spools[stream], bytes);
}

void transcript_add_at(struct transcript *transcript, enum command_stream stream, uint64_t offset,
                       struct bytes bytes)
{
    struct spool *spool = &transcript->spools[stream];

    if (offset >= INT64_MAX / 2)
        return;
    if (offset > spool->total)
        spool_skip_to(spool, offset);
    if (spool->total - offset < bytes.len)
        transcript_add(transcript, stream, bytes_slice(bytes, spool->total - offset, bytes.len));
}

void transcript_end(struct transcript *transcript)
{
    transcript->ended = true;
    transcript->end =
        (struct transcript_cursor){{transcript->spools[0].total, transcript->spools[1].total}};
}

size_t transcript_limit_bytes(const struct transcript *transcript)
{
    return transcript->limit_bytes;
}

const struct spool *transcript_spool(const struct transcript *transcript,
                                     enum command_stream stream)
{
    return &transcript->spools[stream];
}

struct turns transcript_turns(const struct transcript *transcript)
{
    return (struct turns){transcript->turns, transcript->turn_count, transcript->turn_total};
}

/* The first turn is stderr's, and an even number of them is dropped at a time. */
void transcript_set_turns(struct transcript *transcript, const struct transcript_cursor *turns,
                          size_t count)
{
    transcript->turn_count = MIN(count, MAX_TURNS);
    transcript->turns = alloc_resize(transcript->turns, transcript->turn_count + 1,
                                     sizeof(struct transcript_cursor));
    memcpy(transcript->turns, turns, transcript->turn_count * sizeof(struct transcript_cursor));
    transcript->latest = count % 2 == 1 ? COMMAND_STDERR : COMMAND_STDOUT;
}

void transcript_shrink(struct transcript *transcript, size_t limit_bytes, size_t window_bytes)
{
    transcript->limit_bytes = MIN(transcript->limit_bytes, limit_bytes);
    transcript->window_bytes = MIN(transcript->window_bytes, window_bytes);
    for (size_t i = 0; i < COMMAND_STREAM_COUNT; i++) {
        spool_shrink(&transcript->spools[i], head_bytes(transcript),
                     MAX(tail_bytes(transcript), transcript->window_bytes));
    }
}

size_t transcript_memory_bytes(const struct transcript *transcript)
{
    return spool_memory_bytes(&transcript->spools[0]) + spool_memory_bytes(&transcript->spools[1]) +
           transcript->turn_count * sizeof(struct transcript_cursor);
}

/* The end of a stream, short of a character whose other bytes may yet come. */
static uint64_t end_of_text(const struct transcript *transcript, enum command_stream stream)
{
    const struct spool *spool = &transcript->spools[stream];
    AUTO_BUFFER struct buffer last = {0};

    if (!transcript->ended)
        spool_copy(spool, spool->total - MIN(spool->total, LONGEST_CHARACTER), spool->total, &last);
    return spool->total - utf8_unfinished_len(buffer_bytes(&last));
}

static uint64_t end_for_cursors(const struct transcript *transcript, enum command_stream stream,
                                enum reading reading)
{
    if (transcript->ended)
        return transcript->end.offsets[stream];
    return reading == READ_TEXT ? end_of_text(transcript, stream)
                                : transcript->spools[stream].total;
}

static bool is_behind(const struct transcript_cursor *cursor, const struct transcript_cursor *goal,
                      const struct transcript_cursor *end, enum command_stream stream)
{
    return cursor->offsets[stream] < MIN(goal->offsets[stream], end->offsets[stream]);
}

/* The first turn that the cursor has not reached, or else `end`. */
static const struct transcript_cursor *next_goal(const struct transcript *transcript,
                                                 const struct transcript_cursor *cursor,
                                                 const struct transcript_cursor *end)
{
    size_t low = 0;

    for (size_t high = transcript->turn_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const struct transcript_cursor *turn = &transcript->turns[middle];

        if (is_behind(cursor, turn, end, COMMAND_STDOUT) ||
            is_behind(cursor, turn, end, COMMAND_STDERR))
            high = middle;
        else
            low = middle + 1;
    }
    return low < transcript->turn_count ? &transcript->turns[low] : end;
}

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* `text` starts at `from`. Adds the rest of its last character, as far as `end` allows. */
static void finish_character(const struct spool *spool, uint64_t from, uint64_t end,
                             struct buffer *text)
{
    AUTO_BUFFER struct buffer next = {0};
    uint64_t at = from + text->len;

    spool_copy(spool, at, MIN(end, at + LONGEST_CHARACTER - 1), &next);
    for (size_t i = 0; i < next.len && continues_character(next.data[i]); i++)
        buffer_append(text, (struct bytes){&next.data[i], 1});
}

bool transcript_read(const struct transcript *transcript, struct transcript_cursor *cursor,
                     enum reading reading, struct piece *piece)
{
    struct transcript_cursor end;

    for (enum command_stream i = 0; i < COMMAND_STREAM_COUNT; i++)
        end.offsets[i] = end_for_cursors(transcript, i, reading);

    const struct transcript_cursor *goal = next_goal(transcript, cursor, &end);
    enum command_stream stream =
        is_behind(cursor, goal, &end, COMMAND_STDOUT) ? COMMAND_STDOUT : COMMAND_STDERR;
    if (!is_behind(cursor, goal, &end, stream))
        return false;

    const struct spool *spool = &transcript->spools[stream];
    uint64_t from = cursor->offsets[stream];
    uint64_t to = MIN(MIN(goal->offsets[stream], end.offsets[stream]), from + MAX_PIECE_BYTES);

    buffer_clear(&piece->bytes);
    piece->stream = stream;
    piece->skipped = MIN(spool_seek(spool, from), end.offsets[stream]) - from;
    spool_copy(spool, from, to, &piece->bytes);
    if (reading == READ_TEXT)
        finish_character(spool, from, end.offsets[stream], &piece->bytes);
    cursor->offsets[stream] += piece->skipped + piece->bytes.len;
    return true;
}

bool transcript_skip(const struct transcript *transcript, struct transcript_cursor *cursor,
                     struct piece *gap)
{
    for (gap->stream = 0; gap->stream < COMMAND_STREAM_COUNT; gap->stream++) {
        uint64_t end = end_for_cursors(transcript, gap->stream, READ_BYTES);

        gap->skipped = end - MIN(end, cursor->offsets[gap->stream]);
        cursor->offsets[gap->stream] += gap->skipped;
        if (gap->skipped > 0)
            return true;
    }
    return false;
}

bool transcript_has(const struct transcript *transcript, const struct transcript_cursor *cursor)
{
    return cursor->offsets[0] <= transcript->spools[0].total &&
           cursor->offsets[1] <= transcript->spools[1].total;
}

void transcript_mark_gap(struct buffer *out, uint64_t skipped, const char *newline)
{
    buffer_format(out, "%s[cellblock] %" PRIu64 " bytes were left out.%s", newline, skipped,
                  newline);
}

/* The first offset from `offset` that is not in the middle of a character. */
static uint64_t skip_broken_character(const struct spool *spool, uint64_t offset)
{
    AUTO_BUFFER struct buffer rest = {0};

    finish_character(spool, offset, spool->total, &rest);
    return offset + rest.len;
}

struct excerpt transcript_excerpt(const struct transcript *transcript, enum command_stream stream)
{
    const struct spool *spool = &transcript->spools[stream];
    struct excerpt excerpt = {.stream = stream, .end = end_of_text(transcript, stream)};

    if (spool->total > transcript->limit_bytes) {
        struct bytes head = {spool->head.data, spool->head.len};

        excerpt.head_end = head.len - utf8_unfinished_len(head);
        excerpt.tail_start = skip_broken_character(spool, spool->total - tail_bytes(transcript));
    }
    return excerpt;
}

bool transcript_read_excerpt(const struct transcript *transcript, struct excerpt *excerpt,
                             struct buffer *out)
{
    const struct spool *spool = &transcript->spools[excerpt->stream];
    bool in_head = excerpt->at < excerpt->head_end;
    uint64_t wanted = in_head ? excerpt->at : MAX(excerpt->at, excerpt->tail_start);
    uint64_t from = MIN(spool_seek(spool, wanted), excerpt->end);
    uint64_t end = in_head ? excerpt->head_end : excerpt->end;
    AUTO_BUFFER struct buffer part = {0};

    if (excerpt->at >= excerpt->end)
        return false;
    if (from > excerpt->at)
        transcript_mark_gap(out, from - excerpt->at, "\n");
    spool_copy(spool, from, MIN(end, from + MAX_PIECE_BYTES), &part);
    finish_character(spool, from, end, &part);
    buffer_append(out, buffer_bytes(&part));
    excerpt->at = from + part.len;
    return true;
}

bool transcript_is_truncated(const struct transcript *transcript)
{
    for (size_t i = 0; i < COMMAND_STREAM_COUNT; i++) {
        const struct spool *spool = &transcript->spools[i];

        if (spool->total > transcript->limit_bytes ||
            spool_seek(spool, spool->head.len) > spool->head.len)
            return true;
    }
    return false;
}

bool transcript_parse_cursor(const char *text, struct transcript_cursor *cursor)
{
    for (size_t i = 0; i < COMMAND_STREAM_COUNT; i++) {
        size_t digits = strspn(text, "0123456789");

        if (digits == 0 || text[digits] != (i == 0 ? '-' : '\0'))
            return false;
        cursor->offsets[i] = strtoull(text, NULL, 10);
        text += digits + 1;
    }
    return true;
}
