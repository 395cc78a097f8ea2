#include "tests/unit/gateway/http/websocket_harness.h"

#define LARGE_BYTES (24 * MIB) /* more than the sockets between two ends hold */

static void test_small_message_needs_no_turn_of_the_loop(void **state)
{
    const struct bytes parts[] = {BYTES("one"), BYTES(""), BYTES("two")};

    (void)state;
    serve_websockets(KIB);

    CLIENT client = client_upgrade();

    websocket_send(served.socket, false, parts, ARRAY_LEN(parts), count_release, NULL);
    assert_int_equal(served.releases, 1);
    alarm(PATIENCE_MS / 1000);
    while (client_poll(&client).len == 0 && !client.ended)
        continue;
    alarm(0);
    assert_string_equal(client.input.data, "\x81\x06onetwo");
}

static void test_large_message_is_sent_by_reference(void **state)
{
    (void)state;
    serve_websockets(KIB);

    CLIENT client = client_upgrade();
    AUTO_BUFFER struct buffer message = pattern(LARGE_BYTES);
    struct bytes all = buffer_bytes(&message);
    const struct bytes parts[] = {bytes_slice(all, 0, 9), bytes_slice(all, 9, MIB),
                                  bytes_slice(all, MIB, all.len - 9),
                                  bytes_slice(all, all.len - 9, all.len)};

    websocket_send(served.socket, true, parts, ARRAY_LEN(parts), count_release, NULL);
    /* This outlasts the server's idle time-out, which must not apply to a WebSocket. */
    for (int64_t until_ms = clock_now_ms() + 100; clock_now_ms() < until_ms;)
        turn();
    assert_false(websocket_is_writable(served.socket));
    assert_int_equal(served.releases + served.writables + served.closes, 0);

    message.data[all.len - 10] = '!'; /* a copy would miss this */
    client_expect_frame(&client, BINARY, all);
    WAIT_UNTIL(served.writables == 1);
    assert_int_equal(served.releases, 1);
}

static void test_large_message_is_sent_over_many_turns(void **state)
{
    (void)state;
    serve_websockets(KIB);

    CLIENT client = client_upgrade();
    AUTO_BUFFER struct buffer message = pattern(8 * MIB);

    websocket_send(served.socket, true, &(struct bytes){message.data, message.len}, 1, NULL, NULL);
    assert_in_range(client_poll(&client).len, 0, MIB);
    turn();
    assert_in_range(client_poll(&client).len, 0, 2 * MIB);
    client_expect_frame(&client, BINARY, buffer_bytes(&message));
}

/* Over TLS, one of these is cut short by a full socket and must be taken up again. */
static void test_small_messages_fill_the_socket(void **state)
{
    (void)state;
    serve_websockets(KIB);

    CLIENT client = client_upgrade();
    AUTO_BUFFER struct buffer message = pattern(9001);
    AUTO_BUFFER struct buffer expected = {0};

    while (websocket_is_writable(served.socket)) {
        message.data[0]++;
        websocket_send(served.socket, true, &(struct bytes){message.data, message.len}, 1, NULL,
                       NULL);
        add_frame_head(&expected, BINARY, 0, message.len);
        buffer_append(&expected, buffer_bytes(&message));
    }
    client_expect_bytes(&client, buffer_bytes(&expected));
    WAIT_UNTIL(served.writables == 1);
}

static void test_unread_pongs_stop_reading(void **state)
{
    (void)state;
    serve_websockets(KIB);

    CLIENT client = client_upgrade();
    AUTO_BUFFER struct buffer payload = pattern(125);
    AUTO_BUFFER struct buffer pings = {0};
    AUTO_BUFFER struct buffer pongs = {0};

    while (pings.len < LARGE_BYTES) {
        add_frame(&pings, PING, buffer_bytes(&payload));
        add_frame_head(&pongs, PONG, 0, payload.len);
        buffer_append(&pongs, buffer_bytes(&payload));
    }

    struct bytes rest = buffer_bytes(&pings);

    WAIT_UNTIL((client_offer(&client, &rest), !websocket_is_writable(served.socket)));
    rest = client_send_until_blocked(&client, rest);
    assert_true(rest.len > 0);
    WAIT_UNTIL((client_poll(&client), client_offer(&client, &rest)));
    client_expect_bytes(&client, buffer_bytes(&pongs));
}

static void test_pause_holds_messages_but_not_pings(void **state)
{
    (void)state;
    serve_websockets(LARGE_BYTES);

    CLIENT client = client_upgrade();
    AUTO_BUFFER struct buffer message = pattern(LARGE_BYTES);
    AUTO_BUFFER struct buffer frames = {0};

    add_frame(&frames, TEXT, BYTES("pause"));
    add_frame(&frames, PING, BYTES("there?"));
    add_frame(&frames, TEXT, BYTES("held"));
    add_frame(&frames, BINARY, buffer_bytes(&message));

    struct bytes rest = client_send_until_blocked(&client, buffer_bytes(&frames));

    assert_true(rest.len > 0);
    client_expect_frame(&client, PONG, BYTES("there?"));
    websocket_resume(served.socket);
    assert_int_equal(served.messages, 1);
    client_send(&client, rest);
    client_expect_frame(&client, TEXT, BYTES("held"));
    client_expect_frame(&client, BINARY, buffer_bytes(&message));
}

static void test_leaving_while_paused_is_noticed(void **state)
{
    static const size_t unread_lengths[] = {1, 300 * KIB};

    (void)state;
    serve_websockets(MIB);
    for (size_t i = 0; i < ARRAY_LEN(unread_lengths); i++) {
        CLIENT client = client_upgrade();
        AUTO_BUFFER struct buffer message = pattern(unread_lengths[i]);

        websocket_pause(served.socket);
        client_send_frame(&client, BINARY, buffer_bytes(&message));
        settle();
        client_close(&client);
        WAIT_UNTIL(served.closes == i + 1);
    }
    assert_int_equal(served.messages, 0);
}

static void test_last_messages_arrive_before_the_close(void **state)
{
    (void)state;
    serve_websockets(KIB);

    CLIENT client = client_upgrade();
    AUTO_BUFFER struct buffer frames = {0};

    for (int i = 0; i < 1000; i++)
        add_frame(&frames, TEXT, BYTES("x"));
    client_send(&client, buffer_bytes(&frames));
    client_half_close(&client);
    WAIT_UNTIL(served.closes == 1);
    assert_int_equal(served.messages, 1000);
}

static void test_leaving_releases_unsent_messages(void **state)
{
    (void)state;
    serve_websockets(KIB);

    CLIENT client = client_upgrade();
    struct buffer message = pattern(LARGE_BYTES);

    websocket_send(served.socket, true, &(struct bytes){message.data, message.len}, 1,
                   count_release, message.data);
    settle();
    client_close(&client);
    WAIT_UNTIL(served.closes == 1);
    assert_int_equal(served.releases, 1);
}

static void test_close_follows_what_is_queued(void **state)
{
    (void)state;
    serve_websockets(KIB);

    CLIENT client = client_upgrade();
    AUTO_BUFFER struct buffer message = pattern(4 * MIB);

    websocket_send(served.socket, true, &(struct bytes){message.data, message.len}, 1,
                   count_release, NULL);
    websocket_close(served.socket, 1012, "restarting");
    client_send_frame(&client, TEXT, BYTES("ignored"));
    client_expect_frame(&client, BINARY, buffer_bytes(&message));
    client_expect_close(&client, 1012, "restarting");
    assert_int_equal(served.releases, 1);
    assert_int_equal(served.messages + served.writables + served.closes, 0);
}

static void send_command(struct client *client, const char *command)
{
    AUTO_BUFFER struct buffer frames = {0};

    add_frame(&frames, TEXT, bytes_of(command));
    add_frame(&frames, TEXT, BYTES("never delivered"));
    client_send(client, buffer_bytes(&frames));
}

static void test_handler_may_close_or_free_the_server(void **state)
{
    (void)state;
    serve_websockets(KIB);

    CLIENT closing = client_upgrade();

    send_command(&closing, "close");
    client_expect_close(&closing, 4000, "as asked");
    assert_int_equal(served.closes, 0);

    CLIENT stopping = client_upgrade();

    send_command(&stopping, "stop");
    client_expect_end(&stopping);
    assert_int_equal(served.closes, 1);
    assert_int_equal(served.messages, 2);
}

static void test_freeing_the_server_releases_at_once(void **state)
{
    (void)state;
    serve_websockets(KIB);

    CLIENT client = client_upgrade();
    struct buffer message = pattern(400 * KIB);

    websocket_send(served.socket, true, &(struct bytes){message.data, message.len}, 1,
                   count_release, message.data);
    stop_server(NULL);
    assert_int_equal(served.releases, 1);
    assert_int_equal(served.closes, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVER_TEST(test_small_message_needs_no_turn_of_the_loop),
        SERVER_TEST(test_large_message_is_sent_by_reference),
        SERVER_TEST(test_large_message_is_sent_over_many_turns),
        SERVER_TEST(test_small_messages_fill_the_socket),
        SERVER_TEST(test_unread_pongs_stop_reading),
        SERVER_TEST(test_pause_holds_messages_but_not_pings),
        SERVER_TEST(test_leaving_while_paused_is_noticed),
        SERVER_TEST(test_last_messages_arrive_before_the_close),
        SERVER_TEST(test_leaving_releases_unsent_messages),
        SERVER_TEST(test_close_follows_what_is_queued),
        SERVER_TEST(test_handler_may_close_or_free_the_server),
        SERVER_TEST(test_freeing_the_server_releases_at_once),
    };

    return RUN_OVER_EVERY_TRANSPORT(tests);
}
