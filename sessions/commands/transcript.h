#pragma once

#include "sessions/commands/spool.h"

/* What a command wrote, byte for byte. Each stream's result is held to a limit: its head and its
 * tail. Readers that follow along get more, as long as they stay within a window of the end. */
struct transcript;

enum command_stream {
    COMMAND_STDOUT,
    COMMAND_STDERR,
    COMMAND_STREAM_COUNT,
};

/* How much of each stream a reader has had. Starts as {0}. */
struct transcript_cursor {
    uint64_t offsets[COMMAND_STREAM_COUNT];
};

/* Some bytes of one stream, or else a gap in it. Starts as {0}; clear `bytes` in the end. */
struct piece {
    enum command_stream stream;
    uint64_t skipped;
    struct buffer bytes;
};

enum reading {
    READ_BYTES,
    READ_TEXT, /* never splits a character, and waits for the rest of an unfinished one */
};

/* Fills `piece` with what comes next and moves the cursor on, or returns false if nothing does yet.
 * The streams alternate in the order that they arrived, for the last few thousand turns. */
bool transcript_read(const struct transcript *transcript, struct transcript_cursor *cursor,
                     enum reading reading, struct piece *piece);

/* As transcript_read, for a reader that has to stop: all that it has not had becomes gaps. */
bool transcript_skip(const struct transcript *transcript, struct transcript_cursor *cursor,
                     struct piece *gap);

/* Reads STDOUT-STDERR, the bytes of each so far. */
bool transcript_parse_cursor(const char *text, struct transcript_cursor *cursor);

/* Whether the cursor lies within what has been written. */
bool transcript_has(const struct transcript *transcript, const struct transcript_cursor *cursor);

/* A stream's result as it stood at one moment, and how much of it has been read. */
struct excerpt {
    enum command_stream stream;
    uint64_t at;
    uint64_t head_end;
    uint64_t tail_start;
    uint64_t end;
};

struct excerpt transcript_excerpt(const struct transcript *transcript, enum command_stream stream);

/* Appends the next part, or returns false after the last. Parts end on whole characters, but may
 * not be UTF-8. A line stands in place of what was left out, or has gone since. */
bool transcript_read_excerpt(const struct transcript *transcript, struct excerpt *excerpt,
                             struct buffer *out);

/* Whether a result leaves something out. */
bool transcript_is_truncated(const struct transcript *transcript);

/* Appends the line that stands for a gap. */
void transcript_mark_gap(struct buffer *out, uint64_t skipped, const char *newline);

/* The rest is for the command that owns it. */

struct transcript *transcript_new(size_t limit_bytes, size_t window_bytes);
void transcript_free(struct transcript *transcript);

void transcript_add(struct transcript *transcript, enum command_stream stream, struct bytes bytes);

/* Adds bytes that start at `offset`. Those that it has had are passed over, and any that it has
 * missed become a gap. */
void transcript_add_at(struct transcript *transcript, enum command_stream stream, uint64_t offset,
                       struct bytes bytes);

/* Cursors stop here. What is added afterwards shows in excerpts, and to cursors once this has been
 * called again. */
void transcript_end(struct transcript *transcript);

/* Lowers the limit and the window to these at most. `limit_bytes` is not 0. */
void transcript_shrink(struct transcript *transcript, size_t limit_bytes, size_t window_bytes);

size_t transcript_memory_bytes(const struct transcript *transcript);

/* For storing one, and loading it. */

/* Where both streams stood each time that the other one took over. */
struct turns {
    const struct transcript_cursor *items;
    size_t count;
    uint64_t total; /* with those that are no longer kept */
};

size_t transcript_limit_bytes(const struct transcript *transcript);
const struct spool *transcript_spool(const struct transcript *transcript,
                                     enum command_stream stream);
struct turns transcript_turns(const struct transcript *transcript);
void transcript_set_turns(struct transcript *transcript, const struct transcript_cursor *turns,
                          size_t count);
