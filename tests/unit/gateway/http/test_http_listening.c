#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/unit/gateway/http/http_routes.h"

static void expect_failure(struct http_server_options options, const char *cause)
{
    struct error err;

    assert_null(http_server_new(rig.loop, &options, &err));
    assert_contains(err.message, cause);
}

static void expect_service(void)
{
    CLIENT client = client_connect();

    client_say(&client, GET("/up"));
    client_expect_body(&client, "/up");
}

static void test_bad_addresses_are_named(void **state)
{
    static const struct {
        const char *address, *cause;
    } cases[] = {
        {"9888", "listen on 9888: expected HOST:PORT"},
        {":9888", "expected HOST:PORT"},
        {"::1:9888", "expected HOST:PORT"},
        {"[::1]", "expected HOST:PORT"},
        {"127.0.0.1:", "the port must be"},
        {"127.0.0.1:65536", "the port must be"},
        {"127.0.0.1:http", "the port must be"},
        {"unix:", "1 to 107 bytes"},
        {"unix:/nonexistent/socket", "No such file"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        expect_failure((struct http_server_options){.listen = cases[i].address}, cases[i].cause);
    serve_with_defaults();
    expect_failure((struct http_server_options){.listen = http_server_address(rig.server)},
                   "already in use");
}

static void test_only_loopback_is_local(void **state)
{
    (void)state;
    serve_with_defaults();
    assert_true(http_server_is_local(rig.server));
    serve((struct http_server_options){.listen = "0.0.0.0:0"});
    assert_false(http_server_is_local(rig.server));
}

static void test_ipv6(void **state)
{
    AUTO_CLOSE int probe = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in6 loopback = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};

    (void)state;
    if (bind(probe, (struct sockaddr *)&loopback, sizeof(loopback)) < 0) {
        /* Many containers have no IPv6, and then the error must say which step failed. */
        expect_failure((struct http_server_options){.listen = "[::1]:0"}, strerror(errno));
        return;
    }
    serve((struct http_server_options){.listen = "[::1]:0"});
    assert_true(bytes_starts_with(bytes_of(http_server_address(rig.server)), "[::1]:"));
    assert_true(http_server_is_local(rig.server));
    expect_service();
}

static int socket_option(int fd, int level, int name)
{
    int value = 0;

    assert_return_code(getsockopt(fd, level, name, &value, &(socklen_t){sizeof(value)}), errno);
    return value;
}

static int find_other_end(int client_fd)
{
    struct sockaddr_in ours = {0}, peer = {0};

    getsockname(client_fd, (struct sockaddr *)&ours, &(socklen_t){sizeof(ours)});
    for (int fd = 0; fd < FD_SETSIZE; fd++) {
        if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}) == 0 &&
            peer.sin_family == AF_INET && peer.sin_port == ours.sin_port)
            return fd;
    }
    return -1;
}

static void test_accepted_sockets_have_their_options(void **state)
{
    (void)state;
    serve_with_defaults();

    CLIENT client = client_connect();

    hold(&client, GET("/hold"));

    int fd = find_other_end(client.fd);

    assert_true(socket_option(fd, IPPROTO_TCP, TCP_NODELAY));
    assert_true(socket_option(fd, SOL_SOCKET, SO_KEEPALIVE));
    assert_int_equal(socket_option(fd, IPPROTO_TCP, TCP_KEEPIDLE), 60);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
}

static void test_unix_socket_file(void **state)
{
    struct http_server_options options = {.listen = rig.socket_address};
    const char *path = rig.socket_address + strlen("unix:");
    struct stat file;

    (void)state;
    assert_return_code(mknod(path, S_IFREG | 0600, 0), errno);
    expect_failure(options, "not a socket");
    assert_return_code(unlink(path), errno);

    assert_return_code(mknod(path, S_IFSOCK | 0666, 0), errno);
    serve(options);
    assert_return_code(stat(path, &file), errno);
    assert_int_equal(file.st_mode, S_IFSOCK | 0600);
    assert_string_equal(http_server_address(rig.server), rig.socket_address);
    assert_true(http_server_is_local(rig.server));

    expect_failure(options, "another process is listening");
    expect_service();
    stop_server(NULL);
    assert_int_equal(stat(path, &file), -1);
}

static void test_no_descriptors_left(void **state)
{
    struct rlimit usual;

    (void)state;
    serve_with_defaults();
    settle();

    CLIENT refused = client_connect();
    CLIENT client = client_connect();
    int lowest_free = dup(client.fd);

    close(lowest_free);
    getrlimit(RLIMIT_NOFILE, &usual);
    client_say(&client, GET("/waited"));
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free, usual.rlim_max});
    /* This returns only once nothing is ready, so a listener that spins would hang here. */
    alarm(PATIENCE_MS / 1000);
    event_base_loop(rig.loop, EVLOOP_NONBLOCK);
    alarm(0);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_int_equal(seen.requests, 0);
    client_expect_problem(&refused, 503, "too_many_connections", "descriptors");
    client_expect_body(&client, "/waited");
}

static void test_silent_crowd_loses_its_oldest(void **state)
{
    struct client crowd[300];

    (void)state;
    serve((struct http_server_options){.max_connections = 2});

    CLIENT first = client_connect();

    client_say(&first, GET("/first"));
    client_expect_body(&first, "/first");
    for (size_t i = 0; i < ARRAY_LEN(crowd); i++) {
        crowd[i] = client_connect();
        turn();
    }

    CLIENT late = client_connect();

    client_say(&late, GET("/late"));
    client_expect_body(&late, "/late");
    client_expect_end(&crowd[0]);
    assert_true(http_server_connection_count(rig.server) < ARRAY_LEN(crowd));
    for (size_t i = 0; i < ARRAY_LEN(crowd); i++)
        client_close(&crowd[i]);
    client_say(&first, GET("/first"));
    client_expect_body(&first, "/first");
}

static void test_tls_to_a_plain_port(void **state)
{
    (void)state;
    serve_with_defaults();

    CLIENT client = client_connect();

    client_say(&client, "\x16\x03\x01\x02");
    client_expect_problem(&client, 400, "malformed_request", "not TLS");
}

static void test_plain_to_a_tls_port(void **state)
{
    static const char *const requests[] = {GET("/?secret"), "DELETE / HTTP/1.1\r\n" HOST "\r\n"};

    (void)state;
    serve_with_defaults();
    for (size_t i = 0; i < ARRAY_LEN(requests); i++) {
        CLIENT client = client_connect_plain();

        client_say(&client, requests[i]);
        client_expect_problem(&client, 400, "tls_required", "https://");
        client_expect_end(&client);
    }
    assert_int_equal(seen.requests, 0);
    expect_service();
}

static bool handshake_has_ended(SSL *tls)
{
    return SSL_get_error(tls, SSL_connect(tls)) != SSL_ERROR_WANT_READ;
}

static void test_tls_versions(void **state)
{
    (void)state;
    serve_with_defaults();
    for (int version = TLS1_1_VERSION; version <= TLS1_3_VERSION; version++) {
        CLIENT client = client_connect_plain();

        client.tls = SSL_new(rig.client_tls);
        SSL_set_fd(client.tls, client.fd);
        SSL_set_security_level(client.tls, 0);
        SSL_set_min_proto_version(client.tls, version);
        SSL_set_max_proto_version(client.tls, version);
        WAIT_UNTIL(handshake_has_ended(client.tls));
        assert_int_equal(SSL_is_init_finished(client.tls), version >= TLS1_2_VERSION);
        ERR_clear_error();
    }
}

static void expect_tls_failure(const char *cert, const char *key, const char *cause)
{
    expect_failure(
        (struct http_server_options){.listen = "127.0.0.1:0", .tls_cert = cert, .tls_key = key},
        cause);
}

static void test_bad_identities_are_named(void **state)
{
    AUTO_FREE char *cert = alloc_format("%s/other-cert.pem", rig.directory);
    AUTO_FREE char *key = alloc_format("%s/other-key.pem", rig.directory);

    (void)state;
    expect_tls_failure(rig.cert, NULL, "both a certificate and a key");
    expect_tls_failure(cert, rig.key, "other-cert.pem: No such file");
    expect_tls_failure(rig.cert, key, "other-key.pem: No such file");
    expect_tls_failure(rig.key, rig.key, "key.pem: the file holds none in PEM form");
    expect_tls_failure(rig.cert, rig.cert, "cert.pem: the file holds none in PEM form");
    write_identity(cert, key, NULL);
    expect_tls_failure(rig.cert, key, "does not match the certificate");
    write_identity(cert, key, "passphrase");
    expect_tls_failure(cert, key, "needs a passphrase");
    unlink(cert);
    unlink(key);
}

int main(void)
{
    const struct CMUnitTest plain[] = {
        SERVER_TEST(test_bad_addresses_are_named),
        SERVER_TEST(test_only_loopback_is_local),
        SERVER_TEST(test_ipv6),
        SERVER_TEST(test_accepted_sockets_have_their_options),
        SERVER_TEST(test_unix_socket_file),
        SERVER_TEST(test_no_descriptors_left),
        SERVER_TEST(test_silent_crowd_loses_its_oldest),
        SERVER_TEST(test_tls_to_a_plain_port),
    };
    const struct CMUnitTest tls[] = {
        SERVER_TEST(test_plain_to_a_tls_port),
        SERVER_TEST(test_tls_versions),
        SERVER_TEST(test_bad_identities_are_named),
    };
    int failed = RUN_OVER(OVER_TCP, plain);

    return failed + RUN_OVER(OVER_TLS, tls);
}
