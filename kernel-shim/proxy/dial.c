#include "kernel-shim/proxy/dial.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "kernel-shim/proxy/timer.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

enum {
    /* An address that stays silent gets this fraction of the time, unless it is the last. */
    ATTEMPT_DIVISOR = 4,
};

struct proxy_dial {
    const struct proxy_context *context;
    uint16_t port;
    bool admits_all;
    int64_t deadline_ms;
    struct event *step; /* the look-up's end, or the attempt's */
    struct proxy_lookup *lookup;
    struct proxy_addresses addresses;
    size_t next;
    int fd; /* of the attempt on addresses[next - 1] */
    struct proxy_dial_result result;
    void (*done)(void *owner, const struct proxy_dial_result *);
    void *owner;
};

static void on_step(evutil_socket_t fd, short what, void *context);

static void finish(struct proxy_dial *dial)
{
    struct proxy_dial_result result = dial->result;

    dial->done(dial->owner, &result);
}

static bool admits(const struct proxy_dial *dial, const struct egress_address *address)
{
    return dial->admits_all ||
           egress_policy_admits(&dial->context->policy, address, &dial->context->own_addresses);
}

/* Keeps the first failure: the later ones tend to say only that the host has no IPv6. */
static void note_failure(struct proxy_dial *dial, int errnum)
{
    struct proxy_dial_result *result = &dial->result;

    fd_close(&dial->fd);
    if (result->outcome != PROXY_DIAL_REFUSED)
        return;
    result->outcome = errnum == ETIMEDOUT ? PROXY_DIAL_TIMED_OUT : PROXY_DIAL_FAILED;
    result->address = dial->addresses.items[dial->next - 1];
    error_set(&result->error, ERROR_UNAVAILABLE, "%s", strerror(errnum));
}

/* Returns 0 if the attempt is under way, or else an errno. */
static int attempt(struct proxy_dial *dial, const struct egress_address *address)
{
    union egress_sockaddr peer;
    socklen_t len = egress_address_to_sockaddr(address, dial->port, &peer);
    int64_t wait_ms = dial->deadline_ms - clock_now_ms();

    if (wait_ms <= 0)
        return ETIMEDOUT;
    if (dial->next < dial->addresses.count)
        wait_ms = MIN(wait_ms, dial->context->settings.connect_ms / ATTEMPT_DIVISOR);

    dial->fd = socket(peer.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (dial->fd < 0 || (connect(dial->fd, &peer.any, len) < 0 && errno != EINPROGRESS))
        return errno;
    event_assign(dial->step, dial->context->base, dial->fd, EV_WRITE, on_step, dial);
    proxy_timer_set(dial->step, wait_ms);
    return 0;
}

static void try_next(struct proxy_dial *dial)
{
    while (dial->next < dial->addresses.count) {
        const struct egress_address *address = &dial->addresses.items[dial->next++];

        if (!admits(dial, address))
            continue;

        int errnum = attempt(dial, address);
        if (errnum == 0)
            return;
        note_failure(dial, errnum);
    }
    finish(dial);
}

static void end_attempt(struct proxy_dial *dial, bool answered)
{
    int errnum = ETIMEDOUT;
    socklen_t len = sizeof(errnum);

    if (answered && getsockopt(dial->fd, SOL_SOCKET, SO_ERROR, &errnum, &len) < 0)
        errnum = errno;
    if (errnum != 0) {
        note_failure(dial, errnum);
        try_next(dial);
        return;
    }
    dial->result.outcome = PROXY_DIAL_CONNECTED;
    dial->result.address = dial->addresses.items[dial->next - 1];
    dial->result.fd = fd_take(&dial->fd);
    finish(dial);
}

static void on_step(evutil_socket_t fd, short what, void *context)
{
    struct proxy_dial *dial = context;

    if (fd >= 0) {
        end_attempt(dial, what & EV_WRITE);
    } else if (dial->lookup) {
        dial->result.outcome = PROXY_DIAL_TIMED_OUT;
        error_set(&dial->result.error, ERROR_UNAVAILABLE, "the name server did not answer");
        finish(dial);
    } else {
        dial->result.outcome = PROXY_DIAL_REFUSED;
        dial->result.has_address = true;
        dial->result.address = dial->addresses.items[0];
        try_next(dial);
    }
}

static void on_resolved(void *context, const struct proxy_addresses *addresses,
                        const struct error *failure)
{
    struct proxy_dial *dial = context;

    dial->lookup = NULL;
    if (failure) {
        dial->result.outcome =
            failure->errnum == ETIMEDOUT ? PROXY_DIAL_TIMED_OUT : PROXY_DIAL_FAILED;
        dial->result.error = *failure;
        finish(dial);
        return;
    }
    dial->addresses = *addresses;
    proxy_timer_set(dial->step, 0);
}

struct proxy_dial *proxy_dial_start(const struct proxy_context *context,
                                    const struct egress_target *target,
                                    void (*done)(void *owner, const struct proxy_dial_result *),
                                    void *owner)
{
    struct proxy_dial *dial = alloc_zeroed(sizeof(*dial));

    dial->context = context;
    dial->port = target->port;
    dial->deadline_ms = clock_now_ms() + context->settings.connect_ms;
    dial->step = alloc_check(evtimer_new(context->base, on_step, dial));
    dial->fd = dial->result.fd = -1;
    dial->done = done;
    dial->owner = owner;
    if (target->host.is_address) {
        dial->addresses.items[dial->addresses.count++] = target->host.address;
        proxy_timer_set(dial->step, 0);
    } else {
        dial->lookup = proxy_lookup_start(context->resolver, target->host.text, on_resolved, dial);
        proxy_timer_set(dial->step, context->settings.connect_ms);
    }
    return dial;
}

void proxy_dial_admit_all(struct proxy_dial *dial)
{
    dial->admits_all = true;
}

void proxy_dial_free(struct proxy_dial *dial)
{
    if (!dial)
        return;
    proxy_lookup_cancel(dial->lookup);
    event_free(dial->step);
    fd_close(&dial->fd);
    free(dial);
}
