#include "gateway/http/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/log.h"

#define UNIX_PREFIX "unix:"

enum {
    BACKLOG = 65535, /* the kernel lowers it to net.core.somaxconn */
    ACCEPTS_PER_TURN = 32,
    ACCEPT_RETRY_MS = 100,
    KEEPALIVE_IDLE_S = 60,
    KEEPALIVE_INTERVAL_S = 15,
    KEEPALIVE_PROBES = 4,
    SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
};

struct listener {
    int fd;
    int spare_fd; /* gives way to a client that could not otherwise be told why it is refused */
    char *address;
    bool is_local;
    char *path; /* of a unix socket that we made */
    struct stat file;

    struct event *readable;
    struct event *retry;
    bool is_failing;
    void (*on_accept)(int fd, bool is_last, void *context);
    void *context;
};

union inet_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Accepted sockets inherit these. */
static const struct {
    int level, name, value;
} tcp_options[] = {
    {SOL_SOCKET, SO_REUSEADDR, 1},
    {SOL_SOCKET, SO_KEEPALIVE, 1},
    {IPPROTO_TCP, TCP_NODELAY, 1},
    {IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S},
    {IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S},
    {IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES},
};

static bool remove_stale_socket(const struct sockaddr_un *address, struct error *err)
{
    struct stat file;

    if (lstat(address->sun_path, &file) < 0)
        return errno == ENOENT || error_errno(err, "inspect the path");
    if (!S_ISSOCK(file.st_mode))
        return error_set(err, ERROR_CONFLICT, "the path exists and is not a socket");

    AUTO_CLOSE int probe = socket(AF_UNIX, SOCKET_TYPE, 0);

    if (probe < 0)
        return error_errno(err, "create a socket");
    if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0 || errno == EAGAIN)
        return error_set(err, ERROR_CONFLICT, "another process is listening there");
    if (errno != ECONNREFUSED)
        return error_errno(err, "check whether the socket is in use");
    return unlink(address->sun_path) == 0 || error_errno(err, "remove the stale socket");
}

static bool bind_unix(struct listener *listener, const char *path, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t len = strlen(path);

    if (len == 0 || len >= sizeof(address.sun_path))
        return error_set(err, ERROR_INVALID, "a socket's path must have 1 to %zu bytes",
                         sizeof(address.sun_path) - 1);
    memcpy(address.sun_path, path, len + 1);
    if (!remove_stale_socket(&address, err))
        return false;

    /* Linux gives the file the socket's mode, so it is never open to others. */
    listener->fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (listener->fd < 0 || fchmod(listener->fd, 0600) < 0)
        return error_errno(err, "create a socket");
    if (bind(listener->fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        lstat(path, &listener->file) < 0)
        return error_errno(err, "bind");
    listener->path = alloc_string(path);
    listener->address = alloc_format(UNIX_PREFIX "%s", path);
    listener->is_local = true;
    return true;
}

static bool is_port(const char *text)
{
    size_t digits = strspn(text, "0123456789");

    return digits > 0 && digits <= 5 && !text[digits] && strtol(text, NULL, 10) <= UINT16_MAX;
}

/* Returns the host, without brackets, for the caller to free. */
static char *split_address(const char *address, const char **port, struct error *err)
{
    const char *colon = strrchr(address, ':');
    struct bytes host = {address, colon ? (size_t)(colon - address) : 0};
    bool bracketed = bytes_starts_with(host, "[") && bytes_ends_with(host, "]");

    if (bracketed)
        host = bytes_slice(host, 1, host.len - 1);
    if (!colon || host.len == 0 || bracketed != (memchr(host.data, ':', host.len) != NULL)) {
        error_set(err, ERROR_INVALID, "expected HOST:PORT, [IPV6]:PORT or unix:PATH");
        return NULL;
    }
    *port = colon + 1;
    if (!is_port(*port)) {
        error_set(err, ERROR_INVALID, "the port must be a number from 0 to 65535");
        return NULL;
    }
    return alloc_substring(host.data, host.len);
}

static int open_tcp(const struct addrinfo *candidate, struct error *err)
{
    AUTO_CLOSE int fd = socket(candidate->ai_family, SOCKET_TYPE, 0);
    bool ready = fd >= 0;

    for (size_t i = 0; ready && i < ARRAY_LEN(tcp_options); i++)
        ready = setsockopt(fd, tcp_options[i].level, tcp_options[i].name, &tcp_options[i].value,
                           sizeof(int)) == 0;
    if (ready && bind(fd, candidate->ai_addr, candidate->ai_addrlen) == 0)
        return fd_take(&fd);
    error_errno(err, ready ? "bind" : "create a socket");
    return -1;
}

static bool is_loopback(const union inet_address *address)
{
    const struct in6_addr *v6 = &address->v6.sin6_addr;

    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(v6) ||
           (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

static bool bind_tcp(struct listener *listener, const char *address, struct error *err)
{
    const char *port = NULL;
    AUTO_FREE char *host = split_address(address, &port, err);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;

    if (!host)
        return false;

    int status = getaddrinfo(host, port, &hints, &found);

    if (status != 0)
        return error_set(err, ERROR_INVALID, "look up %s: %s", host, gai_strerror(status));
    /* A busy port ends the search: clients of this name would reach whoever holds it. */
    for (const struct addrinfo *candidate = found; candidate; candidate = candidate->ai_next) {
        listener->fd = open_tcp(candidate, err);
        if (listener->fd >= 0 || err->errnum == EADDRINUSE)
            break;
    }
    freeaddrinfo(found);
    if (listener->fd < 0)
        return false;

    union inet_address bound = {.v6 = {0}};
    socklen_t len = sizeof(bound);

    if (getsockname(listener->fd, &bound.any, &len) < 0)
        return error_errno(err, "find the bound port");
    listener->address = alloc_format(
        "%.*s%d", (int)(port - address), address,
        ntohs(bound.any.sa_family == AF_INET ? bound.v4.sin_port : bound.v6.sin6_port));
    listener->is_local = is_loopback(&bound);
    return true;
}

/* The client stays in the backlog, so the socket stays readable and would spin the loop. */
static void back_off(struct listener *listener)
{
    struct timeval delay = clock_timeval(ACCEPT_RETRY_MS);

    if (!listener->is_failing)
        log_warning(NULL, "new connections to %s must wait: %s", listener->address,
                    strerror(errno));
    listener->is_failing = true;
    event_del(listener->readable);
    evtimer_add(listener->retry, &delay);
}

static void on_retry(evutil_socket_t unused, short what, void *context)
{
    struct listener *listener = context;

    (void)unused, (void)what;
    event_add(listener->readable, NULL);
}

static int accept_client(struct listener *listener, bool *is_last)
{
    if (listener->spare_fd < 0)
        listener->spare_fd = fcntl(listener->fd, F_DUPFD_CLOEXEC, 0);

    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    *is_last = fd < 0 && errno == EMFILE && listener->spare_fd >= 0;
    if (!*is_last)
        return fd;
    fd_close(&listener->spare_fd);
    fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    /* Linux looks for a descriptor before it looks for a client, so there may have been none. */
    if (fd < 0 && errno == EAGAIN) {
        listener->spare_fd = fcntl(listener->fd, F_DUPFD_CLOEXEC, 0);
        errno = EAGAIN;
    }
    return fd;
}

static void on_readable(evutil_socket_t listening_fd, short what, void *context)
{
    struct listener *listener = context;

    (void)what;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        bool is_last;
        int fd = accept_client(listener, &is_last);

        if (fd >= 0) {
            listener->on_accept(fd, is_last, listener->context);
        } else if (errno == EAGAIN) {
            listener->is_failing = false;
            return;
        } else if (errno != ECONNABORTED && errno != EINTR) {
            back_off(listener);
            return;
        }
    }
}

static bool start_listening(struct listener *listener, const char *address, struct error *err)
{
    bool bound = bytes_starts_with(bytes_of(address), UNIX_PREFIX)
                     ? bind_unix(listener, address + strlen(UNIX_PREFIX), err)
                     : bind_tcp(listener, address, err);

    return bound && (listen(listener->fd, BACKLOG) == 0 || error_errno(err, "listen"));
}

struct listener *listener_new(struct event_base *loop, const char *address,
                              void (*on_accept)(int fd, bool is_last, void *context), void *context,
                              struct error *err)
{
    struct listener *listener = alloc_zeroed(sizeof(*listener));

    *listener =
        (struct listener){.fd = -1, .spare_fd = -1, .on_accept = on_accept, .context = context};
    if (!start_listening(listener, address, err)) {
        error_wrap(err, "listen on %s", address);
        listener_free(listener);
        return NULL;
    }
    listener->spare_fd = fcntl(listener->fd, F_DUPFD_CLOEXEC, 0);
    listener->retry = alloc_check(evtimer_new(loop, on_retry, listener));
    listener->readable =
        alloc_check(event_new(loop, listener->fd, EV_READ | EV_PERSIST, on_readable, listener));
    event_add(listener->readable, NULL);
    return listener;
}

void listener_free(struct listener *listener)
{
    struct stat file;

    if (!listener)
        return;
    if (listener->path && lstat(listener->path, &file) == 0 &&
        file.st_dev == listener->file.st_dev && file.st_ino == listener->file.st_ino)
        unlink(listener->path);
    if (listener->readable) {
        event_free(listener->readable);
        event_free(listener->retry);
    }
    fd_close(&listener->spare_fd);
    fd_close(&listener->fd);
    free(listener->path);
    free(listener->address);
    free(listener);
}

const char *listener_address(const struct listener *listener)
{
    return listener->address;
}

bool listener_is_local(const struct listener *listener)
{
    return listener->is_local;
}
