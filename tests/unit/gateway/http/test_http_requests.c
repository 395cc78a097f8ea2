#include "gateway/http/parser.h"
#include "tests/unit/gateway/http/http_routes.h"

#define MALFORMED 400, "malformed_request"

static void test_request_is_taken_apart(void **state)
{
    (void)state;
    serve_with_defaults();

    CLIENT client = client_connect();
    struct http_request *request = hold(
        &client, "PATCH /hold//a%2Fb/c+d%20%C3%A9/?x=1+%2B&x=2&17&e=&=v&q=a=b?c HTTP/1.1\r\n" HOST
                 "X-Empty:\r\nauthorization:\t token \r\nX-Twice: 1\r\nX-Twice: 2\r\n\r\n");

    assert_string_equal(http_request_method(request), "PATCH");
    assert_string_equal(http_request_path(request), "/hold//a%2Fb/c+d%20%C3%A9/");
    assert_int_equal(http_request_segment_count(request), 3);
    assert_string_equal(http_request_segment(request, 1), "a/b");
    assert_string_equal(http_request_segment(request, 2), "c+d \xc3\xa9");
    assert_string_equal(http_request_query(request, "x"), "1 +");
    assert_string_equal(http_request_query(request, "17"), "");
    assert_string_equal(http_request_query(request, "e"), "");
    assert_string_equal(http_request_query(request, "q"), "a=b?c");
    assert_null(http_request_query(request, "v"));
    assert_string_equal(http_request_header(request, "Authorization"), "token");
    assert_string_equal(http_request_header(request, "x-empty"), "");
    assert_string_equal(http_request_header(request, "X-Twice"), "1");
    assert_null(http_request_header(request, "Origin"));
}

static void send_bytewise(struct client *client, struct bytes text)
{
    for (size_t i = 0; i < text.len; i++) {
        client_send(client, bytes_slice(text, i, i + 1));
        event_base_loop(rig.loop, EVLOOP_NONBLOCK);
    }
}

static void test_good_requests_share_a_connection(void **state)
{
    static const struct {
        const char *request, *body;
    } cases[] = {
        {GET("/"), "/"},
        {"\r\n" GET("/after-blank-line"), "/after-blank-line"},
        {GET("http://test/whole/url?q"), "/whole/url"},
        {GET("http://TEST"), "/"},
        {"GET /old HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", "/old"},
        {POST("/echo", ""), ""},
        {POST("/echo?max=5", "Content-Length: 5\r\n") "a\r \n\t", "a\r \n\t"},
        {POST("/echo", CHUNKED) "2;x=y\r\nab\r\nA\r\n\n 23456789\r\n0\r\nX-Trailer: 1\r\n\r\n",
         "ab\n 23456789"},
        {POST("/unread", "Content-Length: 2\r\n") "{}", "/unread"},
        {POST("/h2c", "Connection: Upgrade\r\nUpgrade: h2c\r\n"), "/h2c"},
        {POST("/echo", "Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 1\r\n") "x", "x"},
    };

    (void)state;
    serve_with_defaults();

    CLIENT client = client_connect();
    AUTO_BUFFER struct buffer all = {0};

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        send_bytewise(&client, bytes_of(cases[i].request));
        client_expect_body(&client, cases[i].body);
        buffer_add(&all, cases[i].request);
    }
    client_send(&client, buffer_bytes(&all));
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        client_expect_body(&client, cases[i].body);
    assert_int_equal(seen.cancels, 0);
}

static const struct {
    const char *request;
    int status;
    const char *reason, *cause;
} bad_requests[] = {
    {"secret\r\n\r\n", MALFORMED, "method"},
    {"\x16\x03\x01\x02", MALFORMED, "malformed_request"},
    {"GET /?secret HTTP/1.1\r\n\r\n", MALFORMED, "Host header is missing"},
    {POST("/", HOST), MALFORMED, "Host header is repeated"},
    {GET("http://secret/"), MALFORMED, "differs from the Host"},
    {POST("/", "Authorization: secret\rX: y\r\n"), MALFORMED, "bare CR"},
    {"GET / HTTP/1.1\r\n" HOST "\rX", MALFORMED, "bare CR"},
    {"GET / HTTP/1.1\n" HOST "\r\n", MALFORMED, "bare LF"},
    {POST("/", "X: a\r\n secret\r\n"), MALFORMED, "folded"},
    {POST("/", "X:\r\n\tsecret\r\n"), MALFORMED, "folded"},
    {POST("/", "Content-Length : 1\r\n") "x", MALFORMED, "header"},
    {POST("/", "X Y: 1\r\n"), MALFORMED, "header"},
    {POST("/", ": 1\r\n"), MALFORMED, "header"},
    {POST("/", "X: \x01\r\n"), MALFORMED, "header value"},
    {POST("/", "Content-Length: 1\r\nContent-Length: 2\r\n"), MALFORMED, "Content-Length"},
    {POST("/", "Content-Length: -1\r\n"), MALFORMED, "Content-Length"},
    {POST("/", "Content-Length:\r\n"), MALFORMED, "Content-Length"},
    {POST("/", "Content-Length: 99999999999999999999\r\n"), MALFORMED, "Content-Length"},
    {POST("/", "Content-Length: 1\r\n" CHUNKED), MALFORMED, "Content-Length"},
    {POST("/", CHUNKED "Content-Length: 1\r\n"), MALFORMED, "Content-Length"},
    {"POST / HTTP/1.0\r\n" CHUNKED "\r\n", MALFORMED, "needs HTTP/1.1"},
    {POST("/", "Transfer-Encoding: gzip, chunked\r\n"), 501, "unsupported_encoding", "chunked"},
    {POST("/echo", CHUNKED) "z\r\n", MALFORMED, "chunk size"},
    {POST("/echo", CHUNKED) "1\r\nabc0\r\n\r\n", MALFORMED, "longer than its stated size"},
    {POST("/echo", CHUNKED) "1\na\r\n0\r\n\r\n", MALFORMED, "bare LF"},
    {POST("/echo?max=3", CHUNKED) "2\r\nab\r\n2\r\ncd\r\n", 413, "too_large", "3 bytes"},
    {POST("/echo?max=3", "Content-Length: 4\r\nExpect: 100-continue\r\n"), 413, "too_large", "3 "},
    {POST("/", "Expect: secret\r\n"), 417, "unsupported_expectation", "100-continue"},
    {"GET / HTTP/2.0\r\n" HOST "\r\n", 505, "unsupported_version", "HTTP/1.1"},
    {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 505, "unsupported_version", "HTTP/1.1"},
    {"CONNECT test:80 HTTP/1.1\r\n" HOST "\r\n", 501, "unsupported_method", "CONNECT"},
    {"OPTIONS * HTTP/1.1\r\n" HOST "\r\n", 400, "invalid_url", "start with /"},
    {GET("/a%2?secret"), 400, "invalid_url", "broken escape"},
    {GET("/?secret=%"), 400, "invalid_url", "broken escape"},
    {GET("/a%00"), 400, "invalid_url", "NUL"},
    {GET("/?secret=%00"), 400, "invalid_url", "NUL"},
    {GET("/a#secret"), 400, "invalid_url", "fragment"},
};

static void test_bad_requests_are_refused(void **state)
{
    (void)state;
    serve_with_defaults();
    for (size_t i = 0; i < 2 * ARRAY_LEN(bad_requests); i++) {
        CLIENT client = client_connect();
        __auto_type bad = &bad_requests[i / 2];

        (i % 2 ? send_bytewise : client_send)(&client, bytes_of(bad->request));
        client_expect_problem(&client, bad->status, bad->reason, bad->cause);
        client_expect_end(&client);
    }
    /* Only faults in a body come after the handler has the request. */
    assert_int_equal(seen.requests, 10);
    assert_int_equal(seen.cancels, 10);
}

static void test_raw_nul_is_refused(void **state)
{
    (void)state;
    serve_with_defaults();

    CLIENT in_target = client_connect();
    CLIENT in_header = client_connect();

    client_send(&in_target, BYTES(GET("/a\0b")));
    client_expect_problem(&in_target, MALFORMED, "url");
    client_send(&in_header, BYTES(POST("/", "X: a\0b\r\n")));
    client_expect_problem(&in_header, MALFORMED, "header value");
}

static void test_sizes_are_limited(void **state)
{
    static const struct {
        const char *start, *piece, *end;
        size_t most;
        int status;
        const char *reason, *cause;
    } cases[] = {
        {"GET /", "a", " HTTP/1.1\r\n" HOST "\r\n", HTTP_MAX_TARGET_BYTES - 1, 414, "url_too_long",
         "8192 bytes"},
        {"GET / HTTP/1.1\r\n" HOST "X: ", "a", "\r\n\r\n", HTTP_MAX_HEAD_BYTES - 35, 431,
         "headers_too_large", "65536 bytes"},
        {"GET / HTTP/1.1\r\n" HOST, "X: a\r\n", "\r\n", HTTP_MAX_HEADERS - 1, 431,
         "headers_too_large", "128 headers"},
        {POST("/echo", CHUNKED) "1;", "a", "\r\nx\r\n0\r\n\r\n", HTTP_MAX_HEAD_BYTES - 4, 431,
         "headers_too_large", "chunk extensions"},
        {POST("/echo", CHUNKED) "0\r\nX: ", "a", "\r\n\r\n", HTTP_MAX_HEAD_BYTES - 10, 431,
         "headers_too_large", "trailers"},
    };

    (void)state;
    serve_with_defaults();
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CLIENT client = client_connect();
        AUTO_BUFFER struct buffer requests = {0};

        for (size_t extra = 0; extra <= 1; extra++) {
            buffer_add(&requests, cases[i].start);
            add_repeated(&requests, bytes_of(cases[i].piece), cases[i].most + extra);
            buffer_add(&requests, cases[i].end);
        }
        client_send(&client, buffer_bytes(&requests));

        REPLY at_limit = client_read_reply(&client);

        assert_int_equal(at_limit.status, 200);
        client_expect_problem(&client, cases[i].status, cases[i].reason, cases[i].cause);
    }
}

static void test_answers_without_bodies(void **state)
{
    (void)state;
    serve_with_defaults();

    CLIENT client = client_connect();

    client_say(&client, "HEAD /12345 HTTP/1.1\r\n" HOST "\r\n");
    REPLY head = client_read_head(&client);
    assert_contains(head.head, "\r\nContent-Length: 6\r\n");

    http_respond(hold(&client, GET("/hold")), 204, NULL, BYTES("dropped"));
    REPLY no_content = client_read_head(&client);
    assert_null(strstr(no_content.head, "Content-Length"));

    client_say(&client, GET("/next"));
    client_expect_body(&client, "/next");
}

static void test_header_values_stay_text(void **state)
{
    (void)state;
    serve_with_defaults();

    CLIENT client = client_connect();
    struct http_request *request = hold(&client, GET("/hold"));

    http_response_header(request, "Location", "/a\r\nSet-Cookie: b");
    http_respond_json(request, 201, json_pack("{s:i}", "a", 1));

    REPLY reply = client_read_reply(&client);

    assert_int_equal(reply.status, 201);
    assert_contains(reply.head, "\r\nLocation: /a  Set-Cookie: b\r\n");
    assert_string_equal(reply.body.data, "{\"a\":1}");
}

static void test_errors_map_to_statuses(void **state)
{
    static const struct {
        enum error_kind kind;
        int status;
        const char *reason;
    } cases[] = {
        {ERROR_FAILED, 500, "internal_error"},   {ERROR_INVALID, 400, "invalid_request"},
        {ERROR_NOT_FOUND, 404, "not_found"},     {ERROR_FORBIDDEN, 403, "forbidden"},
        {ERROR_CONFLICT, 409, "conflict"},       {ERROR_TOO_LARGE, 413, "too_large"},
        {ERROR_UNAVAILABLE, 503, "unavailable"},
    };

    (void)state;
    serve_with_defaults();

    CLIENT client = client_connect();
    struct error err;

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        error_set(&err, cases[i].kind, "100%%s \"quoted\"");
        http_respond_error(hold(&client, GET("/hold")), &err);
        client_expect_problem(&client, cases[i].status, cases[i].reason, "100%s \\\"quoted");
    }
    http_respond_problem(hold(&client, GET("/hold")), 404, "not_found", "no %s", "a\xff");
    client_expect_problem(&client, 404, "not_found", "no a?");
    http_respond_json(hold(&client, GET("/hold")), 200, NULL);
    client_expect_problem(&client, 500, "internal_error", "encoded");

    http_respond_error(hold(&client, GET("/hold")), &err);
    REPLY unavailable = client_read_reply(&client);
    assert_contains(unavailable.head, "\r\nRetry-After: 1\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVER_TEST(test_request_is_taken_apart),
        SERVER_TEST(test_good_requests_share_a_connection),
        SERVER_TEST(test_bad_requests_are_refused),
        SERVER_TEST(test_raw_nul_is_refused),
        SERVER_TEST(test_sizes_are_limited),
        SERVER_TEST(test_answers_without_bodies),
        SERVER_TEST(test_header_values_stay_text),
        SERVER_TEST(test_errors_map_to_statuses),
    };

    return RUN_OVER_EVERY_TRANSPORT(tests);
}
