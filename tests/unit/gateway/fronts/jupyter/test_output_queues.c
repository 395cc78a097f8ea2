#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sodium.h>
#include <stdio.h>

#include "gateway/fronts/jupyter/backlog.h"
#include "kernel-shim/shim/output_limit.h"
#include "protocol/base/json_raw.h"

#define PARENT BYTES("{\"msg_id\":\"1\"}")
#define BACKLOG_BYTES (64 * KIB)

static const struct author author;

/* Writes a stream's text, "!" for a notice, and any other message's type in brackets. */
static void transcribe(struct message *message, void *transcript)
{
    struct bytes text = message_field(message, PART_CONTENT, "text");

    if (!message_is(message, "stream"))
        buffer_format(transcript, "[%.*s]", (int)message->type.len, message->type.data);
    else if (bytes_starts_with(text, "\"[cellblock]"))
        buffer_add(transcript, "!");
    else
        json_raw_decode(text, transcript);
}

static void a_limit_keeps_the_head_and_the_tail(void **state)
{
    /* Under a limit of four bytes. A piece that starts with a capital goes to stderr. */
    static const struct {
        const char *pieces[4];
        const char *transcript;
    } examples[] = {
        {{"ab", "cd"}, "abcd"},          {{"abcd", "e"}, "abcd!e"},
        {{"abc", "defgh"}, "abcd!efgh"}, {{"abcdef", "ghi", "jk"}, "abcd!!hijk"},
        {{"abcé", "f"}, "abc!éf"},       {{"abcdef", "ABCD"}, "abcd!ABCDef"},
    };

    for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
        AUTO_BUFFER struct buffer transcript = {0};
        struct output_sink sink = {&author, transcribe, &transcript};
        struct output_limit limit = {0};

        for (const char *const *piece = examples[i].pieces; *piece; piece++) {
            AUTO_MESSAGE struct message *stream = compose_stream(
                &author, PARENT, **piece < 'a' ? "stderr" : "stdout", bytes_of(*piece));

            output_limit_pass(&limit, 4, stream, &sink);
        }
        output_limit_finish(&limit, PARENT, &sink);
        assert_string_equal(transcript.data, examples[i].transcript);
    }
}

/* Consumes `pushed`. */
static bool push(struct backlog *backlog, struct message *pushed)
{
    AUTO_MESSAGE struct message *message = pushed;

    return backlog_push(backlog, message);
}

static struct message *of_size(enum channel channel, const char *type, size_t kib)
{
    AUTO_BUFFER struct buffer content = {0};

    buffer_format(&content, "{%*s}", (int)(kib * KIB), "");
    return compose_message(&author, channel, type, PARENT, buffer_bytes(&content));
}

/* Frees the backlog, and returns how many messages it held. */
static size_t assert_holds(struct backlog *backlog, const char *expected)
{
    AUTO_BUFFER struct buffer transcript = {0};
    size_t count = 0;

    for (struct message *message; (message = backlog_pop(backlog)); count++) {
        transcribe(message, &transcript);
        message_release(message);
    }
    assert_string_equal(buffer_bytes(&transcript).data, expected);
    backlog_free(backlog);
    return count;
}

static void a_deep_backlog_joins_a_stream(void **state)
{
    struct backlog *backlog = backlog_new(MIB, &author);
    AUTO_BUFFER struct buffer all = {0};

    for (int i = 0; i < 5000; i++) {
        char line[16];

        snprintf(line, sizeof(line), "\"%d\"\n", i);
        buffer_add(&all, line);
        assert_true(push(backlog, compose_stream(&author, PARENT, "stdout", bytes_of(line))));
    }
    assert_in_range(assert_holds(backlog, all.data), 2, 100);
}

static void the_oldest_output_gives_way(void **state)
{
    struct backlog *backlog = backlog_new(BACKLOG_BYTES, &author);

    assert_true(push(backlog, compose_status(&author, PARENT, "busy")));
    assert_true(push(backlog, of_size(CHANNEL_IOPUB, "a", 20)));
    assert_true(push(backlog, of_size(CHANNEL_IOPUB, "b", 20)));
    assert_true(push(backlog, of_size(CHANNEL_SHELL, "reply", 20)));
    assert_true(push(backlog, of_size(CHANNEL_IOPUB, "c", 20)));
    assert_true(push(backlog, of_size(CHANNEL_IOPUB, "d", 20)));
    assert_holds(backlog, "[status]![reply][c][d]");
}

static void one_large_message_is_not_counted(void **state)
{
    struct backlog *backlog = backlog_new(BACKLOG_BYTES, &author);

    assert_true(push(backlog, of_size(CHANNEL_IOPUB, "first", 200)));
    assert_true(push(backlog, of_size(CHANNEL_IOPUB, "second", 200)));
    assert_true(push(backlog, of_size(CHANNEL_IOPUB, "small", 1)));
    assert_holds(backlog, "[first]![small]");
}

static void too_many_replies_overflow(void **state)
{
    struct backlog *backlog = backlog_new(BACKLOG_BYTES, &author);

    for (int i = 0; i < 4; i++)
        assert_int_equal(push(backlog, of_size(CHANNEL_SHELL, "reply", 20)), i < 3);
    backlog_free(backlog);
}

static void one_state_can_be_removed(void **state)
{
    struct backlog *backlog = backlog_new(BACKLOG_BYTES, &author);

    assert_true(push(backlog, compose_status(&author, PARENT, "restarting")));
    assert_true(push(backlog, of_size(CHANNEL_IOPUB, "a", 0)));
    assert_true(push(backlog, compose_status(&author, PARENT, "idle")));
    backlog_remove_status(backlog, "restarting");
    assert_holds(backlog, "[a][status]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_limit_keeps_the_head_and_the_tail),
        cmocka_unit_test(a_deep_backlog_joins_a_stream),
        cmocka_unit_test(the_oldest_output_gives_way),
        cmocka_unit_test(one_large_message_is_not_counted),
        cmocka_unit_test(too_many_replies_overflow),
        cmocka_unit_test(one_state_can_be_removed),
    };

    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
