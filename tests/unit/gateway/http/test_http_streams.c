/* Bodies that travel piece by piece in either direction, and what is built on them. */

#include "tests/unit/gateway/http/http_routes.h"

#include "gateway/fronts/common/event_stream.h"
#include "gateway/fronts/common/slow_reply.h"
#include "gateway/http/range.h"

#define HEAD(target) "HEAD " target " HTTP/1.1\r\n" HOST "\r\n"

static struct tally {
    size_t writables;
    size_t closes;
    size_t ends;
    struct buffer body;
    bool pauses;
} tally;

static void on_writable(void *context)
{
    tally.writables++;
}

static void on_close(void *context)
{
    tally.closes++;
}

static void on_data(void *request, struct bytes piece)
{
    assert_true(piece.len > 0);
    buffer_append(&tally.body, piece);
    if (tally.pauses)
        http_request_pause_body(request);
}

static void on_end(void *request)
{
    tally.ends++;
    http_respond(request, 200, "text/plain", BYTES("taken"));
}

static const struct http_stream_handlers handlers = {on_writable, on_close};
static const struct http_body_handlers body_handlers = {on_data, on_end};

static int set_up(void **state)
{
    tally = (struct tally){0};
    serve_with_defaults();
    return 0;
}

static int tear_down(void **state)
{
    buffer_clear(&tally.body);
    return stop_server(state);
}

static struct http_stream *open_stream(struct client *client, const char *request, int64_t length)
{
    return http_respond_stream(hold(client, request), 200, "text/plain", length, &handlers, NULL);
}

static void expect_head(struct client *client, const char *part)
{
    REPLY reply = client_read_head(client);

    assert_contains(reply.head, part);
}

static void expect_bytes(struct client *client, const char *text)
{
    WAIT_UNTIL(client_poll(client).len >= strlen(text));
    assert_memory_equal(client->input.data, text, strlen(text));
    buffer_drop(&client->input, strlen(text));
}

static void expect_reusable(struct client *client)
{
    client_say(client, GET("/next"));
    client_expect_body(client, "/next");
}

static void test_chunks_leave_as_they_are_written(void **state)
{
    CLIENT client = client_connect();
    struct http_stream *stream = open_stream(&client, GET("/hold") GET("/behind"), -1);

    expect_head(&client, "\r\nTransfer-Encoding: chunked\r\n");
    http_stream_write(stream, BYTES(""));
    http_stream_write(stream, BYTES("twelve bytes"));
    expect_bytes(&client, "c\r\ntwelve bytes\r\n");
    assert_int_equal(seen.requests, 1);
    http_stream_end(stream);
    expect_bytes(&client, "0\r\n\r\n");
    client_expect_body(&client, "/behind");
    assert_int_equal(tally.closes + seen.cancels, 0);
}

static void test_a_stated_length_is_kept(void **state)
{
    CLIENT client = client_connect();
    struct http_stream *stream = open_stream(&client, GET("/hold"), 4);

    http_stream_write(stream, BYTES("four and more"));
    http_stream_end(stream);
    client_expect_body(&client, "four");

    stream = open_stream(&client, GET("/hold"), 4);
    http_stream_write(stream, BYTES("two"));
    http_stream_end(stream);
    expect_head(&client, "\r\nContent-Length: 4\r\n");
    expect_bytes(&client, "two");
    client_expect_end(&client);
}

static void test_an_abort_sends_no_last_chunk(void **state)
{
    CLIENT client = client_connect();

    http_stream_abort(open_stream(&client, GET("/hold"), -1));
    expect_head(&client, "chunked");
    client_expect_end(&client);
    assert_int_equal(tally.closes, 0);
}

static void test_http_1_0_gets_no_chunks(void **state)
{
    CLIENT client = client_connect();
    struct http_stream *stream =
        open_stream(&client, "GET /hold HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", -1);

    http_stream_write(stream, BYTES("plain"));
    http_stream_end(stream);
    expect_head(&client, "\r\nConnection: close\r\n");
    expect_bytes(&client, "plain");
    client_expect_end(&client);
}

static void test_head_closes_the_stream_and_keeps_the_connection(void **state)
{
    CLIENT client = client_connect();

    http_stream_write(open_stream(&client, HEAD("/hold"), -1), BYTES("unsent"));
    assert_int_equal(tally.closes, 0);
    expect_head(&client, "chunked");
    expect_reusable(&client);
    assert_int_equal(tally.closes, 1);
}

static void test_a_slow_reader_holds_the_writer_back(void **state)
{
    AUTO_BUFFER struct buffer piece = pattern(64 * KIB);
    CLIENT client = client_connect();
    struct http_stream *stream = open_stream(&client, GET("/hold"), INT64_MAX);

    for (size_t sent = 0; http_stream_is_writable(stream); sent += piece.len) {
        assert_true(sent < 64 * MIB);
        http_stream_write(stream, buffer_bytes(&piece));
    }
    assert_int_equal(tally.writables, 0);
    WAIT_UNTIL((client_poll(&client), tally.writables == 1));
    assert_true(http_stream_is_writable(stream));
    stop_server(NULL);
    assert_int_equal(tally.closes, 1);
}

static void test_leaving_closes_a_silent_stream(void **state)
{
    CLIENT client = client_connect();

    open_stream(&client, GET("/hold"), -1);
    expect_head(&client, "chunked");
    client_close(&client);
    WAIT_UNTIL(tally.closes == 1);
}

static void test_a_half_closed_client_gets_the_whole_stream(void **state)
{
    CLIENT client = client_connect();
    struct http_stream *stream = open_stream(&client, GET("/hold"), -1);

    client_half_close(&client);
    expect_head(&client, "chunked");
    expect_bytes(&client, "0");
    http_stream_write(stream, BYTES("x"));
    http_stream_end(stream);
    expect_bytes(&client, "1\r\nx\r\n0\r\n\r\n");
}

static void test_a_paused_body_holds_the_client_back(void **state)
{
    AUTO_BUFFER struct buffer body = pattern(32 * MIB);
    CLIENT client = client_connect();
    struct http_request *request =
        hold(&client, POST("/hold", "Content-Length: 33554432\r\nExpect: 100-continue\r\n"));

    tally.pauses = true;
    http_request_stream_body(request, &body_handlers, request);
    expect_head(&client, "100 Continue");

    struct bytes rest = client_send_until_blocked(&client, buffer_bytes(&body));

    assert_true(rest.len > 0);
    assert_in_range(tally.body.len, 1, MIB);
    tally.pauses = false;
    http_request_resume_body(request);
    client_send(&client, rest);
    client_expect_body(&client, "taken");
    assert_true(bytes_equal(buffer_bytes(&tally.body), buffer_bytes(&body)));
    expect_reusable(&client);
}

static void test_a_pause_puts_off_the_end(void **state)
{
    CLIENT client = client_connect();
    struct http_request *request = hold(&client, POST("/hold", CHUNKED) "1\r\nx\r\n0\r\n\r\n");

    tally.pauses = true;
    http_request_stream_body(request, &body_handlers, request);
    WAIT_UNTIL(tally.body.len == 1);
    settle();
    assert_int_equal(tally.ends, 0);
    http_request_resume_body(request);
    client_expect_body(&client, "taken");
}

static void test_a_body_that_is_cut_short_cancels(void **state)
{
    CLIENT client = client_connect();
    struct http_request *request = hold(&client, POST("/hold", "Content-Length: 5\r\n") "abc");

    http_request_stream_body(request, &body_handlers, request);
    client_half_close(&client);
    client_expect_problem(&client, 400, "malformed_request", "hung up");
    assert_int_equal(seen.cancels, 1);
    assert_int_equal(tally.ends, 0);
}

static void test_events_keep_their_lines_apart(void **state)
{
    CLIENT client = client_connect();
    struct event_stream *stream = event_stream_open(
        rig.loop, hold(&client, "GET /hold HTTP/1.0\r\n\r\n"), 1, &handlers, NULL);

    event_stream_send(stream, "output", 7, BYTES("a\n\nid: 9\r\n b\rc\n"));
    event_stream_send(stream, NULL, 0, BYTES(""));
    expect_head(&client, "\r\nContent-Type: text/event-stream");
    expect_bytes(&client, "event: output\nid: 7\n"
                          "data: a\ndata: \ndata: id: 9\ndata:  b\ndata: c\ndata: \n\n"
                          "data: \n\n"
                          ": keep-alive\n\n: keep-alive\n\n");
    client_close(&client);
    WAIT_UNTIL(tally.closes == 1);
}

static void test_cursors(void **state)
{
    static const struct {
        const char *request;
        int64_t after; /* -1 for an error */
    } cases[] = {
        {GET("/hold"), 0},
        {GET("/hold?after=12"), 12},
        {POST("/hold?after=12", "Last-Event-ID: 30\r\n"), 30},
        {GET("/hold?after=-1"), -1},
        {GET("/hold?after=99999999999999999999"), -1},
        {POST("/hold", "Last-Event-ID: 3x\r\n"), -1},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CLIENT client = client_connect();
        struct http_request *request = hold(&client, cases[i].request);
        int64_t after = -1;
        struct error err;

        assert_int_equal(event_stream_cursor(request, &after, &err), cases[i].after >= 0);
        assert_int_equal(after, cases[i].after);
        http_respond_empty(request, 204);
    }
}

static struct slow_reply *start_reply(struct client *client, int64_t keepalive_ms)
{
    struct http_request *request = hold(client, GET("/hold"));

    http_response_header(request, "Location", "/here");
    return slow_reply_new(rig.loop, request, keepalive_ms, on_close, NULL);
}

static void test_a_quick_reply_keeps_its_status(void **state)
{
    CLIENT client = client_connect();

    slow_reply_finish(start_reply(&client, PATIENCE_MS), 201, BYTES("{}"));
    expect_head(&client, "201 Created");
    expect_bytes(&client, "{}");
    slow_reply_fail(start_reply(&client, PATIENCE_MS), &(struct error){ERROR_CONFLICT, 0, "busy"});
    client_expect_problem(&client, 409, "conflict", "busy");

    start_reply(&client, PATIENCE_MS);
    client_close(&client);
    WAIT_UNTIL(tally.closes == 1);
}

static void test_a_slow_reply_sends_newlines(void **state)
{
    CLIENT client = client_connect();
    struct slow_reply *reply = start_reply(&client, 1);

    expect_head(&client, "\r\nLocation: /here\r\n");
    expect_bytes(&client, "1\r\n\n\r\n1\r\n\n\r\n");
    slow_reply_fail(reply, &(struct error){ERROR_CONFLICT, 0, "busy"});
    WAIT_UNTIL(bytes_ends_with(client_poll(&client), "\"conflict\"}\r\n0\r\n\r\n"));
    buffer_clear(&client.input);

    start_reply(&client, 1);
    expect_head(&client, "200 OK");
    client_close(&client);
    WAIT_UNTIL(tally.closes == 1);
}

static void test_ranges(void **state)
{
    static const struct {
        const char *header;
        struct http_range range;
    } cases[] = {
        {NULL, {200, 0, 10}},        {"bytes=0-0", {206, 0, 1}},
        {"bytes=2-", {206, 2, 8}},   {"bytes=2-99999999999999999999", {206, 2, 8}},
        {"bytes=-3", {206, 7, 3}},   {"bytes=-30", {206, 0, 10}},
        {"bytes=-0", {416, 0, 0}},   {"bytes=10-", {416, 0, 0}},
        {"bytes=3-2", {200, 0, 10}}, {"bytes=0-1,4-5", {200, 0, 10}},
        {"bytes=-", {200, 0, 10}},   {"bytes=", {200, 0, 10}},
        {"lines=0-1", {200, 0, 10}},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct http_range range = http_range_choose(cases[i].header, 10);

        assert_int_equal(range.status, cases[i].range.status);
        assert_int_equal(range.start, cases[i].range.start);
        assert_int_equal(range.length, cases[i].range.length);
    }
}

#define STREAM_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STREAM_TEST(test_chunks_leave_as_they_are_written),
        STREAM_TEST(test_a_stated_length_is_kept),
        STREAM_TEST(test_an_abort_sends_no_last_chunk),
        STREAM_TEST(test_http_1_0_gets_no_chunks),
        STREAM_TEST(test_head_closes_the_stream_and_keeps_the_connection),
        STREAM_TEST(test_a_slow_reader_holds_the_writer_back),
        STREAM_TEST(test_leaving_closes_a_silent_stream),
        STREAM_TEST(test_a_half_closed_client_gets_the_whole_stream),
        STREAM_TEST(test_a_paused_body_holds_the_client_back),
        STREAM_TEST(test_a_pause_puts_off_the_end),
        STREAM_TEST(test_a_body_that_is_cut_short_cancels),
        STREAM_TEST(test_events_keep_their_lines_apart),
        STREAM_TEST(test_cursors),
        STREAM_TEST(test_a_quick_reply_keeps_its_status),
        STREAM_TEST(test_a_slow_reply_sends_newlines),
        cmocka_unit_test(test_ranges),
    };

    return RUN_OVER_EVERY_TRANSPORT(tests);
}
