#include "kernel-shim/proxy/resolver.h"

/* What replaces the calls that later releases deprecate is not in 1.18. */
#define CARES_NO_DEPRECATED

#include <ares.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "kernel-shim/proxy/hosts.h"
#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/timer.h"

/* Later releases keep answers unless they are given this option, with no time to keep them for. */
#ifndef ARES_OPT_QUERY_CACHE
#define ARES_OPT_QUERY_CACHE 0
#endif

#define MAX_HOSTS_BYTES (32 * MIB)

enum {
    /* c-ares doubles the wait in each round of the servers. */
    FIRST_WAIT_MS = 2000,
    ROUNDS = 3,

    /* c-ares cannot cancel one query, so those whose client has left count until they end. */
    MAX_QUERIES = 4 * EGRESS_MAX_CONNECTIONS,
};

struct server_socket {
    LIST_ENTRY(server_socket) entry;
    struct event *event;
};

struct proxy_resolver {
    struct event_base *base;
    struct buffer hosts;
    ares_channel channel;
    struct event *timeout;
    LIST_HEAD(, server_socket) sockets;
    size_t query_count;
};

struct proxy_lookup {
    struct proxy_resolver *resolver;
    struct timer *report;
    bool is_asking;
    struct proxy_addresses addresses;
    struct error failure;
    void (*done)(void *owner, const struct proxy_addresses *, const struct error *failure);
    void *owner;
};

static void await_next_timeout(struct proxy_resolver *resolver)
{
    struct timeval delay;

    if (ares_timeout(resolver->channel, NULL, &delay))
        event_add(resolver->timeout, &delay);
    else
        event_del(resolver->timeout);
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct proxy_resolver *resolver = context;

    ares_process_fd(resolver->channel, what & EV_READ ? fd : ARES_SOCKET_BAD,
                    what & EV_WRITE ? fd : ARES_SOCKET_BAD);
    await_next_timeout(resolver);
}

static void on_socket_state(void *context, ares_socket_t fd, int wants_read, int wants_write)
{
    struct proxy_resolver *resolver = context;
    int events = EV_PERSIST | (wants_read ? EV_READ : 0) | (wants_write ? EV_WRITE : 0);
    struct server_socket *socket;

    LIST_FOREACH (socket, &resolver->sockets, entry) {
        if (event_get_fd(socket->event) == fd) {
            LIST_REMOVE(socket, entry);
            event_free(socket->event);
            free(socket);
            break;
        }
    }
    if (!wants_read && !wants_write)
        return;
    socket = alloc_zeroed(sizeof(*socket));
    socket->event = alloc_check(event_new(resolver->base, fd, (short)events, on_event, resolver));
    event_add(socket->event, NULL);
    LIST_INSERT_HEAD(&resolver->sockets, socket, entry);
}

static void lookup_free(struct proxy_lookup *lookup)
{
    timer_free(lookup->report);
    free(lookup);
}

static void report(void *context)
{
    struct proxy_lookup *lookup = context;

    lookup->done(lookup->owner, &lookup->addresses,
                 lookup->addresses.count > 0 ? NULL : &lookup->failure);
    lookup_free(lookup);
}

static void add_addresses(struct proxy_addresses *addresses, const struct ares_addrinfo *answer,
                          int family)
{
    for (const struct ares_addrinfo_node *node = answer->nodes;
         node && addresses->count < PROXY_MAX_ADDRESSES; node = node->ai_next) {
        if (node->ai_family == family &&
            egress_address_from_sockaddr(node->ai_addr, &addresses->items[addresses->count]))
            addresses->count++;
    }
}

static void explain(int status, struct error *failure)
{
    if (status == ARES_ENOTFOUND) {
        error_set(failure, ERROR_UNAVAILABLE, "no such name in DNS");
    } else if (status == ARES_ETIMEOUT) {
        error_set(failure, ERROR_UNAVAILABLE, "the name server did not answer");
        failure->errnum = ETIMEDOUT;
    } else {
        error_set(failure, ERROR_UNAVAILABLE, "the name server failed, or gave no address");
    }
}

static void on_answer(void *context, int status, int timeouts, struct ares_addrinfo *answer)
{
    struct proxy_lookup *lookup = context;

    lookup->resolver->query_count--;
    lookup->is_asking = false;
    if (answer) {
        add_addresses(&lookup->addresses, answer, AF_INET);
        add_addresses(&lookup->addresses, answer, AF_INET6);
        ares_freeaddrinfo(answer);
    }
    explain(status, &lookup->failure);
    if (lookup->done)
        timer_start(lookup->report, 0);
    else
        lookup_free(lookup);
}

/* The last dot keeps search domains out: they would resolve a name that no rule has allowed. */
static void ask(struct proxy_lookup *lookup, const char *name)
{
    const struct ares_addrinfo_hints hints = {
        .ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    struct proxy_resolver *resolver = lookup->resolver;
    AUTO_FREE char *absolute = alloc_format("%s.", name);

    resolver->query_count++;
    lookup->is_asking = true;
    ares_getaddrinfo(resolver->channel, absolute, NULL, &hints, on_answer, lookup);
    await_next_timeout(resolver);
}

struct proxy_lookup *proxy_lookup_start(struct proxy_resolver *resolver, const char *name,
                                        void (*done)(void *owner, const struct proxy_addresses *,
                                                     const struct error *failure),
                                        void *owner)
{
    struct proxy_lookup *lookup = alloc_zeroed(sizeof(*lookup));

    lookup->resolver = resolver;
    lookup->report = timer_new(resolver->base, report, lookup);
    lookup->done = done;
    lookup->owner = owner;
    lookup->addresses.count = proxy_hosts_find(buffer_bytes(&resolver->hosts), name,
                                               lookup->addresses.items, PROXY_MAX_ADDRESSES);
    if (lookup->addresses.count > 0) {
        timer_start(lookup->report, 0);
    } else if (resolver->query_count == MAX_QUERIES) {
        error_set(&lookup->failure, ERROR_UNAVAILABLE, "%d look-ups are under way", MAX_QUERIES);
        timer_start(lookup->report, 0);
    } else {
        ask(lookup, name);
    }
    return lookup;
}

void proxy_lookup_cancel(struct proxy_lookup *lookup)
{
    if (lookup && lookup->is_asking)
        lookup->done = NULL;
    else if (lookup)
        lookup_free(lookup);
}

static int use_servers(ares_channel channel, const struct egress_nameservers *nameservers)
{
    AUTO_BUFFER struct buffer list = {0};

    for (size_t i = 0; i < nameservers->count; i++) {
        const struct egress_target *server = &nameservers->items[i];

        buffer_format(&list, "%s%s:%u", i > 0 ? "," : "", server->host.text, server->port);
    }
    return list.len > 0 ? ares_set_servers_ports_csv(channel, list.data) : ARES_SUCCESS;
}

struct proxy_resolver *proxy_resolver_new(struct event_base *base,
                                          const struct egress_nameservers *nameservers,
                                          struct error *err)
{
    struct proxy_resolver *resolver = alloc_zeroed(sizeof(*resolver));

    /* DNS alone: c-ares would read the hosts file at each look-up, when it is out of reach. */
    struct ares_options options = {.lookups = (char[]){"b"},
                                   .timeout = FIRST_WAIT_MS,
                                   .tries = ROUNDS,
                                   .sock_state_cb = on_socket_state,
                                   .sock_state_cb_data = resolver};
    int status = ares_init_options(&resolver->channel, &options,
                                   ARES_OPT_LOOKUPS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
                                       ARES_OPT_SOCK_STATE_CB | ARES_OPT_QUERY_CACHE);

    if (status == ARES_SUCCESS)
        status = use_servers(resolver->channel, nameservers);
    if (status != ARES_SUCCESS) {
        error_set(err, ERROR_FAILED, "set up the resolver: %s", ares_strerror(status));
        ares_destroy(resolver->channel);
        free(resolver);
        return NULL;
    }
    resolver->base = base;
    resolver->timeout = alloc_check(evtimer_new(base, on_event, resolver));

    /* It may be missing. */
    file_read("/etc/hosts", MAX_HOSTS_BYTES, &resolver->hosts, err);
    return resolver;
}
