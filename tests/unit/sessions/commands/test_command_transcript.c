#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "sessions/commands/transcript.h"

static void assert_result(const struct transcript *transcript, const char *expected)
{
    AUTO_BUFFER struct buffer result = {0};
    struct excerpt excerpt = transcript_excerpt(transcript, COMMAND_STDOUT);

    while (transcript_read_excerpt(transcript, &excerpt, &result))
        continue;
    assert_string_equal(buffer_bytes(&result).data, expected);
}

/* Writes each piece as "1:TEXT " or "2:TEXT ", and a gap as "1-COUNT ". */
static void assert_reads(const struct transcript *transcript, struct transcript_cursor *cursor,
                         enum reading reading, const char *expected)
{
    AUTO_BUFFER struct buffer all = {0};
    struct piece piece = {0};

    while (transcript_read(transcript, cursor, reading, &piece)) {
        if (piece.skipped > 0)
            buffer_format(&all, "%d-%d ", piece.stream + 1, (int)piece.skipped);
        else
            buffer_format(&all, "%d:%s ", piece.stream + 1, piece.bytes.data);
    }
    buffer_clear(&piece.bytes);
    assert_string_equal(buffer_bytes(&all).data, expected);
}

static void a_result_is_the_head_and_the_tail(void **state)
{
    static const struct {
        size_t limit;
        const char *written;
        const char *result;
    } cases[] = {
        {6, "", ""},
        {6, "abcdef", "abcdef"},
        {6, "abcdefg", "abc\n[cellblock] 1 bytes were left out.\nefg"},
        {1, "abc", "\n[cellblock] 2 bytes were left out.\nc"},
        {6, "ééééé", "é\n[cellblock] 6 bytes were left out.\né"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct transcript *transcript = transcript_new(cases[i].limit, 100);

        transcript_add(transcript, COMMAND_STDOUT, bytes_of(cases[i].written));
        assert_result(transcript, cases[i].result);
        assert_int_equal(transcript_is_truncated(transcript),
                         strlen(cases[i].written) > cases[i].limit);
        transcript_shrink(transcript, SIZE_MAX, 0);
        assert_result(transcript, cases[i].result);
        transcript_free(transcript);
    }
}

static void a_result_marks_what_went_while_it_was_being_read(void **state)
{
    struct transcript *transcript = transcript_new(4, 0);
    AUTO_BUFFER struct buffer result = {0};

    transcript_add(transcript, COMMAND_STDOUT, BYTES("abcd"));

    struct excerpt excerpt = transcript_excerpt(transcript, COMMAND_STDOUT);
    transcript_add(transcript, COMMAND_STDOUT, BYTES("e"));
    while (transcript_read_excerpt(transcript, &excerpt, &result))
        continue;
    assert_string_equal(result.data, "ab\n[cellblock] 1 bytes were left out.\nd");
    transcript_free(transcript);
}

static void a_reader_within_the_window_misses_nothing(void **state)
{
    struct transcript *transcript = transcript_new(4, 6);
    struct transcript_cursor prompt = {0};
    struct transcript_cursor late = {0};

    transcript_add(transcript, COMMAND_STDOUT, BYTES("abcdefgh"));
    assert_reads(transcript, &prompt, READ_BYTES, "1:abcdefgh ");
    transcript_add(transcript, COMMAND_STDOUT, BYTES("ijkl"));
    assert_reads(transcript, &prompt, READ_BYTES, "1:ijkl ");
    assert_reads(transcript, &late, READ_BYTES, "1:ab 1-4 1:ghijkl ");
    transcript_free(transcript);
}

static void streams_alternate_and_characters_stay_whole(void **state)
{
    struct transcript *transcript = transcript_new(100, 0);
    struct transcript_cursor live = {0};

    transcript_add(transcript, COMMAND_STDERR, BYTES("a"));
    transcript_add(transcript, COMMAND_STDOUT, BYTES("b\xe2\x82"));
    transcript_add(transcript, COMMAND_STDERR, BYTES("c"));
    assert_reads(transcript, &live, READ_TEXT, "2:a 1:b 2:c ");
    assert_result(transcript, "b");
    transcript_add(transcript, COMMAND_STDOUT, BYTES("\xac!\xc3"));
    assert_reads(transcript, &live, READ_TEXT, "1:€ 1:! ");
    transcript_end(transcript);
    assert_reads(transcript, &live, READ_TEXT, "1:\xc3 ");
    assert_reads(transcript, &(struct transcript_cursor){0}, READ_TEXT, "2:a 1:b€ 2:c 1:!\xc3 ");
    assert_reads(transcript, &(struct transcript_cursor){0}, READ_BYTES,
                 "2:a 1:b\xe2\x82 2:c 1:\xac!\xc3 ");
    transcript_free(transcript);
}

static void repeated_bytes_are_passed_over_and_missed_ones_are_a_gap(void **state)
{
    struct transcript *transcript = transcript_new(100, 0);

    transcript_add_at(transcript, COMMAND_STDOUT, 0, BYTES("abc"));
    transcript_add_at(transcript, COMMAND_STDOUT, 0, BYTES("ab"));
    transcript_add_at(transcript, COMMAND_STDOUT, 1, BYTES("bcde"));
    assert_result(transcript, "abcde");
    assert_false(transcript_is_truncated(transcript));
    transcript_add_at(transcript, COMMAND_STDOUT, 7, BYTES("hi"));
    assert_result(transcript, "abcde\n[cellblock] 2 bytes were left out.\nhi");
    assert_true(transcript_is_truncated(transcript));
    transcript_free(transcript);
}

static void a_cursor_stops_at_the_end_whatever_comes_later(void **state)
{
    struct transcript *transcript = transcript_new(100, 0);
    struct transcript_cursor cursor = {0};

    transcript_add(transcript, COMMAND_STDOUT, BYTES("own"));
    transcript_end(transcript);
    transcript_add(transcript, COMMAND_STDOUT, BYTES(" late"));
    assert_reads(transcript, &cursor, READ_TEXT, "1:own ");
    assert_false(transcript_skip(transcript, &cursor, &(struct piece){0}));
    assert_result(transcript, "own late");
    transcript_end(transcript);
    assert_reads(transcript, &cursor, READ_TEXT, "1: late ");
    transcript_free(transcript);
}

static char byte_at(uint64_t offset)
{
    return (char)(offset % 251);
}

static void read_and_check(const struct transcript *transcript, struct transcript_cursor *cursor)
{
    struct piece piece = {0};

    while (transcript_read(transcript, cursor, READ_BYTES, &piece)) {
        uint64_t from = cursor->offsets[piece.stream] - piece.bytes.len;

        assert_true((piece.skipped > 0) != (piece.bytes.len > 0));
        for (size_t i = 0; i < piece.bytes.len; i++)
            assert_int_equal(piece.bytes.data[i], byte_at(from + i));
    }
    buffer_clear(&piece.bytes);
}

static void every_byte_keeps_its_offset_through_wraps_and_cuts(void **state)
{
    unsigned seed = 1;

    for (int round = 0; round < 200; round++) {
        size_t limit = 1 + (size_t)rand_r(&seed) % 400;
        struct transcript *transcript = transcript_new(limit, (size_t)rand_r(&seed) % 300);
        struct transcript_cursor written = {0};
        struct transcript_cursor live = {0};

        for (int step = 0; step < 30; step++) {
            enum command_stream stream = (enum command_stream)(rand_r(&seed) % 2);
            char chunk[150];
            size_t len = (size_t)rand_r(&seed) % sizeof(chunk);

            for (size_t i = 0; i < len; i++)
                chunk[i] = byte_at(written.offsets[stream]++);
            transcript_add(transcript, stream, (struct bytes){chunk, len});
            if (rand_r(&seed) % 10 == 0)
                transcript_shrink(transcript, 1 + (size_t)rand_r(&seed) % limit, limit / 3);
            read_and_check(transcript, &(struct transcript_cursor){0});
            read_and_check(transcript, &live);
            assert_memory_equal(&live, &written, sizeof(live));
        }
        transcript_free(transcript);
    }
}

static void endless_alternation_takes_bounded_memory(void **state)
{
    struct transcript *transcript = transcript_new(1000, 0);
    struct transcript_cursor cursor = {0};

    for (unsigned i = 0; i < 100000; i++)
        transcript_add(transcript, i % 2, (struct bytes){(char[]){byte_at(i / 2)}, 1});
    assert_in_range(transcript_memory_bytes(transcript), 2000, 70000);
    read_and_check(transcript, &cursor);
    assert_int_equal(cursor.offsets[0] + cursor.offsets[1], 100000);
    transcript_free(transcript);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_result_is_the_head_and_the_tail),
        cmocka_unit_test(a_result_marks_what_went_while_it_was_being_read),
        cmocka_unit_test(a_reader_within_the_window_misses_nothing),
        cmocka_unit_test(streams_alternate_and_characters_stay_whole),
        cmocka_unit_test(repeated_bytes_are_passed_over_and_missed_ones_are_a_gap),
        cmocka_unit_test(a_cursor_stops_at_the_end_whatever_comes_later),
        cmocka_unit_test(every_byte_keeps_its_offset_through_wraps_and_cuts),
        cmocka_unit_test(endless_alternation_takes_bounded_memory),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
