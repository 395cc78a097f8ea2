#include "tests/unit/kernel-shim/proxy/proxy_rig.h"

#include "kernel-shim/proxy/hosts.h"

#define LOOPBACK "127.0.0.1"

static void assert_nothing_left(struct rig *rig)
{
    assert_false(is_readable(rig->dns, 0));
    assert_false(is_readable(rig->origin, 0));
}

static void assert_relays(int client, int origin)
{
    put(client, "ping");
    expect(origin, "ping");
    put(origin, "pong");
    expect(client, "pong");
}

static void a_name_is_resolved_once_and_tunnelled(void **state)
{
    struct rig *rig = *state;

    rig_apply(rig, "*.example.test:*", LOOPBACK);
    AUTO_CLOSE int client = rig_connect(rig, "Files.Example.test.");
    put(client, "early");
    rig_resolve(rig, "files.example.test", LOOPBACK);
    AUTO_CLOSE int origin = rig_establish(rig, client);
    expect(origin, "early");
    assert_relays(client, origin);

    struct egress_event event = rig_decision(rig, EGRESS_ALLOWED, "files.example.test");
    assert_int_equal(event.port, rig->port);
    assert_string_equal(event.address, LOOPBACK);
    assert_nothing_left(rig);
}

static void an_answer_that_was_cut_short_is_fetched_over_tcp(void **state)
{
    struct rig *rig = *state;
    AUTO_BUFFER struct buffer many = {0};

    for (int i = 2; i < 50; i++)
        buffer_format(&many, "127.0.0.%d ", i);
    buffer_add(&many, LOOPBACK);
    rig_apply(rig, "large.test:*", LOOPBACK);
    AUTO_CLOSE int client = rig_connect(rig, "large.test");
    rig_answer_query(rig, "large.test", "", 2);
    rig_answer_query(rig, "large.test", "", 2);

    assert_true(is_readable(rig->dns_over_tcp, PATIENCE_MS));
    AUTO_CLOSE int stream = accept4(rig->dns_over_tcp, NULL, NULL, SOCK_CLOEXEC);
    answer_on_stream(stream, "large.test", many.data);
    answer_on_stream(stream, "large.test", many.data);
    AUTO_CLOSE int origin = rig_establish(rig, client);
    assert_relays(client, origin);
}

/* Answers with SERVFAIL whatever comes, which must be for `name`, until the client has its answer.
 */
static void fail_queries(struct rig *rig, const char *name, int client)
{
    while (!is_readable(client, 0)) {
        union egress_sockaddr peer;
        socklen_t len = sizeof(peer);
        char query[512] = "";

        if (!is_readable(rig->dns, 10))
            continue;
        assert_true(recvfrom(rig->dns, query, sizeof(query), 0, &peer.any, &len) > 0);

        AUTO_BUFFER struct buffer reply = answer_to(query, name, "");
        reply.data[3] = (char)0x82;
        sendto(rig->dns, reply.data, reply.len, 0, &peer.any, len);
    }
}

static void a_failing_server_is_asked_only_for_what_clients_want(void **state)
{
    struct rig *rig = *state;

    rig_apply(rig, "*:*", LOOPBACK);
    AUTO_CLOSE int failed = rig_connect(rig, "single-label");
    fail_queries(rig, "single-label", failed);
    expect_answer(failed, 502, "the name server failed");

    /* The first of these goes unanswered, and is sent again. */
    AUTO_CLOSE int client = rig_connect(rig, "again.test");
    for (int i = 0; i < 2; i++)
        assert_true(get(rig->dns, (char[512]){0}, 512) > 0);
    rig_resolve(rig, "again.test", LOOPBACK);
    AUTO_CLOSE int origin = rig_establish(rig, client);
    assert_nothing_left(rig);
}

static void the_hosts_file_comes_before_dns(void **state)
{
    struct rig *rig = *state;
    struct bytes hosts = BYTES("\xef\xbb\xbf"
                               "10.0.0.1\tone DB.test # two\r\n"
                               "# 10.0.0.2 db.test\n\nnonsense db.test\n10.0.0.3 db.test.org\n"
                               "  fd00::4  db.test");
    struct egress_address found[3];

    assert_int_equal(proxy_hosts_find(hosts, "db.test", found, ARRAY_LEN(found)), 2);
    assert_string_equal(egress_address_format(&found[0]).text, "10.0.0.1");
    assert_string_equal(egress_address_format(&found[1]).text, "fd00::4");
    assert_int_equal(proxy_hosts_find(hosts, "db.test", found, 1), 1);
    assert_int_equal(proxy_hosts_find(hosts, "two", found, ARRAY_LEN(found)), 0);

    rig_apply(rig, "localhost:*", LOOPBACK);
    AUTO_CLOSE int client = rig_connect(rig, "localhost");
    AUTO_CLOSE int origin = rig_establish(rig, client);
    assert_nothing_left(rig);
}

static void a_refused_name_never_reaches_dns(void **state)
{
    struct rig *rig = *state;
    AUTO_FREE char *advice = alloc_format("add secret.test:%u to", rig->port);

    rig_apply(rig, "good.test:*", LOOPBACK);
    AUTO_CLOSE int client = rig_connect(rig, "secret.test");
    expect_answer(client, 403, advice);
    assert_non_null(strstr(rig_decision(rig, EGRESS_REFUSED, "secret.test").reason, advice));

    AUTO_CLOSE int plain = connect_to(rig->listener);
    put(plain, "GET http://secret.test/ HTTP/1.1\r\nHost: good.test\r\n\r\n");
    expect_answer(plain, 403, "add secret.test:80 to");

    /* The first query to arrive is for a later request. */
    AUTO_CLOSE int allowed = rig_connect(rig, "good.test");
    rig_resolve(rig, "good.test", NULL);
    expect_answer(allowed, 502, "no such name");
    assert_nothing_left(rig);
}

static void loopback_is_refused_in_every_spelling(void **state)
{
    static const struct {
        const char *host;
        int status;
        const char *text;
    } cases[] = {
        {LOOPBACK, 403, "a loopback address"},
        {"[::ffff:127.0.0.1]", 403, "a loopback address"},
        {"localhost", 403, "allow_private"},
        {"2130706433", 400, "four decimal numbers"},
        {"0x7f000001", 400, "four decimal numbers"},
        {"0177.0.0.1", 400, "four decimal numbers"},
        {"127.1", 400, "four decimal numbers"},
    };
    struct rig *rig = *state;

    rig_apply(rig, "*:*", NULL);
    AUTO_CLOSE int named = rig_connect(rig, "inside.test");
    rig_resolve(rig, "inside.test", LOOPBACK);
    expect_answer(named, 403, "a loopback address");
    assert_string_equal(rig_decision(rig, EGRESS_REFUSED, "inside.test").address, LOOPBACK);

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_CLOSE int client = rig_connect(rig, cases[i].host);

        expect_answer(client, cases[i].status, cases[i].text);
    }
    assert_nothing_left(rig);
}

/* A listener whose backlog is full leaves further attempts unanswered. */
static int make_silent(int fd)
{
    assert_return_code(listen(fd, 0), errno);
    return connect_to(fd);
}

static void only_admitted_addresses_are_tried_in_turn(void **state)
{
    struct rig *rig = *state;
    AUTO_CLOSE int forbidden = bound_socket(SOCK_STREAM, "127.0.0.4", rig->port);
    AUTO_CLOSE int closed = bound_socket(SOCK_STREAM, "127.0.0.2", rig->port);
    AUTO_CLOSE int silent = bound_socket(SOCK_STREAM, "127.0.0.3", rig->port);
    AUTO_CLOSE int filler = make_silent(silent);

    assert_return_code(listen(forbidden, 1), errno);
    rig->settings.connect_ms = 4000;
    rig_apply(rig, "many.test:*", "127.0.0.0/30");
    AUTO_CLOSE int client = rig_connect(rig, "many.test");
    rig_resolve(rig, "many.test", "127.0.0.4 127.0.0.2 127.0.0.3 " LOOPBACK);
    AUTO_CLOSE int origin = rig_establish(rig, client);
    assert_relays(client, origin);
    assert_false(is_readable(forbidden, 0));
    assert_nothing_left(rig);

    AUTO_CLOSE int unlucky = rig_connect(rig, "many.test");
    rig_resolve(rig, "many.test", "127.0.0.4 127.0.0.2");
    expect_answer(unlucky, 502, "Connection refused");
    rig_decision(rig, EGRESS_ALLOWED, "many.test");
    assert_string_equal(rig_decision(rig, EGRESS_FAILED, "many.test").address, "127.0.0.2");
}

static void silence_times_out(void **state)
{
    struct rig *rig = *state;
    AUTO_CLOSE int filler = make_silent(rig->origin);

    rig->settings.connect_ms = 100;
    rig->settings.head_ms = 1000;
    rig_apply(rig, "*:*", LOOPBACK);
    AUTO_CLOSE int by_name = rig_connect(rig, "slow.test");
    AUTO_CLOSE int by_address = rig_connect(rig, LOOPBACK);
    AUTO_CLOSE int slow = connect_to(rig->listener);
    put(slow, "CONNECT ");
    expect_answer(by_name, 504, "the name server did not answer");
    expect_answer(by_address, 504, "timed out");
    expect_answer(slow, 408, "did not arrive in time");
}

static int send_plain(struct rig *rig, const char *method, const char *rest)
{
    AUTO_FREE char *request =
        alloc_format("%s http://" LOOPBACK ":%u/ HTTP/1.1\r\n%s", method, rig->port, rest);
    int client = connect_to(rig->listener);

    put(client, request);
    return client;
}

static int accept_plain(struct rig *rig, const char *method, const char *fields)
{
    AUTO_FREE char *head =
        alloc_format("%s / HTTP/1.1\r\nHost: " LOOPBACK ":%u\r\n%sConnection: close\r\n\r\n",
                     method, rig->port, fields);
    int origin = rig_accept(rig);

    expect(origin, head);
    return origin;
}

static void a_connection_carries_one_plain_request(void **state)
{
    struct rig *rig = *state;

    rig_apply(rig, LOOPBACK ":*", LOOPBACK);
    AUTO_CLOSE int client = send_plain(rig, "GET",
                                       "Host: other.test\r\nConnection: keep-alive\r\n\r\n"
                                       "GET http://other.test/ HTTP/1.1\r\n\r\n");
    AUTO_CLOSE int origin = accept_plain(rig, "GET", "");
    put(origin, "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nhi");
    expect(client, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nhi");

    put(client, "GET http://other.test/ HTTP/1.1\r\n\r\n");
    shutdown(client, SHUT_WR);
    expect_end(origin);
    assert_nothing_left(rig);
}

static void an_upload_may_wait_for_100_continue(void **state)
{
    const char *fields = "Expect: 100-continue\r\nContent-Length: 4\r\n";
    AUTO_FREE char *rest = alloc_format("%s\r\n", fields);
    struct rig *rig = *state;

    rig_apply(rig, LOOPBACK ":*", LOOPBACK);
    AUTO_CLOSE int client = send_plain(rig, "PUT", rest);
    AUTO_CLOSE int origin = accept_plain(rig, "PUT", fields);
    put(origin, "HTTP/1.1 100 Continue\r\n\r\n");
    expect(client, "HTTP/1.1 100 Continue\r\n\r\n");
    put(client, "body");
    expect(origin, "body");
    put(origin, "HTTP/1.0 200 OK\r\n\r\nuntil the end");
    fd_close(&origin);
    expect(client, "HTTP/1.0 200 OK\r\nConnection: close\r\n\r\nuntil the end");
    expect_end(client);
}

static void a_bad_origin_is_blamed(void **state)
{
    static const char *const cases[][2] = {
        {"", "closed without one"},
        {"HTTP/1.1 200 OK\r\n", "closed without one"},
        {"SSH-2.0-server\r\n", "bad response from " LOOPBACK},
    };
    struct rig *rig = *state;

    rig_apply(rig, LOOPBACK ":*", LOOPBACK);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_CLOSE int client = send_plain(rig, "GET", "\r\n");
        int origin = accept_plain(rig, "GET", "");

        put(origin, cases[i][0]);
        fd_close(&origin);
        expect_answer(client, 502, cases[i][1]);
    }
}

static void a_client_that_is_still_sending_gets_its_refusal(void **state)
{
    AUTO_FREE char *lots = alloc_format("%*s", (int)(8 * MIB), "");
    struct rig *rig = *state;

    rig_apply(rig, "good.test", NULL);
    AUTO_CLOSE int upload = send_plain(rig, "PUT", "Content-Length: 8388608\r\n\r\n");
    put(upload, lots);
    expect_answer(upload, 403, "add " LOOPBACK);

    AUTO_CLOSE int endless = send_plain(rig, "GET", "Cookie:");
    put(endless, lots);
    expect_answer(endless, 431, "exceeds 32768 bytes");
}

static void either_side_may_half_close(void **state)
{
    struct rig *rig = *state;

    rig_apply(rig, LOOPBACK ":*", LOOPBACK);
    for (int side = 0; side < 2; side++) {
        AUTO_CLOSE int client = rig_connect(rig, LOOPBACK);
        AUTO_CLOSE int origin = rig_establish(rig, client);
        int first = side == 0 ? client : origin;
        int second = side == 0 ? origin : client;

        shutdown(first, SHUT_WR);
        expect_end(second);
        put(second, "reply");
        shutdown(second, SHUT_WR);
        expect(first, "reply");
        expect_end(first);
    }
}

static void a_reset_does_not_pass_for_an_end(void **state)
{
    struct rig *rig = *state;

    rig_apply(rig, LOOPBACK ":*", LOOPBACK);
    AUTO_CLOSE int client = rig_connect(rig, LOOPBACK);
    int origin = rig_establish(rig, client);
    setsockopt(origin, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    fd_close(&origin);
    expect_reset(client);
}

static void a_slow_receiver_slows_the_sender(void **state)
{
    static char pattern[251 * 256];
    static char data[sizeof(pattern)];
    struct rig *rig = *state;
    size_t sent = 0;

    for (size_t i = 0; i < sizeof(pattern); i++)
        pattern[i] = (char)(i % 251);
    rig_apply(rig, LOOPBACK ":*", LOOPBACK);
    AUTO_CLOSE int client = rig_connect(rig, LOOPBACK);
    AUTO_CLOSE int origin = rig_establish(rig, client);

    /* Only the kernel's socket buffers should fill. */
    while (poll(&(struct pollfd){.fd = origin, .events = POLLOUT}, 1, 200) == 1) {
        size_t at = sent % sizeof(pattern);
        ssize_t len = send(origin, pattern + at, sizeof(pattern) - at, MSG_DONTWAIT);

        assert_return_code(len, errno);
        sent += (size_t)len;
        assert_true(sent < 100 * MIB);
    }
    shutdown(origin, SHUT_WR);
    for (size_t received = 0; received < sent;) {
        size_t at = received % sizeof(pattern);
        ssize_t len = get(client, data, sizeof(pattern) - at);

        assert_true(len > 0);
        assert_memory_equal(data, pattern + at, (size_t)len);
        received += (size_t)len;
    }
    expect_end(client);
}

static void a_new_policy_closes_what_it_refuses(void **state)
{
    struct rig *rig = *state;

    rig_apply(rig, "*:*", LOOPBACK);
    AUTO_CLOSE int kept = rig_connect(rig, LOOPBACK);
    AUTO_CLOSE int kept_origin = rig_establish(rig, kept);
    AUTO_CLOSE int cut = rig_connect(rig, "cut.test");
    rig_resolve(rig, "cut.test", LOOPBACK);
    AUTO_CLOSE int cut_origin = rig_establish(rig, cut);
    AUTO_CLOSE int resolving = rig_connect(rig, "late.test");
    assert_true(is_readable(rig->dns, PATIENCE_MS));
    rig_decision(rig, EGRESS_ALLOWED, LOOPBACK);
    rig_decision(rig, EGRESS_ALLOWED, "cut.test");

    assert_int_equal(rig_apply(rig, LOOPBACK ":*", LOOPBACK), 2);
    expect_reset(cut);
    expect_reset(cut_origin);
    expect_answer(resolving, 403, "add late.test");
    rig_resolve(rig, "late.test", LOOPBACK);
    assert_relays(kept, kept_origin);
    assert_nothing_left(rig);

    assert_int_equal(rig_apply(rig, LOOPBACK ":*", NULL), 1);
    expect_reset(kept);

    rig_apply(rig, LOOPBACK ":*", LOOPBACK);
    AUTO_CLOSE int again = rig_connect(rig, LOOPBACK);
    expect(again, ESTABLISHED);
}

static void a_bad_policy_is_fatal(void **state)
{
    AUTO_JSON json_t *packet = json_pack("{si s[s]}", "serial", 2, "allow", "a b");
    struct rig *rig = *state;
    struct error err;

    rig_apply(rig, LOOPBACK ":*", LOOPBACK);
    assert_true(packet_send(rig->control, packet, NULL, &err));
    rig_expect_exit(rig, 1);

    struct egress_event event = rig_event(rig);
    assert_int_equal(event.kind, EGRESS_EVENT_FATAL);
    assert_non_null(strstr(event.reason, "rule \"a b\""));
}

static void a_flood_is_counted_and_hides_nothing_else(void **state)
{
    const int64_t flood = 4 * EGRESS_REPORTS_PER_PERIOD;
    int64_t reported[EGRESS_VERDICT_COUNT] = {0};
    int64_t omitted = 0;
    struct rig *rig = *state;

    rig->settings.idle_ms = 50;
    rig->settings.head_ms = PATIENCE_MS;
    int holder = connect_to(rig->listener);
    rig_apply(rig, LOOPBACK ":*", LOOPBACK);
    for (int i = 0; i < flood; i++) {
        AUTO_CLOSE int client = rig_connect(rig, "no.test");

        expect_answer(client, 403, "no.test");
    }
    int client = rig_connect(rig, LOOPBACK);
    close(rig_establish(rig, client));
    fd_close(&client);
    fd_close(&holder);

    while (omitted + reported[EGRESS_REFUSED] + reported[EGRESS_ALLOWED] < flood + 1) {
        struct egress_event event = rig_event(rig);

        reported[event.verdict] += event.kind == EGRESS_EVENT_DECISION;
        omitted += event.count;
    }
    assert_true(omitted > 0);
    assert_int_equal(omitted + reported[EGRESS_REFUSED], flood);
    assert_int_equal(reported[EGRESS_ALLOWED], 1);
    rig_expect_exit(rig, 0);
}

static void a_gateway_that_does_not_read_blocks_nothing(void **state)
{
    struct rig *rig = *state;

    /* Far more acknowledgements than the socket holds. */
    for (int i = 0; i < 3000; i++)
        rig_send_policy(rig, "good.test", NULL);
    AUTO_CLOSE int client = rig_connect(rig, "no.test");
    expect_answer(client, 403, "no.test");
    rig_await_policy(rig);
}

static void clients_past_the_limit_wait_their_turn(void **state)
{
    int holders[EGRESS_MAX_CONNECTIONS];
    struct rig *rig = *state;

    rig->settings.head_ms = PATIENCE_MS;
    rig_apply(rig, "good.test", NULL);
    for (size_t i = 0; i < ARRAY_LEN(holders); i++)
        holders[i] = connect_to(rig->listener);
    AUTO_CLOSE int late = rig_connect(rig, "no.test");
    put(holders[ARRAY_LEN(holders) - 1], "?\r\n");
    expect_answer(holders[ARRAY_LEN(holders) - 1], 400, "bad request");
    assert_true(is_readable(rig->listener, 0));

    fd_close(&holders[0]);
    expect_answer(late, 403, "no.test");
    for (size_t i = 0; i < ARRAY_LEN(holders); i++)
        fd_close(&holders[i]);
}

static void open_connections_outlive_the_gateway(void **state)
{
    struct rig *rig = *state;

    rig_apply(rig, LOOPBACK ":*", LOOPBACK);
    int client = rig_connect(rig, LOOPBACK);
    int origin = rig_establish(rig, client);
    fd_close(&rig->control);
    assert_relays(client, origin);

    AUTO_CLOSE int late = rig_connect(rig, LOOPBACK);
    assert_relays(client, origin);
    fd_close(&client);
    fd_close(&origin);
    rig_expect_exit(rig, 0);
    assert_true(is_readable(rig->listener, 0));
}

static void the_proxy_is_confined_before_it_serves(void **state)
{
    struct rig *rig = *state;
    AUTO_FREE char *path = alloc_format("/proc/%d/status", rig->pid);
    char status[8192] = "";

    rig_apply(rig, "good.test", NULL);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    assert_true(read(fd, status, sizeof(status) - 1) > 0);
    assert_non_null(strstr(status, "NoNewPrivs:\t1"));
    assert_non_null(strstr(status, "Seccomp:\t2"));
    assert_non_null(strstr(status, "CapEff:\t0000000000000000"));
}

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_name_is_resolved_once_and_tunnelled),
        RIG_TEST(an_answer_that_was_cut_short_is_fetched_over_tcp),
        RIG_TEST(a_failing_server_is_asked_only_for_what_clients_want),
        RIG_TEST(the_hosts_file_comes_before_dns),
        RIG_TEST(a_refused_name_never_reaches_dns),
        RIG_TEST(loopback_is_refused_in_every_spelling),
        RIG_TEST(only_admitted_addresses_are_tried_in_turn),
        RIG_TEST(silence_times_out),
        RIG_TEST(a_connection_carries_one_plain_request),
        RIG_TEST(an_upload_may_wait_for_100_continue),
        RIG_TEST(a_bad_origin_is_blamed),
        RIG_TEST(a_client_that_is_still_sending_gets_its_refusal),
        RIG_TEST(either_side_may_half_close),
        RIG_TEST(a_reset_does_not_pass_for_an_end),
        RIG_TEST(a_slow_receiver_slows_the_sender),
        RIG_TEST(a_new_policy_closes_what_it_refuses),
        RIG_TEST(a_bad_policy_is_fatal),
        RIG_TEST(a_flood_is_counted_and_hides_nothing_else),
        RIG_TEST(a_gateway_that_does_not_read_blocks_nothing),
        RIG_TEST(clients_past_the_limit_wait_their_turn),
        RIG_TEST(open_connections_outlive_the_gateway),
        RIG_TEST(the_proxy_is_confined_before_it_serves),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
