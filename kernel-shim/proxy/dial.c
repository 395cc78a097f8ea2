#include "kernel-shim/proxy/dial.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "kernel-shim/proxy/timer.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

enum {
    MAX_ADDRESSES = 64,

    /* An address that stays silent gets this fraction of the time, unless it is the last. */
    ATTEMPT_DIVISOR = 4,
};

/* evdns calls back even after a cancellation, so this part may outlive its dial. */
struct lookup {
    struct proxy_dial *dial;
    struct evdns_getaddrinfo_request *request;
};

struct proxy_dial {
    const struct proxy_context *context;
    uint16_t port;
    int64_t deadline_ms;
    struct event *step; /* the look-up's end, or the attempt's */
    struct lookup *lookup;
    struct egress_address addresses[MAX_ADDRESSES];
    size_t count;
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
    return egress_policy_admits(&dial->context->policy, address, &dial->context->own_addresses);
}

/* Keeps the first failure: the later ones tend to say only that the host has no IPv6. */
static void note_failure(struct proxy_dial *dial, int errnum)
{
    struct proxy_dial_result *result = &dial->result;

    fd_close(&dial->fd);
    if (result->outcome != PROXY_DIAL_REFUSED)
        return;
    result->outcome = errnum == ETIMEDOUT ? PROXY_DIAL_TIMED_OUT : PROXY_DIAL_FAILED;
    result->address = dial->addresses[dial->next - 1];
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
    if (dial->next < dial->count)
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
    while (dial->next < dial->count) {
        const struct egress_address *address = &dial->addresses[dial->next++];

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
    dial->result.address = dial->addresses[dial->next - 1];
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
    } else if (dial->count == 0) {
        dial->result.outcome = PROXY_DIAL_FAILED;
        finish(dial);
    } else {
        dial->result.outcome = PROXY_DIAL_REFUSED;
        dial->result.has_address = true;
        dial->result.address = dial->addresses[0];
        try_next(dial);
    }
}

static void on_resolved(int code, struct evutil_addrinfo *answers, void *context)
{
    AUTO_FREE struct lookup *lookup = context;
    struct proxy_dial *dial = lookup->dial;

    if (dial) {
        for (const struct evutil_addrinfo *item = answers; item && dial->count < MAX_ADDRESSES;
             item = item->ai_next) {
            if (egress_address_from_sockaddr(item->ai_addr, &dial->addresses[dial->count]))
                dial->count++;
        }
        if (dial->count == 0) {
            error_set(&dial->result.error, ERROR_UNAVAILABLE, "%s",
                      code == EVUTIL_EAI_NONAME ? "no such name in DNS"
                                                : "the name server failed, or gave no address");
        }
        dial->lookup = NULL;
        proxy_timer_set(dial->step, 0);
    }
    if (answers)
        evutil_freeaddrinfo(answers);
}

static void resolve(struct proxy_dial *dial, const char *name)
{
    const struct evutil_addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP};

    dial->lookup = alloc_zeroed(sizeof(*dial->lookup));
    dial->lookup->dial = dial;
    proxy_timer_set(dial->step, dial->context->settings.connect_ms);

    struct evdns_getaddrinfo_request *request =
        evdns_getaddrinfo(dial->context->dns, name, NULL, &hints, on_resolved, dial->lookup);

    /* A name in /etc/hosts has been answered already. */
    if (dial->lookup)
        dial->lookup->request = request;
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
        dial->addresses[dial->count++] = target->host.address;
        proxy_timer_set(dial->step, 0);
    } else {
        resolve(dial, target->host.text);
    }
    return dial;
}

void proxy_dial_free(struct proxy_dial *dial)
{
    if (!dial)
        return;
    if (dial->lookup) {
        dial->lookup->dial = NULL;
        evdns_getaddrinfo_cancel(dial->lookup->request);
    }
    event_free(dial->step);
    fd_close(&dial->fd);
    free(dial);
}

static bool add_nameserver(struct evdns_base *dns, const struct egress_target *server,
                           struct error *err)
{
    union egress_sockaddr peer;
    socklen_t len = egress_address_to_sockaddr(&server->host.address, server->port, &peer);
    int code = evdns_base_nameserver_sockaddr_add(dns, &peer.any, len, 0);
    const int already_added = 3;

    return code == 0 || code == already_added ||
           error_errno(err, "use name server %s:%u", server->host.text, server->port);
}

/* A jail could provoke these without limit, and each failed look-up is reported anyway. */
static void drop_message(int is_warning, const char *message)
{
    (void)is_warning, (void)message;
}

struct evdns_base *proxy_dial_resolver_new(struct event_base *base,
                                           const struct egress_nameservers *nameservers,
                                           struct error *err)
{
    struct evdns_base *dns = alloc_check(evdns_base_new(base, 0));

    evdns_set_log_fn(drop_message);

    /* Either file may be missing. The C library then asks 127.0.0.1, and so does evdns.
     * Search domains stay out: they would resolve a name other than the one that was allowed. */
    evdns_base_load_hosts(dns, "/etc/hosts");
    if (nameservers->count == 0) {
        evdns_base_resolv_conf_parse(dns, DNS_OPTION_NAMESERVERS | DNS_OPTION_MISC,
                                     "/etc/resolv.conf");
    }
    for (size_t i = 0; i < nameservers->count; i++) {
        if (!add_nameserver(dns, &nameservers->items[i], err)) {
            evdns_base_free(dns, 0);
            return NULL;
        }
    }
    return dns;
}
