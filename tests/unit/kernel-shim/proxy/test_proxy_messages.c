#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "kernel-shim/proxy/request.h"
#include "kernel-shim/proxy/response.h"

#define GET "GET http://a.test/ HTTP/1.1\r\n"
#define PUT "PUT http://a.test/ HTTP/1.1\r\n"
#define GET_OUT "GET / HTTP/1.1\r\nHost: a.test\r\n"
#define PUT_OUT "PUT / HTTP/1.1\r\nHost: a.test\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"
#define CLOSE "Connection: close\r\n\r\n"

/* `step` divides the length of `input`. */
static bool rewrite(const char *input, size_t step, struct buffer *out, struct error *err)
{
    CLEANUP(proxy_request_clear) struct proxy_request request;

    proxy_request_init(&request);
    for (; *input; input += step) {
        if (!proxy_request_feed(&request, (struct bytes){input, step}, out, err))
            return false;
    }
    return true;
}

static void requests_are_written_afresh(void **state)
{
    static const char *const cases[][2] = {
        {"CONNECT a.test:443 HTTP/1.0\r\nHost: b.test\r\n\r\n\x16\x03\n", "\x16\x03\n"},
        {"CONNECT a_b.test:443 HTTP/1.1\r\nContent-Length: 1\r\n\r\nraw", "raw"},
        {"GET HTTP://A.test.:80 HTTP/1.1\r\n\r\n", GET_OUT CLOSE},
        {"GET http://a.test?q=@b HTTP/1.0\r\n\r\n",
         "GET /?q=@b HTTP/1.0\r\nHost: a.test\r\n" CLOSE},
        {"GET http://[2001:db8::1]:81/a%2Fb#c HTTP/1.1\r\n\r\n",
         "GET /a%2Fb HTTP/1.1\r\nHost: [2001:db8::1]:81\r\n" CLOSE},
        {GET "Host: b.test\r\nhost: c.test\r\nEmpty:\r\nRange: bytes=0-1\r\n\r\n",
         GET_OUT "Empty: \r\nRange: bytes=0-1\r\n" CLOSE},
        {GET "Proxy-Authorization: x\r\nproxy-connection: keep-alive\r\nKeep-Alive: 5\r\n"
             "TE: trailers\r\nHop: 1\r\nConnection: upgrade, hop\r\nUpgrade: h2c\r\n"
             "Authorization: y\r\n\r\nnot a tunnel",
         GET_OUT "Authorization: y\r\n" CLOSE},
        {GET "\r\n" GET "\r\n", GET_OUT CLOSE},
        {PUT "Content-Length: 2\r\nConnection: Content-Length\r\n\r\nab" GET "\r\n",
         PUT_OUT "Content-Length: 2\r\n" CLOSE "ab"},
        {PUT CHUNKED "\r\n1;x=y\r\na\r\n01\r\nb\r\n0\r\nHost: b.test\r\n\r\n" GET "\r\n",
         PUT_OUT CHUNKED CLOSE "1\r\na\r\n1\r\nb\r\n0\r\n\r\n"},
    };

    (void)state;
    for (size_t i = 0; i < 2 * ARRAY_LEN(cases); i++) {
        const char *input = cases[i / 2][0];
        AUTO_BUFFER struct buffer out = {0};
        struct error err;

        if (!rewrite(input, i % 2 ? 1 : strlen(input), &out, &err))
            fail_msg("%s gave: %s", input, err.message);
        assert_string_equal(buffer_bytes(&out).data, cases[i / 2][1]);
    }
}

static void ambiguous_requests_are_refused(void **state)
{
    static const char *const cases[] = {
        "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "GET https://a.test/ HTTP/1.1\r\n\r\n",
        "GET http://a.test@b.test/ HTTP/1.1\r\n\r\n",
        "GET http://a.test\\.b.test/ HTTP/1.1\r\n\r\n",
        "GET http://a%2etest/ HTTP/1.1\r\n\r\n",
        "GET http:///a.test HTTP/1.1\r\n\r\n",
        "GET http://a.test/a\tb HTTP/1.1\r\n\r\n",
        "GET http://a.test/\r\n\r\n",
        "GET http://a.test/ HTTP/2.0\r\n\r\n",
        "CONNECT a.test HTTP/1.1\r\n\r\n",
        "CONNECT a.test:443/ HTTP/1.1\r\n\r\n",
        "CONNECT a.test:65979 HTTP/1.1\r\n\r\n",
        GET "A: b\n\n",
        GET "A: b\rHost: b.test\r\n\r\n",
        GET "A: b\r\n Host: b.test\r\n\r\n",
        GET "Host : b.test\r\n\r\n",
        GET ": b\r\n\r\n",
        PUT "Content-Length: 1\r\nContent-Length: 1\r\n\r\na",
        PUT "Content-Length: +1\r\n\r\na",
        PUT "Content-Length: 1 1\r\n\r\na",
        PUT "Content-Length:\r\n\r\n",
        PUT "Content-Length: 1\r\n" CHUNKED "\r\n",
        PUT "Transfer-Encoding: gzip, chunked\r\n\r\n",
        PUT CHUNKED CHUNKED "\r\n",
        PUT CHUNKED "\r\nxyz\r\n",
        "PUT http://a.test/ HTTP/1.0\r\n" CHUNKED "\r\n",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_BUFFER struct buffer out = {0};
        struct error err;

        if (rewrite(cases[i], strlen(cases[i]), &out, &err))
            fail_msg("%s became: %s", cases[i], out.data);
        assert_int_equal(err.kind, ERROR_INVALID);
    }
}

static void headers_are_counted(void **state)
{
    AUTO_BUFFER struct buffer input = {0};
    AUTO_BUFFER struct buffer out = {0};
    struct error err;

    (void)state;
    buffer_add(&input, GET);
    for (size_t i = 0; i < EGRESS_MAX_HEAD_FIELDS; i++)
        buffer_add(&input, "A: b\r\n");
    assert_true(rewrite(input.data, 1, &out, &err));
    buffer_add(&input, "A: b\r\n\r\n");
    assert_false(rewrite(input.data, 1, &out, &err));
    assert_int_equal(err.kind, ERROR_TOO_LARGE);
}

static void responses_say_that_the_connection_closes(void **state)
{
    static const char *const cases[][2] = {
        {"HTTP/1.1 204\r\nKeep-Alive: 5\r\n\r\n", "HTTP/1.1 204 \r\n" CLOSE},
        {"HTTP/1.1 103 Hints\r\nLink: a\r\n\r\nHTTP/1.1 200 OK\r\n" CHUNKED "\r\n0\r\n\r\n",
         "HTTP/1.1 103 Hints\r\nLink: a\r\n\r\nHTTP/1.1 200 OK\r\n" CHUNKED CLOSE "0\r\n\r\n"},
        {"HTTP/1.1 101 Switching\r\n\r\n", ""},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CLEANUP(proxy_response_clear) struct proxy_response response;
        AUTO_BUFFER struct buffer out = {0};
        struct error err;

        proxy_response_init(&response);
        assert_int_equal(proxy_response_feed(&response, bytes_of(cases[i][0]), &out, &err),
                         cases[i][1][0] != '\0');
        assert_string_equal(buffer_bytes(&out).data, cases[i][1]);
    }
}

static void a_message_cannot_forge_a_header(void **state)
{
    AUTO_BUFFER struct buffer out = {0};

    (void)state;
    proxy_response_compose(&out, 403, "a\r\nB: \x1b\xff");
    assert_string_equal(out.data, "HTTP/1.1 403 cellblock: a??B: ??\r\nContent-Type: text/plain\r\n"
                                  "Content-Length: 20\r\n" CLOSE "cellblock: a??B: ??\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_are_written_afresh),
        cmocka_unit_test(ambiguous_requests_are_refused),
        cmocka_unit_test(headers_are_counted),
        cmocka_unit_test(responses_say_that_the_connection_closes),
        cmocka_unit_test(a_message_cannot_forge_a_header),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
