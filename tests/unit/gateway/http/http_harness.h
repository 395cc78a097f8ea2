#pragma once

/* A real server and its clients in one thread: a client that would block turns the loop. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <netdb.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "gateway/http/request.h"
#include "gateway/http/response.h"
#include "gateway/http/server.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"

enum {
    PATIENCE_MS = 30000,
    QUIET_TURNS = 20, /* of the loop: enough for anything that is ready to have happened */
};

enum transport {
    OVER_TCP,
    OVER_TLS,
    OVER_UNIX,
};

static struct {
    char directory[40];
    char *cert, *key, *socket_address;
    enum transport transport;
    struct event_base *loop;
    struct event *tick;
    struct http_server *server;
    SSL_CTX *client_tls;
} rig;

struct client {
    int fd;
    SSL *tls;
    struct buffer input;
    bool ended;
    bool was_reset;
};

struct reply {
    int status;
    char *head;
    struct buffer body;
};

static inline void turn(void)
{
    event_base_loop(rig.loop, EVLOOP_ONCE);
}

static inline void settle(void)
{
    for (int i = 0; i < QUIET_TURNS; i++)
        turn();
}

#define WAIT_UNTIL(condition)                                                       \
    for (int64_t give_up_ms = clock_now_ms() + PATIENCE_MS; !(condition); turn()) { \
        if (clock_now_ms() > give_up_ms)                                            \
            fail_msg("gave up waiting for %s", #condition);                         \
    }

static inline void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' is not in '%.300s'", part, text);
}

/* The key is encrypted if there is a passphrase. */
static inline void write_identity(const char *cert_path, const char *key_path,
                                  const char *passphrase)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *cert = X509_new();
    BIO *cert_file = BIO_new_file(cert_path, "w");
    BIO *key_file = BIO_new_file(key_path, "w");

    X509_gmtime_adj(X509_getm_notBefore(cert), -60);
    X509_gmtime_adj(X509_getm_notAfter(cert), 3600);
    X509_NAME_add_entry_by_txt(X509_get_subject_name(cert), "CN", MBSTRING_ASC,
                               (const unsigned char *)"localhost", -1, -1, 0);
    X509_set_issuer_name(cert, X509_get_subject_name(cert));
    X509_set_pubkey(cert, key);
    assert_true(X509_sign(cert, key, EVP_sha256()));
    assert_true(PEM_write_bio_X509(cert_file, cert));
    assert_true(PEM_write_bio_PrivateKey(key_file, key, passphrase ? EVP_aes_128_cbc() : NULL, NULL,
                                         0, NULL, (void *)passphrase));
    BIO_free(cert_file);
    BIO_free(key_file);
    X509_free(cert);
    EVP_PKEY_free(key);
}

static inline void on_tick(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what, (void)context;
}

static inline int rig_set_up(void **state)
{
    (void)state;
    snprintf(rig.directory, sizeof(rig.directory), "/tmp/cellblock-http-XXXXXX");
    assert_non_null(mkdtemp(rig.directory));
    rig.cert = alloc_format("%s/cert.pem", rig.directory);
    rig.key = alloc_format("%s/key.pem", rig.directory);
    rig.socket_address = alloc_format("unix:%s/socket", rig.directory);
    write_identity(rig.cert, rig.key, NULL);

    rig.client_tls = SSL_CTX_new(TLS_client_method());
    SSL_CTX_set_mode(rig.client_tls, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_verify(rig.client_tls, SSL_VERIFY_PEER, NULL);
    assert_true(SSL_CTX_load_verify_file(rig.client_tls, rig.cert));

    rig.loop = event_base_new();
    rig.tick = event_new(rig.loop, -1, EV_PERSIST, on_tick, NULL);
    return evtimer_add(rig.tick, &((struct timeval){.tv_usec = 500}));
}

static inline int rig_tear_down(void **state)
{
    (void)state;
    event_free(rig.tick);
    event_base_free(rig.loop);
    SSL_CTX_free(rig.client_tls);
    unlink(rig.cert);
    unlink(rig.key);
    free(rig.cert);
    free(rig.key);
    free(rig.socket_address);
    return rmdir(rig.directory);
}

static inline int stop_server(void **state)
{
    (void)state;
    http_server_free(TAKE(rig.server));
    return 0;
}

/* Replaces any running server. The transport supplies the address if `options` has none. */
static inline void start_server(struct http_server_options options)
{
    struct error err;

    stop_server(NULL);
    if (!options.listen)
        options.listen = rig.transport == OVER_UNIX ? rig.socket_address : "127.0.0.1:0";
    if (rig.transport == OVER_TLS) {
        options.tls_cert = rig.cert;
        options.tls_key = rig.key;
    }
    rig.server = http_server_new(rig.loop, &options, &err);
    if (!rig.server)
        fail_msg("%s", err.message);
}

#define RUN_OVER(transport_, tests) \
    (rig.transport = (transport_),  \
     cmocka_run_group_tests_name(#transport_, tests, rig_set_up, rig_tear_down))

#define RUN_OVER_EVERY_TRANSPORT(tests)          \
    ({                                           \
        int failed_ = RUN_OVER(OVER_TCP, tests); \
        failed_ += RUN_OVER(OVER_TLS, tests);    \
        failed_ + RUN_OVER(OVER_UNIX, tests);    \
    })

#define SERVER_TEST(test) cmocka_unit_test_teardown(test, stop_server)

static inline int connect_unix(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    assert_return_code(connect(fd, (struct sockaddr *)&address, sizeof(address)), errno);
    return fd;
}

static inline int connect_tcp(const char *address)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found = NULL;
    const char *host = *address == '[' ? "::1" : "127.0.0.1";

    assert_int_equal(getaddrinfo(host, strrchr(address, ':') + 1, &hints, &found), 0);

    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    assert_return_code(connect(fd, found->ai_addr, found->ai_addrlen), errno);
    freeaddrinfo(found);
    return fd;
}

static inline struct client client_connect_plain(void)
{
    const char *address = http_server_address(rig.server);
    struct client client = {.fd = bytes_starts_with(bytes_of(address), "unix:")
                                      ? connect_unix(address + strlen("unix:"))
                                      : connect_tcp(address)};
    struct error err;

    assert_true(fd_set_nonblocking(client.fd, &err));
    return client;
}

static inline struct client client_connect(void)
{
    struct client client = client_connect_plain();

    if (rig.transport == OVER_TLS) {
        client.tls = SSL_new(rig.client_tls);
        SSL_set_fd(client.tls, client.fd);
        WAIT_UNTIL(SSL_connect(client.tls) == 1);
    }
    return client;
}

static inline void client_close(struct client *client)
{
    SSL_free(TAKE(client->tls));
    fd_close(&client->fd);
    buffer_clear(&client->input);
}

#define CLIENT CLEANUP(client_close) struct client

static inline void client_half_close(struct client *client)
{
    if (client->tls)
        SSL_shutdown(client->tls);
    shutdown(client->fd, SHUT_WR);
}

/* Takes what the socket accepts off the front of `*rest`. Returns whether that was all. */
static inline bool client_offer(struct client *client, struct bytes *rest)
{
    while (rest->len > 0) {
        errno = 0;

        ssize_t len = client->tls ? SSL_write(client->tls, rest->data, (int)rest->len)
                                  : send(client->fd, rest->data, rest->len, MSG_NOSIGNAL);

        if (len <= 0) {
            assert_int_equal(errno, EAGAIN);
            return false;
        }
        *rest = bytes_slice(*rest, (size_t)len, rest->len);
    }
    return true;
}

static inline void client_send(struct client *client, struct bytes bytes)
{
    WAIT_UNTIL(client_offer(client, &bytes));
}

static inline void client_say(struct client *client, const char *text)
{
    client_send(client, bytes_of(text));
}

/* Sends until the server stops reading, and returns what is left. */
static inline struct bytes client_send_until_blocked(struct client *client, struct bytes bytes)
{
    for (int quiet = 0; quiet < QUIET_TURNS && bytes.len > 0; turn()) {
        size_t before = bytes.len;

        client_offer(client, &bytes);
        quiet = bytes.len == before ? quiet + 1 : 0;
    }
    return bytes;
}

/* Reads what has arrived, and returns all that is unread. */
static inline struct bytes client_poll(struct client *client)
{
    static char piece[64 * KIB];

    while (!client->ended) {
        errno = 0;

        ssize_t len = client->tls ? SSL_read(client->tls, piece, sizeof(piece))
                                  : recv(client->fd, piece, sizeof(piece), 0);

        if (len > 0) {
            buffer_append(&client->input, (struct bytes){piece, (size_t)len});
            continue;
        }
        client->was_reset = errno == ECONNRESET;
        client->ended = len == 0 || errno != EAGAIN;
        ERR_clear_error();
        break;
    }
    return buffer_bytes(&client->input);
}

static inline void client_expect_end(struct client *client)
{
    WAIT_UNTIL((client_poll(client), client->ended));
    assert_string_equal(buffer_bytes(&client->input).data, "");
    assert_false(client->was_reset);
}

static inline void reply_clear(struct reply *reply)
{
    free(reply->head);
    buffer_clear(&reply->body);
}

#define REPLY CLEANUP(reply_clear) struct reply

static inline struct reply client_read_head(struct client *client)
{
    const char *end = NULL;

    WAIT_UNTIL((end = strstr(client_poll(client).data, "\r\n\r\n")) || client->ended);
    if (!end)
        fail_msg("the connection ended with '%s'", buffer_bytes(&client->input).data);

    size_t len = (size_t)(end + 4 - client->input.data);
    struct reply reply = {.head = alloc_substring(client->input.data, len)};

    buffer_drop(&client->input, len);
    assert_true(bytes_starts_with(bytes_of(reply.head), "HTTP/1.1 "));
    reply.status = (int)strtol(reply.head + strlen("HTTP/1.1 "), NULL, 10);
    if (reply.status != 100)
        assert_contains(reply.head, "\r\nX-Content-Type-Options: nosniff\r\n");
    return reply;
}

static inline struct reply client_read_reply(struct client *client)
{
    struct reply reply = client_read_head(client);
    const char *header = strstr(reply.head, "\r\nContent-Length: ");
    size_t len = header ? strtoul(strchr(header, ' '), NULL, 10) : 0;

    WAIT_UNTIL(client_poll(client).len >= len);
    buffer_append(&reply.body, bytes_slice(buffer_bytes(&client->input), 0, len));
    buffer_drop(&client->input, len);
    return reply;
}

static inline void client_expect_body(struct client *client, const char *body)
{
    REPLY reply = client_read_reply(client);

    assert_string_equal(reply.body.data, body);
    assert_int_equal(reply.status, 200);
}

/* Tests put the word "secret" wherever an error must not quote from. */
static inline void client_expect_problem(struct client *client, int status, const char *reason,
                                         const char *cause)
{
    REPLY reply = client_read_reply(client);
    struct error err;
    AUTO_JSON json_t *problem = json_parse_object(buffer_bytes(&reply.body), &err);

    assert_contains(reply.body.data, cause);
    assert_int_equal(reply.status, status);
    assert_contains(reply.head, "\r\nContent-Type: application/json\r\n");
    assert_true(json_is_string(json_object_get(problem, "message")));
    assert_string_equal(json_string_value(json_object_get(problem, "reason")), reason);
    assert_null(strstr(reply.body.data, "secret"));
}

static inline void add_repeated(struct buffer *buffer, struct bytes piece, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_append(buffer, piece);
}

/* Bytes whose every offset is told apart from its neighbours'. The caller clears them. */
static inline struct buffer pattern(size_t len)
{
    struct buffer buffer = {alloc_zeroed(len + 1), len, len + 1};

    for (size_t i = 0; i < len; i++)
        buffer.data[i] = (char)(i % 251);
    return buffer;
}
