#include "tests/unit/gateway/http/http_routes.h"

#define LARGE_BYTES (24 * MIB) /* more than the sockets between two ends hold */

enum {
    SHORT_MS = 150
};

static void test_last_answer_closes(void **state)
{
    static const char *const requests[] = {
        "GET /last HTTP/1.0\r\n\r\n" GET("/ignored"),
        POST("/last", "Connection: close\r\n") GET("/ignored"),
        POST("/last", "Expect: 100-continue\r\nContent-Length: 1\r\n"),
        POST("/last", CHUNKED) "1\r\n",
    };

    (void)state;
    serve_with_defaults();
    for (size_t i = 0; i < ARRAY_LEN(requests); i++) {
        CLIENT client = client_connect();

        client_say(&client, requests[i]);

        REPLY reply = client_read_reply(&client);

        assert_int_equal(reply.status, 200);
        assert_contains(reply.head, "\r\nConnection: close\r\n");
        client_expect_end(&client);
    }
    assert_int_equal(seen.requests, ARRAY_LEN(requests));
}

static void test_pipelined_request_waits_its_turn(void **state)
{
    (void)state;
    serve_with_defaults();

    CLIENT client = client_connect();
    struct http_request *request = hold(&client, GET("/hold") GET("/second"));

    settle();
    http_respond(request, 200, "text/plain", BYTES("first"));
    assert_int_equal(seen.requests, 1);
    client_expect_body(&client, "first");
    client_expect_body(&client, "/second");
}

static void test_continue_waits_for_the_handler(void **state)
{
    (void)state;
    serve_with_defaults();

    CLIENT client = client_connect();
    struct http_request *request =
        hold(&client, POST("/hold", "Expect: 100-Continue\r\nContent-Length: 2\r\n"));

    settle();
    assert_int_equal(client_poll(&client).len, 0);
    http_request_read_body(request, 2, echo_body, NULL);

    REPLY interim = client_read_head(&client);

    assert_int_equal(interim.status, 100);
    client_say(&client, "ok");
    client_expect_body(&client, "ok");
}

static void test_large_body_waits_for_the_handler(void **state)
{
    (void)state;
    serve_with_defaults();

    CLIENT client = client_connect();
    AUTO_BUFFER struct buffer body = pattern(LARGE_BYTES);
    AUTO_FREE char *head =
        alloc_format(POST("/hold", "Connection: close\r\nContent-Length: %zu\r\n"), body.len);
    struct http_request *request = hold(&client, head);
    struct bytes rest = client_send_until_blocked(&client, buffer_bytes(&body));

    assert_true(rest.len > 0);
    http_request_read_body(request, body.len, echo_body, NULL);
    client_send(&client, rest);
    client_half_close(&client);

    REPLY reply = client_read_reply(&client);

    assert_true(bytes_equal(buffer_bytes(&reply.body), buffer_bytes(&body)));
    client_expect_end(&client);
}

/* As Python's http.client does, this client reads only once it has sent everything. */
static void test_early_answer_survives_the_upload(void **state)
{
    (void)state;
    serve_with_defaults();

    CLIENT client = client_connect();
    AUTO_BUFFER struct buffer body = pattern(LARGE_BYTES);
    AUTO_FREE char *head = alloc_format(POST("/echo?max=9", "Content-Length: %zu\r\n"), body.len);

    client_say(&client, head);
    client_send(&client, buffer_bytes(&body));
    client_expect_problem(&client, 413, "too_large", "9 bytes");
    client_expect_end(&client);
}

static void test_leaving_cancels(void **state)
{
    (void)state;
    serve_with_defaults();
    for (size_t resets = 0; resets <= 1; resets++) {
        CLIENT client = client_connect();

        hold(&client, GET("/hold"));
        client_poll(&client); /* unread TLS tickets would turn the close into a reset */
        setsockopt(client.fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = (int)resets},
                   sizeof(struct linger));
        client_close(&client);
        WAIT_UNTIL(seen.cancels == resets + 1);
    }
}

static void test_reset_cancels_while_input_is_full(void **state)
{
    (void)state;
    serve_with_defaults();

    CLIENT client = client_connect();
    AUTO_BUFFER struct buffer body = pattern(LARGE_BYTES);

    hold(&client, POST("/hold", "Content-Length: 999999999\r\n"));
    client_send_until_blocked(&client, buffer_bytes(&body));
    setsockopt(client.fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    client_close(&client);
    WAIT_UNTIL(seen.cancels == 1);
}

static void test_half_closed_client_gets_its_answers(void **state)
{
    (void)state;
    serve_with_defaults();

    CLIENT client = client_connect();
    struct http_request *request =
        hold(&client, GET("/hold") GET("/second") POST("/echo", "Content-Length: 2\r\n") "x");

    client_half_close(&client);
    settle();
    assert_int_equal(seen.cancels, 0);
    http_respond(request, 200, "text/plain", BYTES("first"));
    client_expect_body(&client, "first");
    client_expect_body(&client, "/second");
    client_expect_problem(&client, 400, "malformed_request", "hung up");
    client_expect_end(&client);
    assert_int_equal(seen.cancels, 1);
}

static void test_slow_requests_time_out(void **state)
{
    (void)state;
    serve((struct http_server_options){.request_timeout_ms = 600});

    CLIENT silent = client_connect_plain();
    CLIENT handled = client_connect();
    struct http_request *request = hold(&handled, GET("/hold"));
    CLIENT in_body = client_connect();

    client_say(&in_body, POST("/echo", "Content-Length: 2\r\n") "x");

    CLIENT dripping = client_connect();

    client_say(&dripping, GET("/first") "GET / HTTP/1.1\r\nX: ");
    client_expect_body(&dripping, "/first");
    WAIT_UNTIL((client_say(&dripping, "a"), usleep(1000), client_poll(&dripping).len > 0));
    client_expect_problem(&dripping, 408, "request_timeout", "headers took over 0.6 s");
    client_expect_problem(&in_body, 408, "request_timeout", "body stalled");
    if (rig.transport != OVER_TLS)
        client_expect_problem(&silent, 408, "request_timeout", "headers");
    client_expect_end(&silent);

    /* A handler has all the time that it wants. */
    assert_int_equal(seen.cancels, 1);
    http_respond(request, 200, "text/plain", BYTES("late"));
    client_expect_body(&handled, "late");
}

static void test_idle_connection_closes_silently(void **state)
{
    (void)state;
    serve((struct http_server_options){.idle_timeout_ms = SHORT_MS});

    CLIENT client = client_connect();

    client_say(&client, GET("/only") "\r\n");
    client_expect_body(&client, "/only");
    client_expect_end(&client);
}

static void test_unread_answers_hold_up_requests(void **state)
{
    const size_t count = 2 * LARGE_BYTES / 500000;

    (void)state;
    serve_with_defaults();

    CLIENT client = client_connect();
    AUTO_BUFFER struct buffer requests = {0};

    add_repeated(&requests, BYTES(GET("/bytes?count=500000")), count);
    client_send(&client, buffer_bytes(&requests));
    for (size_t before = SIZE_MAX; before != seen.requests; settle())
        before = seen.requests;
    assert_in_range(seen.requests, 1, count / 2);
    for (size_t i = 0; i < count; i++) {
        REPLY reply = client_read_reply(&client);

        assert_int_equal(reply.body.len, 500000);
    }
}

static bool is_served(void)
{
    CLIENT client = client_connect();

    client_say(&client, GET("/"));

    REPLY reply = client_read_reply(&client);

    return reply.status == 200;
}

static void test_client_that_never_reads_is_dropped(void **state)
{
    (void)state;
    serve((struct http_server_options){.max_connections = 1, .idle_timeout_ms = SHORT_MS});

    CLIENT client = client_connect();
    AUTO_FREE char *request = alloc_format(GET("/bytes?count=%zu"), LARGE_BYTES);

    client_say(&client, request);
    WAIT_UNTIL(seen.requests == 1);
    WAIT_UNTIL(is_served());
    WAIT_UNTIL((client_poll(&client), client.ended));
    assert_true(client.input.len < LARGE_BYTES);
}

static void test_connections_are_limited(void **state)
{
    (void)state;
    serve((struct http_server_options){.max_connections = 2});

    CLIENT first = client_connect();
    CLIENT second = client_connect();
    CLIENT third = client_connect();

    client_say(&first, GET("/first"));
    client_expect_body(&first, "/first");
    client_say(&second, GET("/second"));
    client_expect_body(&second, "/second");
    client_say(&third, GET("/"));
    client_expect_problem(&third, 503, "too_many_connections", "2 connections");
    client_expect_end(&third);
    client_say(&second, GET("/second"));
    client_expect_body(&second, "/second");
    client_close(&first);
    WAIT_UNTIL(is_served());
}

static void test_the_largest_holder_gives_way_with_an_idle_connection_first(void **state)
{
    (void)state;
    serve((struct http_server_options){.max_connections = 3});

    CLIENT oldest = client_connect();
    CLIENT idle = client_connect();
    CLIENT newest = client_connect();
    CLIENT second = client_connect();
    CLIENT third = client_connect();
    CLIENT refused = client_connect();
    struct http_request *kept = hold(&oldest, GET("/hold"));

    client_say(&idle, GET("/idle"));
    client_expect_body(&idle, "/idle");
    hold(&newest, GET("/hold"));

    client_say(&second, GET("/second?holder=1"));
    client_expect_body(&second, "/second");
    client_expect_end(&idle);
    assert_int_equal(seen.cancels, 0);

    client_say(&refused, GET("/?holder=1"));
    client_expect_problem(&refused, 503, "too_many_connections", "its share");

    client_say(&third, GET("/third?holder=2"));
    client_expect_body(&third, "/third");
    client_expect_end(&newest);
    http_respond(kept, 200, "text/plain", BYTES("kept"));
    client_expect_body(&oldest, "kept");
}

static void test_handler_may_free_the_server(void **state)
{
    (void)state;
    serve_with_defaults();

    CLIENT waiting = client_connect();
    CLIENT stopping = client_connect();

    hold(&waiting, GET("/hold"));
    client_say(&stopping, GET("/stop") GET("/never"));
    client_expect_end(&stopping);
    client_expect_end(&waiting);
    assert_int_equal(seen.requests, 2);
    assert_int_equal(seen.cancels, 2);
}

static void stop_on_cancel(void *context)
{
    stop_server(context);
}

static void test_cancel_handler_may_free_the_server(void **state)
{
    (void)state;
    serve_with_defaults();

    CLIENT client = client_connect();
    struct http_request *request = hold(&client, POST("/hold", "Content-Length: 2\r\n"));

    http_request_read_body(request, 1, echo_body, NULL);
    http_request_on_cancel(request, stop_on_cancel, NULL);
    client_expect_problem(&client, 413, "too_large", "1 bytes");
    assert_null(rig.server);
    assert_int_equal(seen.cancels, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVER_TEST(test_last_answer_closes),
        SERVER_TEST(test_pipelined_request_waits_its_turn),
        SERVER_TEST(test_continue_waits_for_the_handler),
        SERVER_TEST(test_large_body_waits_for_the_handler),
        SERVER_TEST(test_early_answer_survives_the_upload),
        SERVER_TEST(test_leaving_cancels),
        SERVER_TEST(test_reset_cancels_while_input_is_full),
        SERVER_TEST(test_half_closed_client_gets_its_answers),
        SERVER_TEST(test_slow_requests_time_out),
        SERVER_TEST(test_idle_connection_closes_silently),
        SERVER_TEST(test_unread_answers_hold_up_requests),
        SERVER_TEST(test_client_that_never_reads_is_dropped),
        SERVER_TEST(test_connections_are_limited),
        SERVER_TEST(test_the_largest_holder_gives_way_with_an_idle_connection_first),
        SERVER_TEST(test_handler_may_free_the_server),
        SERVER_TEST(test_cancel_handler_may_free_the_server),
    };

    return RUN_OVER_EVERY_TRANSPORT(tests);
}
