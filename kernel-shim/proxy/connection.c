#include "kernel-shim/proxy/connection.h"

#include <netinet/tcp.h>
#include <stdlib.h>

#include "kernel-shim/proxy/detour.h"
#include "kernel-shim/proxy/flow.h"
#include "kernel-shim/proxy/inspector.h"
#include "kernel-shim/proxy/request.h"
#include "kernel-shim/proxy/response.h"
#include "kernel-shim/proxy/timer.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

/* Closing a socket with unread input resets it, and a client that is still sending would lose the
 * answer. So it is drained for this long first. */
enum {
    LINGER_MS = 5000
};

enum stage {
    STAGE_HEAD,
    STAGE_DIAL,
    STAGE_RELAY,
    STAGE_LINGER, /* the answer is complete and the origin is closed */
    STAGE_BROKEN, /* to be reset as soon as the running callback is done with it */
};

struct proxy_connection {
    const struct proxy_context *context;
    enum stage stage;
    int client_fd;
    int origin_fd;
    struct proxy_flow up; /* client to origin */
    struct proxy_flow down;
    struct proxy_request request;
    struct proxy_response response;
    struct proxy_dial *dial; /* one of these two, in STAGE_DIAL */
    struct proxy_detour *detour;
    struct proxy_inspector *inspector; /* if there is one, `origin_fd` leads to it */
    bool has_address;
    struct egress_address address;
    struct event *timer; /* for the present stage */
    void (*closed)(void *owner);
    void *owner;
};

static bool is_tunnel(const struct proxy_connection *connection)
{
    return connection->request.stage == PROXY_REQUEST_TUNNEL;
}

/* Whether the client is receiving the origin's bytes, among which ours would be taken for data. */
static bool is_answering(const struct proxy_connection *connection)
{
    return connection->stage == STAGE_RELAY &&
           (is_tunnel(connection) || connection->response.in_body);
}

static void send_without_delay(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

/* Drops what the kernel still holds for the peer, and tells it that the stream was cut. */
static void reset(int *fd)
{
    if (*fd >= 0)
        setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    fd_close(fd);
}

static void stop_dialing(struct proxy_connection *connection)
{
    proxy_dial_free(TAKE(connection->dial));
    proxy_detour_free(TAKE(connection->detour));
}

static void destroy(struct proxy_connection *connection)
{
    void (*closed)(void *owner) = connection->closed;
    void *owner = connection->owner;

    stop_dialing(connection);
    proxy_inspector_free(connection->inspector);
    proxy_flow_clear(&connection->up);
    proxy_flow_clear(&connection->down);
    proxy_request_clear(&connection->request);
    proxy_response_clear(&connection->response);
    event_free(connection->timer);
    if (connection->stage == STAGE_BROKEN) {
        reset(&connection->client_fd);
        reset(&connection->origin_fd);
    }
    fd_close(&connection->client_fd);
    fd_close(&connection->origin_fd);
    free(connection);
    closed(owner);
}

static void linger(struct proxy_connection *connection)
{
    stop_dialing(connection);
    proxy_inspector_free(TAKE(connection->inspector));
    proxy_flow_drop_sink(&connection->up);
    proxy_flow_drop_source(&connection->down);
    reset(&connection->origin_fd);
    connection->stage = STAGE_LINGER;
    proxy_timer_set(connection->timer, LINGER_MS);
}

/* Ends the exchange, with an explanation unless it is too late for one. */
static void give_up(struct proxy_connection *connection, int status, const char *message)
{
    if (is_answering(connection)) {
        connection->stage = STAGE_BROKEN;
        return;
    }
    proxy_response_compose(&connection->down.pending, status, message);
    linger(connection);
}

static void report(const struct proxy_connection *connection, enum egress_verdict verdict,
                   const char *reason)
{
    struct egress_address_text address = egress_address_format(&connection->address);
    struct egress_event event = {
        .kind = EGRESS_EVENT_DECISION,
        .verdict = verdict,
        .address = connection->has_address ? address.text : NULL,
        .reason = reason,
    };

    if (connection->request.stage != PROXY_REQUEST_HEAD) {
        event.host = connection->request.target.host.text;
        event.port = connection->request.target.port;
    }
    proxy_reporter_decision(connection->context->reporter, &event);
}

static void refuse(struct proxy_connection *connection, int status, const char *reason)
{
    report(connection, EGRESS_REFUSED, reason);
    give_up(connection, status, reason);
}

/* The address goes to the log alone: the jail has no need to learn the host's inner network. */
static void refuse_address(struct proxy_connection *connection)
{
    const struct egress_target *target = &connection->request.target;
    enum egress_class class =
        egress_classify(&connection->address, &connection->context->own_addresses);
    AUTO_FREE char *reason = alloc_format(
        "%s:%u leads to %s; only the operator can allow that, by adding it to allow_private",
        target->host.text, target->port, egress_class_phrase(class));

    refuse(connection, HTTP_STATUS_FORBIDDEN, reason);
}

/* Checks as much as is known so far, and refuses the connection if that fails. */
static bool enforce_policy(struct proxy_connection *connection)
{
    const struct proxy_context *context = connection->context;
    const struct egress_target *target = &connection->request.target;

    if (!egress_rules_allow(&context->policy.allow, target)) {
        AUTO_FREE char *reason =
            alloc_format("this session may not reach that host; add %s:%u to its allowed hosts",
                         target->host.text, target->port);

        refuse(connection, HTTP_STATUS_FORBIDDEN, reason);
        return false;
    }
    if (connection->has_address &&
        !egress_policy_admits(&context->policy, &connection->address, &context->own_addresses)) {
        refuse_address(connection);
        return false;
    }
    return true;
}

static void blame_origin(struct proxy_connection *connection, const char *cause)
{
    const struct egress_target *target = &connection->request.target;
    AUTO_FREE char *message =
        alloc_format("bad response from %s:%u: %s", target->host.text, target->port, cause);

    give_up(connection, HTTP_STATUS_BAD_GATEWAY, message);
}

static void advance_flows(struct proxy_connection *connection)
{
    proxy_flow_advance(&connection->up, connection->stage != STAGE_DIAL);
    proxy_flow_advance(&connection->down, true);
}

static bool is_over(struct proxy_connection *connection)
{
    const struct proxy_flow *up = &connection->up;
    const struct proxy_flow *down = &connection->down;

    if (up->source_errnum != 0 || down->discarding || (down->finished && down->source_errnum != 0))
        connection->stage = STAGE_BROKEN;
    return connection->stage == STAGE_BROKEN || (up->finished && down->finished) ||
           (connection->stage == STAGE_HEAD && up->source_ended);
}

/* Every callback ends here, since this may free the connection. */
static void settle(void *owner)
{
    struct proxy_connection *connection = owner;
    const struct proxy_flow *up = &connection->up;
    const struct proxy_flow *down = &connection->down;

    if (connection->stage == STAGE_RELAY && down->source_ended && !is_answering(connection)) {
        blame_origin(connection, down->source_errnum != 0 ? strerror(down->source_errnum)
                                                          : "it closed without one");
    }
    if (connection->stage != STAGE_BROKEN)
        advance_flows(connection);
    if (is_over(connection)) {
        destroy(connection);
        return;
    }
    if (connection->stage != STAGE_RELAY)
        return;

    if (down->finished && (up->discarding || !is_tunnel(connection))) {
        linger(connection);
        advance_flows(connection);
    } else {
        proxy_timer_set(connection->timer, up->finished || down->finished
                                               ? EGRESS_HALF_CLOSED_QUIET_MS
                                               : EGRESS_QUIET_MS);
    }
}

static void begin_relay(struct proxy_connection *connection)
{
    struct event_base *base = connection->context->base;

    report(connection, EGRESS_ALLOWED, NULL);
    proxy_flow_set_sink(&connection->up, base, connection->origin_fd);
    proxy_flow_set_source(&connection->down, base, connection->origin_fd);
    if (is_tunnel(connection))
        buffer_add(&connection->down.pending, "HTTP/1.1 200 Connection established\r\n\r\n");
    connection->stage = STAGE_RELAY;
}

static void fail_dial(struct proxy_connection *connection, int status, const char *cause)
{
    const struct egress_target *target = &connection->request.target;
    AUTO_FREE char *reason =
        alloc_format("cannot reach %s:%u: %s", target->host.text, target->port, cause);

    report(connection, EGRESS_FAILED, reason);
    give_up(connection, status, reason);
}

static void on_inspected(void *owner, enum egress_verdict verdict, const char *reason)
{
    report(owner, verdict, reason);
}

static bool inspect_if_need_be(struct proxy_connection *connection)
{
    const struct proxy_context *context = connection->context;
    const struct egress_target *target = &connection->request.target;
    struct proxy_inspector_plan plan = {
        .target = *target,
        .is_loopback = connection->has_address && egress_address_is_loopback(&connection->address),
        .is_to_proxy = !is_tunnel(connection) && egress_upstream_serves(&context->upstream, target),
        .report = on_inspected,
        .owner = connection};
    struct error err;

    if (!plan.is_to_proxy && !egress_secrets_concern(&context->secrets, target))
        return true;
    connection->inspector = proxy_inspector_new(context, &plan, &connection->origin_fd, &err);
    if (!connection->inspector)
        fail_dial(connection, HTTP_STATUS_BAD_GATEWAY, err.message);
    return connection->inspector != NULL;
}

static void on_dialed(void *owner, const struct proxy_dial_result *result)
{
    struct proxy_connection *connection = owner;

    stop_dialing(connection);
    connection->origin_fd = result->fd;
    connection->has_address = result->has_address;
    connection->address = result->address;
    switch (result->outcome) {
    case PROXY_DIAL_CONNECTED:
        send_without_delay(connection->origin_fd);

        /* The policy may have changed since the attempt began. */
        if (enforce_policy(connection) && inspect_if_need_be(connection))
            begin_relay(connection);
        break;
    case PROXY_DIAL_REFUSED:
        refuse_address(connection);
        break;
    case PROXY_DIAL_FAILED:
        fail_dial(connection, HTTP_STATUS_BAD_GATEWAY, result->error.message);
        break;
    case PROXY_DIAL_TIMED_OUT:
        fail_dial(connection, HTTP_STATUS_GATEWAY_TIMEOUT, result->error.message);
        break;
    }
    settle(connection);
}

static void begin_dial(struct proxy_connection *connection)
{
    const struct proxy_context *context = connection->context;
    const struct egress_target *target = &connection->request.target;

    connection->stage = STAGE_DIAL;
    event_del(connection->timer);
    if (egress_upstream_serves(&context->upstream, target))
        connection->detour =
            proxy_detour_start(context, target, is_tunnel(connection), on_dialed, connection);
    else
        connection->dial = proxy_dial_start(context, target, on_dialed, connection);
}

static void on_client_bytes(void *owner, struct bytes input)
{
    struct proxy_connection *connection = owner;
    struct proxy_request *request = &connection->request;
    struct error err;

    if (!proxy_request_feed(request, input, &connection->up.pending, &err)) {
        error_wrap(&err, "bad request");
        refuse(connection,
               err.kind == ERROR_TOO_LARGE ? HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE
                                           : HTTP_STATUS_BAD_REQUEST,
               err.message);
    } else if (connection->stage == STAGE_HEAD && request->stage != PROXY_REQUEST_HEAD &&
               enforce_policy(connection)) {
        begin_dial(connection);
    }
}

static void on_origin_bytes(void *owner, struct bytes input)
{
    struct proxy_connection *connection = owner;
    struct error err;

    if (is_tunnel(connection))
        buffer_append(&connection->down.pending, input);
    else if (!proxy_response_feed(&connection->response, input, &connection->down.pending, &err))
        blame_origin(connection, err.message);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct proxy_connection *connection = context;

    (void)fd, (void)what;
    if (connection->stage == STAGE_HEAD) {
        give_up(connection, HTTP_STATUS_REQUEST_TIMEOUT, "the request did not arrive in time");
    } else if (connection->stage == STAGE_RELAY) {
        give_up(connection, HTTP_STATUS_GATEWAY_TIMEOUT, "the host did not answer in time");
    } else {
        /* Not a reset: a slow client may yet be reading the answer out of the kernel's buffer. */
        destroy(connection);
        return;
    }
    settle(connection);
}

struct proxy_connection *proxy_connection_new(const struct proxy_context *context, int client_fd,
                                              void (*closed)(void *owner), void *owner)
{
    static const struct proxy_flow_handlers up_handlers = {on_client_bytes, settle};
    static const struct proxy_flow_handlers down_handlers = {on_origin_bytes, settle};
    struct proxy_connection *connection = alloc_zeroed(sizeof(*connection));

    connection->context = context;
    connection->client_fd = client_fd;
    connection->origin_fd = -1;
    connection->closed = closed;
    connection->owner = owner;
    connection->timer = alloc_check(evtimer_new(context->base, on_timer, connection));
    proxy_request_init(&connection->request);
    proxy_response_init(&connection->response);
    proxy_flow_init(&connection->up, &up_handlers, connection);
    proxy_flow_init(&connection->down, &down_handlers, connection);
    proxy_flow_set_source(&connection->up, context->base, client_fd);
    proxy_flow_set_sink(&connection->down, context->base, client_fd);

    send_without_delay(client_fd);
    proxy_timer_set(connection->timer, context->settings.head_ms);
    advance_flows(connection);
    return connection;
}

void proxy_connection_review(struct proxy_connection *connection)
{
    bool has_origin = connection->stage == STAGE_DIAL || connection->stage == STAGE_RELAY;

    if (has_origin && !enforce_policy(connection))
        settle(connection);
}
