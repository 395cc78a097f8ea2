#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/egress/login.h"
#include "tests/unit/kernel-shim/proxy/exchange_rig.h"

#define GET "GET / HTTP/1.1\r\n"
#define GET_OUT "GET / HTTP/1.1\r\nHost: api.test\r\n"
#define PLAIN "Accept-Encoding: identity\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define PART "HTTP/1.1 206 Part\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define UPGRADE "Connection: Upgrade\r\nUpgrade: websocket\r\n"
#define SWITCH "HTTP/1.1 101 Go\r\n" UPGRADE "\r\n"

static bool feed(struct talk *talk, bool is_request, const char *text, size_t step)
{
    struct bytes input = bytes_of(text);

    return talk_feed(talk, is_request, &input, step);
}

static void requests_gain_their_secrets(void **state)
{
    static const char *const cases[][2] = {
        {GET "Host: API.test.:443\r\nA: <" PLACEHOLDER "><" PLACEHOLDER ">\r\n\r\n",
         GET_OUT "A: <" VALUE "><" VALUE ">\r\n" PLAIN "\r\n"},
        {GET "A: cellblock-secret-FAR-placeholder\r\n\r\n",
         GET_OUT "A: cellblock-secret-FAR-placeholder\r\n" PLAIN "\r\n"},
        {GET "Authorization: basic YTpjZWxsYmxvY2stc2VjcmV0LUtFWS1wbGFjZWhvbGRlcg==\r\n\r\n",
         GET_OUT "Authorization: Basic YTpzay1acTcveCs5V3Y9YWI=\r\n" PLAIN "\r\n"},
        {"PUT /" PLACEHOLDER " HTTP/1.1\r\nContent-Length: 32\r\n\r\n" PLACEHOLDER GET "\r\n",
         "PUT /" PLACEHOLDER " HTTP/1.1\r\nHost: api.test\r\nContent-Length: 32\r\n" PLAIN
         "\r\n" PLACEHOLDER},
        {GET "Accept-Encoding: br\r\nRange: bytes=0-1,5-6\r\nUpgrade: h2c\r\n\r\n",
         GET_OUT PLAIN "\r\n"},
        {GET "Range: items=0-9\r\n\r\n", GET_OUT "Range: items=0-9\r\n" PLAIN "\r\n"},
        {GET "Range: bytes=100-101\r\n\r\n", GET_OUT PLAIN "Range: bytes=80-121\r\n\r\n"},
        {GET UPGRADE "Sec-WebSocket-Extensions: permessage-deflate\r\n\r\nearly",
         GET_OUT UPGRADE PLAIN "\r\n"},
    };

    for (size_t i = 0; i < 2 * ARRAY_LEN(cases); i++) {
        CLEANUP(talk_clear) struct talk talk;

        talk_begin(&talk, true);
        assert_true(feed(&talk, true, cases[i / 2][0], i % 2 ? 1 : SIZE_MAX));
        assert_string_equal(talk.sent.data, cases[i / 2][1]);
    }
}

static void some_requests_go_nowhere(void **state)
{
    static const char *const cases[] = {
        GET "Host: far.test\r\n\r\n",
        GET "Host: api.test:8443\r\n\r\n",
        GET "Host: api.test\r\nHost: api.test\r\n\r\n",
        "GET https://far.test/ HTTP/1.1\r\n\r\n",
        "CONNECT far.test:443 HTTP/1.1\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        GET "A: " PLACEHOLDER "\r\n\r\n", /* the last is without TLS */
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CLEANUP(talk_clear) struct talk talk;

        talk_begin(&talk, i + 1 < ARRAY_LEN(cases));
        assert_false(feed(&talk, true, cases[i], SIZE_MAX));
        assert_int_equal(talk.sent.len, 0);
    }
}

static void responses_lose_their_secrets(void **state)
{
    static const char *const cases[][3] = {
        {GET "\r\n",
         "HTTP/1.1 103 " VALUE "\r\nA: " VALUE "\r\n\r\n" OK "Content-Length: 16\r\n\r\n" VALUE "s",
         "HTTP/1.1 103 " HIDDEN "\r\nA: " HIDDEN "\r\n\r\n" OK "Content-Length: 16\r\n\r\n" HIDDEN
         "s"},
        {GET "\r\n",
         OK CHUNKED "3;"
                    "x=y\r\nsk-\r\nc\r\nZq7/x+9Wv=ab\r\n0\r\nA: " VALUE "\r\n\r\n",
         OK CHUNKED "f\r\n" HIDDEN "\r\n0\r\n\r\n"},
        {"HEAD / HTTP/1.1\r\n\r\n", OK "Content-Length: 5\r\n\r\n", OK "Content-Length: 5\r\n\r\n"},
        {GET "\r\n", OK "Content-Length: 0\r\n\r\n", OK "Content-Length: 0\r\n\r\n"},
        {GET "Range: bytes=1-4\r\n\r\n",
         PART "Content-Range: bytes 0-17/18\r\nContent-Length: 18\r\n\r\n<<" VALUE ">",
         PART "Content-Range: bytes 1-4/18\r\nContent-Length: 4\r\n\r\n<***"},
        {GET "Range: bytes=-3\r\n\r\n",
         PART "Content-Range: bytes 0-17/18\r\nContent-Length: 18\r\n\r\n<<" VALUE ">",
         PART "Content-Range: bytes 15-17/18\r\nContent-Length: 3\r\n\r\n**>"},
        {GET "Range: bytes=2-\r\n\r\n",
         PART "Content-Range: bytes 0-1/2\r\nContent-Length: 2\r\n\r\nab",
         "HTTP/1.1 416 Range Not Satisfiable\r\nContent-Range: bytes */2\r\nContent-Length: "
         "0\r\n\r\n"},
        {GET UPGRADE "\r\n", SWITCH "\x81\x0f" VALUE "\x89\x0f" VALUE,
         SWITCH "\x81\x0f" HIDDEN "\x89\x0f" HIDDEN},
    };

    for (size_t i = 0; i < 2 * ARRAY_LEN(cases); i++) {
        CLEANUP(talk_clear) struct talk talk;

        talk_begin(&talk, true);
        assert_true(feed(&talk, true, cases[i / 2][0], SIZE_MAX));
        assert_true(feed(&talk, false, cases[i / 2][1], i % 2 ? 1 : SIZE_MAX));
        assert_string_equal(talk.received.data, cases[i / 2][2]);
        assert_false(talk.exchange.is_over);
        assert_int_equal(talk.exchange.completed, !strstr(cases[i / 2][0], UPGRADE));
    }
}

static void what_cannot_be_masked_is_refused(void **state)
{
    static const char *const cases[][2] = {
        {GET "\r\n", OK "Content-Encoding: br\r\n\r\n"},
        {GET "\r\n", OK "Content-Encoding: gzip\r\nContent-Encoding: gzip\r\n\r\n"},
        {GET "\r\n", OK "Transfer-Encoding: gzip, chunked\r\n\r\n"},
        {GET "X-Range: bytes=0-1\r\n\r\n", PART "Content-Range: bytes 0-1/9\r\n\r\nsk"},
        {GET "Range: bytes=0-1\r\n\r\n", PART "Content-Range: bytes 0-1/9\r\n\r\nsk"},
        {GET "\r\n", SWITCH},
        {GET UPGRADE "\r\n", "HTTP/1.1 101 Go\r\nSec-WebSocket-Extensions: a\r\n\r\n"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CLEANUP(talk_clear) struct talk talk;

        talk_begin(&talk, true);
        assert_true(feed(&talk, true, cases[i][0], SIZE_MAX));
        assert_false(feed(&talk, false, cases[i][1], SIZE_MAX));
        assert_int_equal(talk.received.len, 0);
    }
}

static void only_a_whole_body_ends_as_one(void **state)
{
    for (int has_length = 0; has_length < 2; has_length++) {
        CLEANUP(talk_clear) struct talk talk;

        talk_begin(&talk, true);
        assert_true(feed(&talk, true, GET "\r\n", SIZE_MAX));
        assert_true(feed(&talk, false,
                         has_length ? OK "Content-Length: 15\r\n\r\nsk-Zq" : OK "\r\nsk-Zq", 1));
        assert_int_equal(
            proxy_masked_response_end(&talk.exchange.response, &talk.received, &talk.err),
            !has_length);
        assert_true(bytes_ends_with(buffer_bytes(&talk.received),
                                    has_length ? "15\r\n\r\n" : "5\r\nsk-Zq\r\n0\r\n\r\n"));
    }
}

static void encoded_forms_are_masked(void **state)
{
    static const char *const forms[] = {"SK-ZQ7/X+9WV=AB", "sk-Zq7%2Fx%2B9Wv%3Dab",
                                        "sk-Zq7/x%2b9Wv%3dab", "sk-Zq7\\/x+9Wv=ab",
                                        "sk-Zq7/x+9Wv\\u003dab"};
    CLEANUP(proxy_mask_clear) struct proxy_mask mask = {0};

    proxy_mask_add(&mask, VALUE);
    for (size_t i = 0; i < ARRAY_LEN(forms); i++) {
        AUTO_BUFFER struct buffer out = {0};

        proxy_mask_apply(&mask, bytes_of(forms[i]), &out);
        assert_int_equal(strspn(out.data, "*"), strlen(forms[i]));
    }
    for (int offset = 0; offset < 3; offset++) {
        AUTO_FREE char *text = alloc_format("%.*s" VALUE "zzz", offset, "ab");
        AUTO_BUFFER struct buffer encoded = {0};
        AUTO_BUFFER struct buffer out = {0};

        base64_encode(bytes_of(text), &encoded);
        proxy_mask_apply(&mask, buffer_bytes(&encoded), &out);
        assert_in_range(strspn(strchr(out.data, '*') ?: "", "*"), 19, 20);
    }
}

static void what_is_held_back_tells_nothing_of_the_value(void **state)
{
    CLEANUP(proxy_mask_clear) struct proxy_mask mask = {0};
    CLEANUP(proxy_masking_clear) struct proxy_masking masking = {.mask = &mask};
    AUTO_BUFFER struct buffer out = {0};

    proxy_mask_add(&mask, VALUE);
    proxy_masking_feed(&masking, BYTES("data: sk-Z"), &out);
    assert_string_equal(out.data, "data: ");
    proxy_masking_feed(&masking, BYTES("\n\ndata: sk-A"), &out);
    assert_string_equal(out.data, "data: sk-Z\n\ndata: ");
}

static void a_login_leaves_its_url(void **state)
{
    CLEANUP(proxy_mask_clear) struct proxy_mask mask = {0};
    AUTO_BUFFER struct buffer out = {0};
    AUTO_FREE char *login = NULL;
    struct error err;
    AUTO_FREE char *url = egress_login_split("https://a:p%2Fss@word@a.test/b", &login, &err);

    assert_string_equal(url, "https://a.test/b");
    assert_string_equal(login, "Basic YTpwL3NzQHdvcmQ=");
    proxy_mask_add_header(&mask, login);
    proxy_mask_apply(&mask, BYTES("p/ss@word YTpwL3NzQHdvcmQ="), &out);
    assert_string_equal(out.data, "p/ss@word ****************");
    assert_null(egress_login_split("https://a:p/ss@a.test/", &(char *){NULL}, &err));
    assert_null(strstr(err.message, "p/ss"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_gain_their_secrets),
        cmocka_unit_test(some_requests_go_nowhere),
        cmocka_unit_test(responses_lose_their_secrets),
        cmocka_unit_test(what_cannot_be_masked_is_refused),
        cmocka_unit_test(only_a_whole_body_ends_as_one),
        cmocka_unit_test(encoded_forms_are_masked),
        cmocka_unit_test(what_is_held_back_tells_nothing_of_the_value),
        cmocka_unit_test(a_login_leaves_its_url),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
