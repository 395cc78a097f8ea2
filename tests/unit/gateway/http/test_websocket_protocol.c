#include "tests/unit/gateway/http/websocket_harness.h"

#define NO_MASK "\0\0\0\0"

static void test_handshake(void **state)
{
    static const struct {
        const char *offer;
        bool is_selected;
    } cases[] = {
        {"", false},
        {"Sec-WebSocket-Protocol: v1\r\n", true},
        {"Sec-WebSocket-Protocol: a\r\nSec-WebSocket-Protocol: b, v1,c\r\n", true},
        {"Sec-WebSocket-Protocol: V1, v11, xv1\r\n", false},
        {"Sec-WebSocket-Extensions: permessage-deflate\r\n", false},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        serve_websockets(KIB);

        CLIENT client = client_connect();
        AUTO_BUFFER struct buffer request = {0};

        buffer_format(&request, REQUEST_LINE UPGRADE KEY VERSION "%s\r\n", cases[i].offer);
        add_frame(&request, TEXT, BYTES("eager"));
        client_send(&client, buffer_bytes(&request));

        REPLY reply = client_read_head(&client);

        assert_int_equal(reply.status, 101);
        assert_contains(reply.head, "\r\nSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n");
        assert_null(strstr(reply.head, "Extensions"));
        assert_int_equal(strstr(reply.head, "Protocol: v1\r\n") != NULL, cases[i].is_selected);
        assert_int_equal(websocket_has_protocol(served.socket), cases[i].is_selected);
        client_expect_frame(&client, TEXT, BYTES("eager"));
    }
}

static void test_bad_handshakes(void **state)
{
    static const struct {
        const char *request;
        int status;
        const char *cause;
    } cases[] = {
        {REQUEST_LINE KEY VERSION "\r\n", 400, "lacks Upgrade"},
        {REQUEST_LINE "Upgrade: websocket\r\n" KEY VERSION "\r\n", 400, "lacks Connection"},
        {"POST / HTTP/1.1\r\nHost: test\r\n" UPGRADE KEY VERSION "\r\n", 400, "GET"},
        {"GET / HTTP/1.0\r\n" UPGRADE KEY VERSION "\r\n", 400, "HTTP/1.1"},
        {REQUEST_LINE UPGRADE KEY VERSION "Content-Length: 1\r\n\r\nx", 400, "no body"},
        {REQUEST_LINE UPGRADE VERSION "\r\n", 400, "Key"},
        {REQUEST_LINE UPGRADE KEY KEY VERSION "\r\n", 400, "Key"},
        {REQUEST_LINE UPGRADE "Sec-WebSocket-Key: c2hvcnQ=\r\n" VERSION "\r\n", 400, "Key"},
        {REQUEST_LINE UPGRADE KEY "\r\n", 426, "Version must be 13"},
        {REQUEST_LINE UPGRADE KEY "Sec-WebSocket-Version: 8\r\n\r\n", 426, "Version must be 13"},
    };

    (void)state;
    serve_websockets(KIB);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CLIENT client = client_connect();

        client_say(&client, cases[i].request);
        client_expect_problem(&client, cases[i].status, "invalid_upgrade", cases[i].cause);
        assert_null(served.socket);
    }
}

/* The pattern is not UTF-8, and must pass as text all the same. */
static void test_messages_of_every_length_form(void **state)
{
    static const size_t lengths[] = {0, 1, 125, 126, 4090, 16383, 16384, 65535, 65536, MIB};

    (void)state;
    serve_websockets(MIB);

    CLIENT client = client_upgrade();

    for (size_t i = 0; i < ARRAY_LEN(lengths); i++) {
        AUTO_BUFFER struct buffer message = pattern(lengths[i]);

        for (int first = TEXT; first <= BINARY; first++) {
            client_send_frame(&client, first, buffer_bytes(&message));
            client_expect_frame(&client, first, buffer_bytes(&message));
        }
    }
    assert_int_equal(served.releases, 2 * ARRAY_LEN(lengths));
}

static void test_control_frames_between_fragments(void **state)
{
    (void)state;
    serve_websockets(4);

    CLIENT client = client_upgrade();
    AUTO_BUFFER struct buffer frames = {0};

    add_frame(&frames, BINARY & ~FIN, BYTES("ab"));
    add_frame(&frames, PING, BYTES("over four bytes"));
    add_frame(&frames, CONTINUATION, BYTES(""));
    add_frame(&frames, PONG, BYTES("unasked"));
    add_frame(&frames, CONTINUATION | FIN, BYTES("cd"));
    for (size_t step = 1; step <= frames.len; step *= 3) {
        for (size_t at = 0; at < frames.len; at += step) {
            client_send(&client,
                        bytes_slice(buffer_bytes(&frames), at, MIN(at + step, frames.len)));
            event_base_loop(rig.loop, EVLOOP_NONBLOCK);
        }
        client_expect_frame(&client, PONG, BYTES("over four bytes"));
        client_expect_frame(&client, BINARY, BYTES("abcd"));
    }
}

static void test_frames_that_end_the_socket(void **state)
{
    const struct {
        struct bytes frames;
        int code;
        const char *cause;
    } cases[] = {
        {BYTES("\x81\x01x"), 1002, "masked"},
        {BYTES("\xc1\x80" NO_MASK), 1002, "reserved bit"},
        {BYTES("\x83\x80" NO_MASK), 1002, "unknown opcode"},
        {BYTES("\x8b\x80" NO_MASK), 1002, "unknown opcode"},
        {BYTES("\x80\x80" NO_MASK), 1002, "no message to continue"},
        {BYTES("\x01\x80" NO_MASK "\x81\x80" NO_MASK), 1002, "before the last one ended"},
        {BYTES("\x09\x80" NO_MASK), 1002, "control frame is fragmented"},
        {BYTES("\x89\xfe\x00\x7e" NO_MASK), 1002, "over 125 bytes"},
        {BYTES("\x82\xfe\x00\x01" NO_MASK "x"), 1002, "length"},
        {BYTES("\x82\xff\x80\0\0\0\0\0\0\0" NO_MASK "x"), 1002, "length"},
        {BYTES("\x82\xff\x7f\xff\xff\xff\xff\xff\xff\xff" NO_MASK "x"), 1009, "exceeds 4 bytes"},
        {BYTES("\x02\x83" NO_MASK "xyz\x80\x82" NO_MASK "xy"), 1009, "exceeds 4 bytes"},
        {BYTES("\x88\x81" NO_MASK "\x03"), 1002, "close code"},
        {BYTES("\x88\x82" NO_MASK "\x03\xed"), 1002, "close code"},
        {BYTES("\x88\x83" NO_MASK "\x03\xe8\xff"), 1007, "not UTF-8"},
        {BYTES("\x88\x83" NO_MASK "\x03\xe9x\x81\x80" NO_MASK), 1001, ""},
    };

    (void)state;
    serve_websockets(4);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CLIENT client = client_upgrade();

        client_send(&client, cases[i].frames);
        client_expect_close(&client, cases[i].code, cases[i].cause);
        assert_int_equal(served.closes, i + 1);
    }
    assert_int_equal(served.messages, 0);
}

static void test_close_without_a_code(void **state)
{
    (void)state;
    serve_websockets(KIB);

    CLIENT client = client_upgrade();

    client_send_frame(&client, CLOSE, BYTES(""));
    client_expect_frame(&client, CLOSE, BYTES(""));
    client_expect_end(&client);
}

static void test_long_reason_is_cut_between_characters(void **state)
{
    (void)state;
    serve_websockets(KIB);

    CLIENT client = client_upgrade();
    AUTO_BUFFER struct buffer reason = {0};

    add_repeated(&reason, BYTES("\xc3\xa9"), 100);
    websocket_close(served.socket, 1011, reason.data);
    client_expect_close(&client, 1011, "\xc3\xa9");
    assert_int_equal(client.input.len, 4 + 122);
    assert_int_equal(served.closes, 0);
}

static void test_peer_that_ignores_pings_is_kept(void **state)
{
    (void)state;
    serve_websockets(KIB);
    served.options.ping_interval_ms = 10;

    CLIENT client = client_upgrade();

    for (int i = 0; i < 5; i++)
        client_expect_frame(&client, PING, BYTES(""));
    assert_int_equal(served.closes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVER_TEST(test_handshake),
        SERVER_TEST(test_bad_handshakes),
        SERVER_TEST(test_messages_of_every_length_form),
        SERVER_TEST(test_control_frames_between_fragments),
        SERVER_TEST(test_frames_that_end_the_socket),
        SERVER_TEST(test_close_without_a_code),
        SERVER_TEST(test_long_reason_is_cut_between_characters),
        SERVER_TEST(test_peer_that_ignores_pings_is_kept),
    };

    return RUN_OVER_EVERY_TRANSPORT(tests);
}
