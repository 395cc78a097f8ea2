#include "kernel-shim/proxy/detour.h"

#include <errno.h>
#include <stdlib.h>

#include "kernel-shim/proxy/head.h"
#include "kernel-shim/proxy/timer.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

enum {
    /* Behind such a proxy, outside names often get no answer at all. */
    LOOKUP_MS = 2000,
    PEEK_BYTES = 4096,
};

struct proxy_detour {
    const struct proxy_context *context;
    struct egress_target target;
    bool is_tunnel;
    struct proxy_lookup *lookup;
    struct proxy_addresses addresses; /* of the target */
    struct proxy_dial *dial;
    int fd;
    struct event *step; /* the look-up's end, or more of the answer to CONNECT */
    int64_t deadline_ms;
    struct proxy_head answer;
    void (*done)(void *owner, const struct proxy_dial_result *);
    void *owner;
};

static void succeed(struct proxy_detour *detour)
{
    detour->done(detour->owner, &(struct proxy_dial_result){.outcome = PROXY_DIAL_CONNECTED,
                                                            .fd = fd_take(&detour->fd)});
}

static void fail(struct proxy_detour *detour, enum proxy_dial_outcome outcome, const char *why)
{
    struct proxy_dial_result result = {.outcome = outcome, .fd = -1};

    error_set(&result.error, ERROR_UNAVAILABLE, "the upstream proxy: %s", why);
    detour->done(detour->owner, &result);
}

/* Takes no byte past the head, since a server may speak first. */
static bool read_answer(struct proxy_detour *detour, struct error *err)
{
    char data[PEEK_BYTES];
    ssize_t len = recv(detour->fd, data, sizeof(data), MSG_PEEK);

    if (len < 0)
        return errno == EAGAIN || errno == EINTR || error_errno(err, "read its answer");
    if (len == 0)
        return error_set(err, ERROR_UNAVAILABLE, "it closed without an answer");

    struct bytes rest = {data, (size_t)len};
    return proxy_head_feed(&detour->answer, &rest, err) &&
           (recv(detour->fd, data, (size_t)len - rest.len, 0) > 0 ||
            error_errno(err, "read its answer"));
}

/* Its own words are not passed on: they might quote the login. */
static void judge_answer(struct proxy_detour *detour)
{
    int status = detour->answer.parser.status_code;
    AUTO_FREE char *why = alloc_format("it answered %d%s", status,
                                       status == HTTP_STATUS_PROXY_AUTHENTICATION_REQUIRED
                                           ? ": the operator must give it a valid login"
                                           : "");

    if (status >= HTTP_STATUS_OK && status < HTTP_STATUS_MULTIPLE_CHOICES)
        succeed(detour);
    else
        fail(detour, PROXY_DIAL_FAILED, why);
}

static void on_answer(evutil_socket_t fd, short what, void *context)
{
    struct proxy_detour *detour = context;
    int64_t left_ms = detour->deadline_ms - clock_now_ms();
    struct error err;

    if (!(what & EV_READ) || left_ms <= 0)
        fail(detour, PROXY_DIAL_TIMED_OUT, "it did not answer in time");
    else if (!read_answer(detour, &err))
        fail(detour, PROXY_DIAL_FAILED, err.message);
    else if (detour->answer.complete)
        judge_answer(detour);
    else
        proxy_timer_set(detour->step, left_ms);
}

/* A new socket has room for the whole request. */
static void ask_for_tunnel(struct proxy_detour *detour)
{
    const struct proxy_context *context = detour->context;
    AUTO_FREE char *authority =
        alloc_format("%s:%u", detour->target.host.text, detour->target.port);
    AUTO_BUFFER struct buffer request = {0};

    buffer_format(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", authority, authority);
    if (context->upstream.login)
        buffer_format(&request, "Proxy-Authorization: %s\r\n", context->upstream.login);
    buffer_add(&request, "\r\n");
    if (send(detour->fd, request.data, request.len, MSG_NOSIGNAL) != (ssize_t)request.len) {
        fail(detour, PROXY_DIAL_FAILED, "it did not take the request");
        return;
    }
    detour->deadline_ms = clock_now_ms() + context->settings.connect_ms;
    event_assign(detour->step, context->base, detour->fd, EV_READ, on_answer, detour);
    proxy_timer_set(detour->step, context->settings.connect_ms);
}

static void on_dialed(void *owner, const struct proxy_dial_result *result)
{
    struct proxy_detour *detour = owner;

    proxy_dial_free(TAKE(detour->dial));
    detour->fd = result->fd;
    if (result->outcome != PROXY_DIAL_CONNECTED)
        fail(detour, result->outcome, result->error.message);
    else if (detour->is_tunnel)
        ask_for_tunnel(detour);
    else
        succeed(detour);
}

/* The other proxy may choose any of the addresses, so all must be admitted. */
static void on_looked_up(evutil_socket_t fd, short what, void *owner)
{
    struct proxy_detour *detour = owner;
    const struct proxy_context *context = detour->context;

    proxy_lookup_cancel(TAKE(detour->lookup));
    for (size_t i = 0; i < detour->addresses.count; i++) {
        struct proxy_dial_result refusal = {.outcome = PROXY_DIAL_REFUSED,
                                            .fd = -1,
                                            .has_address = true,
                                            .address = detour->addresses.items[i]};

        if (!egress_policy_admits(&context->policy, &refusal.address, &context->own_addresses)) {
            detour->done(detour->owner, &refusal);
            return;
        }
    }
    detour->dial = proxy_dial_start(context, &context->upstream.proxy, on_dialed, detour);
    proxy_dial_admit_all(detour->dial);
}

static void on_resolved(void *context, const struct proxy_addresses *addresses,
                        const struct error *failure)
{
    struct proxy_detour *detour = context;

    detour->lookup = NULL;
    if (!failure)
        detour->addresses = *addresses;
    proxy_timer_set(detour->step, 0);
}

struct proxy_detour *proxy_detour_start(const struct proxy_context *context,
                                        const struct egress_target *target, bool is_tunnel,
                                        void (*done)(void *owner, const struct proxy_dial_result *),
                                        void *owner)
{
    struct proxy_detour *detour = alloc_zeroed(sizeof(*detour));

    detour->context = context;
    detour->target = *target;
    detour->is_tunnel = is_tunnel;
    detour->fd = -1;
    detour->step = alloc_check(evtimer_new(context->base, on_looked_up, detour));
    detour->done = done;
    detour->owner = owner;
    proxy_head_init(&detour->answer, HTTP_RESPONSE);
    if (target->host.is_address)
        detour->addresses.items[detour->addresses.count++] = target->host.address;
    else if (context->upstream.checks_names)
        detour->lookup =
            proxy_lookup_start(context->resolver, target->host.text, on_resolved, detour);
    proxy_timer_set(detour->step, detour->lookup ? LOOKUP_MS : 0);
    return detour;
}

void proxy_detour_free(struct proxy_detour *detour)
{
    if (!detour)
        return;
    proxy_lookup_cancel(detour->lookup);
    proxy_dial_free(detour->dial);
    event_free(detour->step);
    fd_close(&detour->fd);
    proxy_head_clear(&detour->answer);
    free(detour);
}
