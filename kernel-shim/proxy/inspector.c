#include "kernel-shim/proxy/inspector.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "kernel-shim/proxy/exchange.h"
#include "kernel-shim/proxy/response.h"
#include "kernel-shim/proxy/stream.h"
#include "kernel-shim/proxy/timer.h"
#include "protocol/base/alloc.h"

enum {
    TLS_HANDSHAKE = 0x16, /* the first byte of a client's hello */
    ROUNDS_PER_TURN = 16,
};

enum stage {
    STAGE_FIRST_BYTE,
    STAGE_RELAY,
    STAGE_FLUSH, /* the origin is closed, and the client has yet to get the rest */
    STAGE_DRAIN, /* until the owner frees it */
};

struct proxy_inspector {
    const struct proxy_context *context;
    struct proxy_inspector_plan plan;
    enum stage stage;
    struct proxy_stream client;
    struct proxy_stream origin;
    struct proxy_exchange exchange; /* after STAGE_FIRST_BYTE */
    size_t reported;                /* of the secrets that it has sent */
    bool is_cut;                    /* the client must not take what it has for a whole response */
    struct event *next_turn;
};

static void finish(struct proxy_inspector *inspector)
{
    proxy_stream_clear(&inspector->origin);
    inspector->stage = STAGE_FLUSH;
}

static void give_up(struct proxy_inspector *inspector, int status, const struct error *err)
{
    bool is_origins = status == HTTP_STATUS_BAD_GATEWAY;

    inspector->plan.report(inspector->plan.owner, is_origins ? EGRESS_FAILED : EGRESS_REFUSED,
                           err->message);
    inspector->is_cut = proxy_exchange_is_answering(&inspector->exchange);
    if (!inspector->is_cut)
        proxy_response_compose(&inspector->client.out, status, err->message);
    finish(inspector);
}

static void blame_origin(struct proxy_inspector *inspector, const char *what, struct error *err)
{
    const struct egress_target *target = &inspector->plan.target;

    error_wrap(err, "%s %s:%u", what, target->host.text, target->port);
    give_up(inspector, HTTP_STATUS_BAD_GATEWAY, err);
}

static bool begin_tls(struct proxy_inspector *inspector)
{
    const struct proxy_tls *tls = inspector->context->tls;
    SSL *server = tls ? proxy_tls_serve(tls, &inspector->plan.target.host) : NULL;
    SSL *client = server ? proxy_tls_connect(tls, &inspector->plan.target.host) : NULL;

    if (!client) {
        SSL_free(server);
        return false;
    }
    proxy_stream_use_tls(&inspector->client, server);
    proxy_stream_use_tls(&inspector->origin, client);
    return true;
}

/* Some clients tunnel plain HTTP too. Nothing passes unread, or it could fetch an echo. */
static bool look_at_first_byte(struct proxy_inspector *inspector)
{
    const struct proxy_context *context = inspector->context;
    const struct proxy_inspector_plan *plan = &inspector->plan;
    char first = 0;

    if (recv(inspector->client.fd, &first, 1, MSG_PEEK) < 0 && errno == EAGAIN) {
        inspector->client.wanted = EV_READ;
        return false;
    }

    struct proxy_exchange_plan exchange = {.secrets = &context->secrets,
                                           .target = plan->target,
                                           .has_tls = first == TLS_HANDSHAKE,
                                           .is_loopback = plan->is_loopback,
                                           .is_to_proxy = plan->is_to_proxy,
                                           .proxy_login =
                                               plan->is_to_proxy ? context->upstream.login : NULL};

    proxy_exchange_init(&inspector->exchange, &exchange);
    inspector->stage = STAGE_RELAY;
    if (exchange.has_tls && !begin_tls(inspector))
        finish(inspector);
    return true;
}

static void report_secrets(struct proxy_inspector *inspector)
{
    const struct string_list *sent = &inspector->exchange.credentials.sent;

    for (; inspector->reported < sent->count; inspector->reported++) {
        AUTO_FREE char *reason =
            alloc_format("with the secret %s", sent->items[inspector->reported]);

        inspector->plan.report(inspector->plan.owner, EGRESS_ALLOWED, reason);
    }
}

static int status_of(const struct error *err)
{
    return err->kind == ERROR_FORBIDDEN   ? HTTP_STATUS_FORBIDDEN
           : err->kind == ERROR_TOO_LARGE ? HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE
                                          : HTTP_STATUS_BAD_REQUEST;
}

/* Whether it took any of `from->in`, which is now `rest`. */
static bool drop_taken(struct proxy_stream *from, struct bytes rest)
{
    size_t len = from->in.len - rest.len;

    buffer_drop(&from->in, len);
    return len > 0;
}

static bool pass_request(struct proxy_inspector *inspector)
{
    struct proxy_stream *origin = &inspector->origin;
    struct bytes input = buffer_bytes(&inspector->client.in);
    struct error err;

    if (input.len == 0 || origin->out.len > 0)
        return false;
    if (proxy_exchange_ask(&inspector->exchange, &input, &origin->out, &err))
        return drop_taken(&inspector->client, input);
    if (err.kind != ERROR_FORBIDDEN)
        error_wrap(&err, "bad request");
    give_up(inspector, status_of(&err), &err);
    return true;
}

static bool pass_response(struct proxy_inspector *inspector)
{
    struct bytes input = buffer_bytes(&inspector->origin.in);
    struct error err;

    if (input.len == 0 || inspector->client.out.len > 0)
        return false;
    if (!proxy_exchange_answer(&inspector->exchange, &input, &inspector->client.out, &err))
        blame_origin(inspector, "bad response from", &err);
    else if (inspector->exchange.is_over)
        finish(inspector);
    else
        return drop_taken(&inspector->origin, input);
    return true;
}

static bool notice_origins_end(struct proxy_inspector *inspector)
{
    struct proxy_exchange *exchange = &inspector->exchange;
    struct proxy_stream *origin = &inspector->origin;
    bool is_answering = proxy_exchange_is_answering(exchange);
    struct error err = origin->failure;
    bool has_asked = proxy_exchange_has_asked(exchange);

    /* If a new connection fails, the reason waits for a request that it can answer. */
    if (!origin->has_ended || (origin->has_failed && exchange->completed == 0 && !has_asked))
        return false;

    /* A client knows to try again when a connection that was idle is closed. */
    if (!has_asked || (exchange->completed > 0 && !is_answering) ||
        (!origin->has_failed &&
         proxy_masked_response_end(&exchange->response, &inspector->client.out, &err)))
        finish(inspector);
    else
        blame_origin(inspector,
                     origin->has_failed && !is_answering ? "cannot reach" : "bad response from",
                     &err);
    return true;
}

/* Without TLS, a client that has sent its whole request may close its half and still listen. */
static bool notice_clients_end(struct proxy_inspector *inspector)
{
    const struct proxy_stream *client = &inspector->client;
    const struct proxy_exchange *exchange = &inspector->exchange;
    bool is_listening = !client->tls && exchange->request.stage == PROXY_REQUEST_DONE;
    bool has_last_words =
        exchange->request.stage == PROXY_REQUEST_TUNNEL && inspector->origin.out.len > 0;

    if (!client->is_discarding && (!client->has_ended || is_listening || has_last_words))
        return false;
    finish(inspector);
    return true;
}

static bool relay(struct proxy_inspector *inspector)
{
    static bool (*const steps[])(struct proxy_inspector *) = {
        pass_request, pass_response, notice_origins_end, notice_clients_end};
    bool has_moved = proxy_stream_read(&inspector->client);

    has_moved |= proxy_stream_read(&inspector->origin);
    for (size_t i = 0; i < ARRAY_LEN(steps) && inspector->stage == STAGE_RELAY; i++)
        has_moved |= steps[i](inspector);
    if (inspector->stage == STAGE_RELAY && !inspector->origin.has_ended &&
        proxy_stream_write(&inspector->origin)) {
        report_secrets(inspector);
        has_moved = true;
    }
    return proxy_stream_write(&inspector->client) || has_moved;
}

/* What the client still sends is read and dropped, or it might never turn to the answer. */
static bool wind_down(struct proxy_inspector *inspector)
{
    struct proxy_stream *client = &inspector->client;
    bool has_moved = proxy_stream_read(client);

    buffer_clear(&client->in);
    has_moved |= proxy_stream_write(client);
    if (inspector->stage == STAGE_DRAIN || client->out.len > 0)
        return has_moved;
    proxy_stream_shut(client, !inspector->is_cut);
    inspector->stage = STAGE_DRAIN;
    return true;
}

static bool take_round(struct proxy_inspector *inspector)
{
    inspector->client.wanted = inspector->origin.wanted = 0;
    if (inspector->stage == STAGE_FIRST_BYTE)
        return look_at_first_byte(inspector);
    return inspector->stage == STAGE_RELAY ? relay(inspector) : wind_down(inspector);
}

static void take_turn(evutil_socket_t fd, short what, void *context)
{
    struct proxy_inspector *inspector = context;
    int rounds = 0;

    while (rounds < ROUNDS_PER_TURN && take_round(inspector))
        rounds++;
    if (rounds == ROUNDS_PER_TURN)
        proxy_timer_set(inspector->next_turn, 0);
    proxy_stream_wait(&inspector->client);
    proxy_stream_wait(&inspector->origin);
}

struct proxy_inspector *proxy_inspector_new(const struct proxy_context *context,
                                            const struct proxy_inspector_plan *plan, int *fd,
                                            struct error *err)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0) {
        error_errno(err, "make a socket pair");
        return NULL;
    }

    struct proxy_inspector *inspector = alloc_zeroed(sizeof(*inspector));
    inspector->context = context;
    inspector->plan = *plan;
    inspector->next_turn = alloc_check(evtimer_new(context->base, take_turn, inspector));
    proxy_stream_init(&inspector->client, context->base, pair[0], take_turn, inspector);
    proxy_stream_init(&inspector->origin, context->base, *fd, take_turn, inspector);
    proxy_timer_set(inspector->next_turn, 0);
    *fd = pair[1];
    return inspector;
}

void proxy_inspector_free(struct proxy_inspector *inspector)
{
    if (!inspector)
        return;

    /* Drops what the kernel still holds for the origin. */
    if (inspector->origin.fd >= 0)
        setsockopt(inspector->origin.fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    proxy_stream_clear(&inspector->client);
    proxy_stream_clear(&inspector->origin);
    proxy_exchange_clear(&inspector->exchange);
    event_free(inspector->next_turn);
    free(inspector);
}
