#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sodium.h>

#include "protocol/base/buffer.h"
#include "protocol/jupyter/framing.h"
#include "protocol/jupyter/wire.h"

#define HEADER "{\"msg_id\":\"1\",\"msg_type\":\"stream\"}"
#define CONTENT "{\"text\":\"é\"}"

/* What jupyter_client's Session.sign gives for the example's four objects. */
#define KEY "a0436f6c-1916-498b-8eb9-e81ab9368e84"
#define SIGNATURE "75a9256596cd5a272e26c496911fd7b0eb7ddaedfef148db5d0c6f7ad282c5fa"

static struct message *example(const char *header, const char *content, struct error *err)
{
    struct bytes parts[] = {bytes_of(header), BYTES("{}"), BYTES("{}"), bytes_of(content),
                            BYTES("\0\xff")};

    return message_new(CHANNEL_IOPUB, parts, ARRAY_LEN(parts), err);
}

static void content_is_kept_or_mended(void **state)
{
    static const char *const examples[][2] = {
        {"{ \"a\": 1e999 }", "{ \"a\": 1e999 }"},
        {"{\"a\":NaN}", "{\"a\":null}"},
        {"null", "{}"},
        {"[]", "{}"},
    };
    struct error err;

    for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
        AUTO_MESSAGE struct message *message = example(HEADER, examples[i][0], &err);

        assert_true(bytes_is(message->parts[PART_CONTENT], examples[i][1]));
        assert_true(bytes_equal(message->parts[PART_BUFFERS], BYTES("\0\xff")));
    }
}

static void a_bad_part_is_named(void **state)
{
    static const char *const examples[][3] = {
        {HEADER, "[1]", "\"content\""},
        {"{", "{}", "\"header\""},
        {"{\"msg_id\":1,\"msg_type\":\"a\"}", "{}", "msg_id"},
        {"{\"msg_id\":\"1\"}", "{}", "msg_type"},
        {"{\"msg_id\":\"1\",\"msg_type\":\"\\u0061\"}", "{}", "msg_type"},
    };
    struct error err;

    for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
        assert_null(example(examples[i][0], examples[i][1], &err));
        assert_non_null(strstr(err.message, examples[i][2]));
    }
}

static void a_key_depends_on_session_and_id_alone(void **state)
{
    uint64_t key = message_key(BYTES("{\"session\":\"é\",\"msg_id\":\"1\"}"));

    assert_true(key ==
                message_key(BYTES("{\"msg_id\": \"1\", \"a\": 0, \"session\": \"\\u00e9\"}")));
    assert_true(key != message_key(BYTES("{\"session\":\"é\",\"msg_id\":\"2\"}")));
    assert_true(key != message_key(BYTES("{\"session\":\"\",\"msg_id\":\"é1\"}")));
}

static void the_signature_is_jupyter_clients(void **state)
{
    struct error err;
    AUTO_MESSAGE struct message *message = example(HEADER, CONTENT, &err);
    zmsg_t *frames = wire_encode(message, KEY);

    assert_true(zframe_streq(zmsg_first(frames), "<IDS|MSG>"));
    assert_true(zframe_streq(zmsg_next(frames), SIGNATURE));
    zmsg_pushstr(frames, "a topic");

    AUTO_MESSAGE struct message *copy = wire_decode(frames, CHANNEL_IOPUB, KEY, &err);
    assert_true(bytes_equal(blob_bytes(copy->packed), blob_bytes(message->packed)));
    zmsg_destroy(&frames);
}

static void a_change_to_any_signed_frame_is_noticed(void **state)
{
    struct error err;
    AUTO_MESSAGE struct message *message = example(HEADER, CONTENT, &err);

    for (int changed = 1; changed <= 1 + PART_BUFFERS; changed++) {
        zmsg_t *frames = wire_encode(message, KEY);
        zframe_t *frame = zmsg_first(frames);

        for (int i = 0; i < changed; i++)
            frame = zmsg_next(frames);
        zframe_data(frame)[zframe_size(frame) - 1] ^= 1;
        assert_null(wire_decode(frames, CHANNEL_IOPUB, KEY, &err));
        assert_int_equal(err.kind, ERROR_FORBIDDEN);
        zmsg_destroy(&frames);
    }
}

static void each_framing_has_its_layout(void **state)
{
    const struct bytes frames[] = {
        [FRAMING_LEGACY] = BYTES("\0\0\0\2\0\0\0\x0c\0\0\0\xa5"
                                 "{\"header\":" HEADER ",\"msg_id\":\"1\",\"msg_type\":\"stream\","
                                 "\"parent_header\":{},\"metadata\":{},\"content\":" CONTENT
                                 ",\"channel\":\"iopub\"}\0\xff"),
        [FRAMING_V1] = BYTES("\7\0\0\0\0\0\0\0\x40\0\0\0\0\0\0\0\x45\0\0\0\0\0\0\0"
                             "\x67\0\0\0\0\0\0\0\x69\0\0\0\0\0\0\0\x6b\0\0\0\0\0\0\0"
                             "\x78\0\0\0\0\0\0\0\x7a\0\0\0\0\0\0\0"
                             "iopub" HEADER "{}{}" CONTENT "\0\xff"),
    };
    struct error err;
    AUTO_MESSAGE struct message *message = example(HEADER, CONTENT, &err);

    for (enum framing framing = 0; framing < ARRAY_LEN(frames); framing++) {
        AUTO_BUFFER struct buffer out = {0};
        struct framed *framed = framing_encode(framing, message);
        bool named = false;
        AUTO_MESSAGE struct message *copy = framing_decode(framing, frames[framing], &named, &err);

        for (size_t i = 0; i < framed->piece_count; i++)
            buffer_append(&out, framed->pieces[i]);
        assert_int_equal(out.len, frames[framing].len);
        assert_memory_equal(out.data, frames[framing].data, out.len);
        assert_true(framed->binary && named);
        assert_true(bytes_equal(blob_bytes(copy->packed), blob_bytes(message->packed)));
        framed_free(framed);
    }
}

static void a_missing_channel_is_inferred(void **state)
{
    static const char *const types[] = {[CHANNEL_SHELL] = "novel_request",
                                        [CHANNEL_CONTROL] = "interrupt_request",
                                        [CHANNEL_STDIN] = "input_reply"};

    for (size_t channel = 0; channel < ARRAY_LEN(types); channel++) {
        AUTO_BUFFER struct buffer text = {0};
        bool named = true;
        struct error err;

        buffer_format(&text, "{\"header\":{\"msg_id\":\"1\",\"msg_type\":\"%s\"}}", types[channel]);

        AUTO_MESSAGE struct message *message =
            framing_decode(FRAMING_LEGACY, buffer_bytes(&text), &named, &err);
        assert_int_equal(message->channel, channel);
        assert_false(named);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(content_is_kept_or_mended),
        cmocka_unit_test(a_bad_part_is_named),
        cmocka_unit_test(a_key_depends_on_session_and_id_alone),
        cmocka_unit_test(the_signature_is_jupyter_clients),
        cmocka_unit_test(a_change_to_any_signed_frame_is_noticed),
        cmocka_unit_test(each_framing_has_its_layout),
        cmocka_unit_test(a_missing_channel_is_inferred),
    };

    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
