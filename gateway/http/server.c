#include "gateway/http/server.h"

#include <openssl/ssl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "gateway/http/connection.h"
#include "gateway/http/listener.h"
#include "gateway/http/tls.h"
#include "protocol/base/alloc.h"
#include "protocol/base/log.h"

enum {
    DEFAULT_MAX_CONNECTIONS = 4096,
    DEFAULT_REQUEST_TIMEOUT_MS = 30000,
    DEFAULT_IDLE_TIMEOUT_MS = 75000,
    MAX_TURNED_AWAY = 128, /* still open so that they can read their 503; then the oldest goes */

    /* Whose a connection is shows only in its request, so a full server has room for these. */
    SPARE_CONNECTIONS = 256,
};

struct http_server {
    struct event_base *loop;
    struct http_server_options options;
    struct listener *listener;
    SSL_CTX *tls;
    struct socket_group served;
    struct socket_group turned_away;
    uint64_t answer_counts[HTTP_STATUS_CLASSES + 1];
};

static void on_accept(int fd, bool is_last, void *context)
{
    struct http_server *server = context;

    if (is_last) {
        if (server->turned_away.count == MAX_TURNED_AWAY)
            socket_group_close_oldest(&server->turned_away);
        http_connection_turn_away(socket_new(server->loop, &server->turned_away, fd, server->tls),
                                  &server->options,
                                  "the server has no file descriptors left (ulimit -n)");
        return;
    }
    if (server->served.count >= server->options.max_connections + SPARE_CONNECTIONS)
        socket_group_close_oldest_tagged(&server->served, NULL);
    http_connection_serve(socket_new(server->loop, &server->served, fd, server->tls),
                          &server->options);
}

/* Shares mean nothing if one holder can take every descriptor first. */
static size_t fit_descriptors(size_t max_connections)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || max_connections <= limit.rlim_cur / 2)
        return max_connections;
    log_info(NULL, "max_connections is held to %zu, half of ulimit -n", (size_t)limit.rlim_cur / 2);
    return limit.rlim_cur / 2;
}

static bool start(struct http_server *server, const struct http_server_options *options,
                  struct error *err)
{
    if (options->tls_cert || options->tls_key) {
        server->tls = tls_context_new(options->tls_cert, options->tls_key, err);
        if (!server->tls)
            return false;
    }
    server->listener = listener_new(server->loop, options->listen, on_accept, server, err);
    return server->listener != NULL;
}

struct http_server *http_server_new(struct event_base *loop,
                                    const struct http_server_options *options, struct error *err)
{
    struct http_server *server = alloc_zeroed(sizeof(*server));

    server->loop = loop;
    server->options = (struct http_server_options){
        .max_connections = fit_descriptors(options->max_connections ?: DEFAULT_MAX_CONNECTIONS),
        .request_timeout_ms = options->request_timeout_ms ?: DEFAULT_REQUEST_TIMEOUT_MS,
        .idle_timeout_ms = options->idle_timeout_ms ?: DEFAULT_IDLE_TIMEOUT_MS,
        .on_request = options->on_request,
        .context = options->context,
        .answer_counts = server->answer_counts,
    };
    socket_group_init(&server->served);
    server->served.overflow = options->overflow;
    socket_group_init(&server->turned_away);
    if (!start(server, options, err)) {
        http_server_free(server);
        return NULL;
    }
    /* Neither libevent nor OpenSSL writes with MSG_NOSIGNAL. */
    signal(SIGPIPE, SIG_IGN);
    return server;
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    socket_group_close(&server->served);
    socket_group_close(&server->turned_away);
    listener_free(server->listener);
    SSL_CTX_free(server->tls);
    free(server);
}

const char *http_server_address(const struct http_server *server)
{
    return listener_address(server->listener);
}

bool http_server_is_local(const struct http_server *server)
{
    return listener_is_local(server->listener);
}

bool http_server_renew_tls(struct http_server *server, const char *cert, const char *key,
                           struct error *err)
{
    if (!server->tls != !cert)
        return error_set(err, ERROR_INVALID, "turning TLS %s takes a restart", cert ? "on" : "off");
    if (!cert)
        return true;

    SSL_CTX *tls = tls_context_new(cert, key, err);
    if (!tls)
        return false;
    /* Each open connection holds a reference of its own. */
    SSL_CTX_free(server->tls);
    server->tls = tls;
    return true;
}

void http_server_close_tagged(struct http_server *server, const void *tag)
{
    socket_group_close_tagged(&server->served, tag);
}

size_t http_server_connection_count(const struct http_server *server)
{
    return server->served.count;
}

uint64_t http_server_answer_count(const struct http_server *server, int hundreds)
{
    return server->answer_counts[hundreds];
}

void http_server_accept(struct http_server *server, int fd)
{
    on_accept(fd, false, server);
}

void http_server_divert(struct http_server *server,
                        void (*on_request)(struct http_request *request, void *context),
                        void *context)
{
    server->options.on_request = on_request;
    server->options.context = context;
}
