#include "gateway/http/socket.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"

#define MAX_UNREAD_BYTES (256 * KIB)
#define MAX_UNSENT_BYTES (256 * KIB) /* then the socket is not writable */
#define READ_TURN_BYTES (64 * KIB)   /* what one socket may move in one turn of the loop */
#define WRITE_TURN_BYTES (256 * KIB)
#define MAX_QUEUED_BYTES (768 * KIB) /* a large piece that would pass this overflows */
#define LIBEVENT_READ_BYTES (4 * KIB)
#define TLS_RECORD_BYTES (16 * KIB)

enum {
    FIRST_WATCH_MS = 5,
    LONGEST_WATCH_MS = 1000,
    LINGER_SILENCE_MS = 2000,
    LINGER_TOTAL_MS = 30000,
};

enum phase {
    PHASE_OPEN,
    PHASE_FLUSHING,  /* given up, with output left */
    PHASE_LINGERING, /* our side is shut; input is dropped until the peer closes */
};

struct socket {
    struct share share; /* first, so that a share is its socket */
    TAILQ_ENTRY(socket) link;
    struct socket_group *group;
    const struct socket_handlers *handlers;
    void *context;

    struct bufferevent *channel;
    SSL *tls;                  /* owned by the channel */
    struct evbuffer *queue;    /* output that the channel has not been given yet */
    struct overflow *overflow; /* output that comes after the queue's, or NULL */
    struct event *wake;
    struct event *watch;
    struct event *deadline;

    enum phase phase;
    int64_t watch_ms;
    int64_t linger_until_ms;
    bool input_full;
    bool input_ended;
    bool hung_up;
    bool backed_up;
    bool lacks_tls;
};

struct loan {
    void (*release)(void *owner);
    void *owner;
};

static void start_timer(struct event *timer, int64_t duration_ms)
{
    struct timeval duration = clock_timeval(duration_ms);

    evtimer_add(timer, &duration);
}

static size_t unread_bytes(const struct socket *socket)
{
    return evbuffer_get_length(bufferevent_get_input(socket->channel));
}

static size_t unsent_bytes(const struct socket *socket)
{
    return evbuffer_get_length(socket->queue) + overflow_bytes(socket->overflow) +
           evbuffer_get_length(bufferevent_get_output(socket->channel));
}

static bool is_handshaking(const struct socket *socket)
{
    return socket->tls && !SSL_is_init_finished(socket->tls);
}

void socket_abort(struct socket *socket)
{
    struct evbuffer *output = bufferevent_get_output(socket->channel);

    TAILQ_REMOVE(&socket->group->sockets, socket, link);
    socket->group->count--;
    shares_remove(&socket->group->shares, &socket->share);

    /* libevent finishes freeing a channel from the loop, which may never run again. Neither the
     * peer nor the owners of lent bytes should wait for that. */
    bufferevent_disable(socket->channel, EV_READ | EV_WRITE);
    shutdown(bufferevent_getfd(socket->channel), SHUT_RDWR);
    evbuffer_unfreeze(output, 1);
    evbuffer_drain(output, evbuffer_get_length(output));
    bufferevent_free(socket->channel);

    evbuffer_free(socket->queue);
    overflow_free(socket->overflow);
    event_free(socket->wake);
    event_free(socket->watch);
    event_free(socket->deadline);
    free(socket);
}

static void fail(struct socket *socket)
{
    const struct socket_handlers *handlers = socket->handlers;
    void *context = socket->context;

    socket_abort(socket);
    if (handlers)
        handlers->on_gone(context);
}

/* Closing with input unread would reset the connection, and the peer might lose our last words. */
static void continue_closing(struct socket *socket)
{
    socket_consume(socket, unread_bytes(socket));
    if (socket->phase == PHASE_FLUSHING) {
        if (unsent_bytes(socket) > 0)
            return;
        if (socket->tls && !is_handshaking(socket) && SSL_shutdown(socket->tls) < 0)
            ERR_clear_error();
        shutdown(bufferevent_getfd(socket->channel), SHUT_WR);
        socket->phase = PHASE_LINGERING;
        socket->linger_until_ms = clock_now_ms() + LINGER_TOTAL_MS;
    }

    int64_t left_ms = socket->linger_until_ms - clock_now_ms();

    if (socket->input_ended || left_ms <= 0)
        socket_abort(socket);
    else
        start_timer(socket->deadline, MIN(left_ms, LINGER_SILENCE_MS));
}

/* The socket may be gone afterwards, so this is the last thing that a callback does. */
static void report_change(struct socket *socket)
{
    if (socket->phase == PHASE_OPEN)
        socket->handlers->on_change(socket->context);
    else
        continue_closing(socket);
}

/* A socket that is not being read reports nothing, so it is polled. EV_CLOSED cannot do this job:
 * libevent 2.1 reports a reset only to readers and writers. */
static void start_watching(struct socket *socket)
{
    socket->watch_ms = FIRST_WATCH_MS;
    start_timer(socket->watch, socket->watch_ms);
}

static void on_watch(evutil_socket_t unused, short what, void *context)
{
    struct socket *socket = context;
    struct pollfd state = {.fd = bufferevent_getfd(socket->channel), .events = POLLRDHUP};

    (void)unused, (void)what;
    if (poll(&state, 1, 0) > 0 && (state.revents & (POLLERR | POLLHUP))) {
        fail(socket);
        return;
    }
    socket->watch_ms = MIN(2 * socket->watch_ms, LONGEST_WATCH_MS);
    start_timer(socket->watch, socket->watch_ms);
    if ((state.revents & POLLRDHUP) && !socket->hung_up) {
        socket->hung_up = true;
        report_change(socket);
    }
}

static void on_wake(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    report_change(context);
}

static void on_deadline(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    fail(context);
}

/* libevent 2.1 reads 4 KiB a turn, whatever it is told. An error or the end of input is left for
 * its next read to find. */
static void read_more(struct socket *socket)
{
    struct evbuffer *input = bufferevent_get_input(socket->channel);
    struct evbuffer_iovec space;

    evbuffer_unfreeze(input, 0);
    if (evbuffer_reserve_space(input, READ_TURN_BYTES, &space, 1) == 1) {
        ssize_t len = recv(bufferevent_getfd(socket->channel), space.iov_base, READ_TURN_BYTES, 0);

        space.iov_len = (size_t)MAX(len, 0);
        evbuffer_commit_space(input, &space, 1);
    }
    evbuffer_freeze(input, 0);
}

static void on_read(struct bufferevent *channel, void *context)
{
    struct socket *socket = context;

    if (!socket->tls && unread_bytes(socket) >= LIBEVENT_READ_BYTES)
        read_more(socket);
    if (unread_bytes(socket) >= MAX_UNREAD_BYTES) {
        socket->input_full = true;
        bufferevent_disable(channel, EV_READ);
        start_watching(socket);
    }
    report_change(socket);
}

/* Moves output from the overflow to the queue. Nothing may follow output that is lost, so the
 * socket then fails. */
static void take_back(struct socket *socket, size_t max_bytes)
{
    if (!overflow_read(socket->overflow, max_bytes, socket->queue)) {
        shutdown(bufferevent_getfd(socket->channel), SHUT_RDWR);
        start_timer(socket->deadline, 0);
    }
    if (overflow_bytes(socket->overflow) == 0)
        overflow_free(TAKE(socket->overflow));
}

/* Over TLS, libevent writes all that it holds for as long as the peer keeps up, so it gets one
 * turn's worth at a time. Moving whole pieces copies nothing. */
static void refill(struct socket *socket)
{
    struct evbuffer *output = bufferevent_get_output(socket->channel);

    if (evbuffer_get_length(output) > 0)
        return;
    if (socket->overflow && evbuffer_get_length(socket->queue) == 0)
        take_back(socket, WRITE_TURN_BYTES);
    while (evbuffer_get_length(socket->queue) > 0 &&
           evbuffer_get_length(output) < WRITE_TURN_BYTES) {
        size_t piece = evbuffer_get_contiguous_space(socket->queue);

        evbuffer_remove_buffer(socket->queue, output, MAX(1, MIN(piece, WRITE_TURN_BYTES)));
    }
}

static void on_written(struct bufferevent *channel, void *context)
{
    struct socket *socket = context;

    (void)channel;
    refill(socket);
    if (unsent_bytes(socket) >= MAX_UNSENT_BYTES / 2)
        return;
    if (socket->backed_up || socket->phase == PHASE_FLUSHING) {
        socket->backed_up = false;
        report_change(socket);
    }
}

static bool failed_for_lack_of_tls(const struct socket *socket)
{
    unsigned long code = 0;

    if (!is_handshaking(socket))
        return false;
    while ((code = bufferevent_get_openssl_error(socket->channel)) != 0) {
        if (ERR_GET_REASON(code) == SSL_R_HTTP_REQUEST ||
            ERR_GET_REASON(code) == SSL_R_WRONG_VERSION_NUMBER)
            return true;
    }
    return false;
}

static void open_channel(struct socket *socket, struct event_base *loop, int fd, SSL_CTX *tls);

static bool fall_back_to_plain(struct socket *socket)
{
    int fd = fcntl(bufferevent_getfd(socket->channel), F_DUPFD_CLOEXEC, 0);

    if (fd < 0)
        return false;
    bufferevent_free(socket->channel);
    open_channel(socket, socket_loop(socket), fd, NULL);
    socket->lacks_tls = true;
    return true;
}

static void on_event(struct bufferevent *channel, short what, void *context)
{
    struct socket *socket = context;

    if (what == BEV_EVENT_CONNECTED) {
        /* Output that was queued during the handshake may be all that the socket waits for. */
        on_written(channel, socket);
    } else if (what == (BEV_EVENT_EOF | BEV_EVENT_READING) && !is_handshaking(socket)) {
        socket->input_ended = socket->hung_up = true;
        bufferevent_disable(channel, EV_READ);
        bufferevent_enable(channel, EV_WRITE); /* over TLS, libevent stopped that too */
        start_watching(socket);
        report_change(socket);
    } else if (failed_for_lack_of_tls(socket) && fall_back_to_plain(socket)) {
        report_change(socket);
    } else {
        fail(socket);
    }
}

/* Deferred callbacks run in the same turn, but outside libevent's TLS loops. That keeps input ahead
 * of its end, and keeps a refill from prolonging the write that asked for it. */
static void open_channel(struct socket *socket, struct event_base *loop, int fd, SSL_CTX *tls)
{
    int options = BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS;

    socket->tls = tls ? alloc_check(SSL_new(tls)) : NULL;
    socket->channel =
        alloc_check(tls ? bufferevent_openssl_socket_new(loop, fd, socket->tls,
                                                         BUFFEREVENT_SSL_ACCEPTING, options)
                        : bufferevent_socket_new(loop, fd, options));
    bufferevent_set_max_single_write(socket->channel, 2 * WRITE_TURN_BYTES);
    bufferevent_setcb(socket->channel, on_read, on_written, on_event, socket);
    bufferevent_enable(socket->channel, EV_READ);
}

void socket_group_init(struct socket_group *group)
{
    *group = (struct socket_group){0};
    TAILQ_INIT(&group->sockets);
}

void socket_group_close_oldest(struct socket_group *group)
{
    fail(TAILQ_FIRST(&group->sockets));
}

void socket_group_close(struct socket_group *group)
{
    while (group->count > 0)
        socket_group_close_oldest(group);
}

void socket_group_close_oldest_tagged(struct socket_group *group, const void *tag)
{
    struct share *share = shares_oldest(&group->shares, tag);

    if (share)
        fail((struct socket *)share);
}

void socket_group_close_tagged(struct socket_group *group, const void *tag)
{
    while (shares_oldest(&group->shares, tag))
        socket_group_close_oldest_tagged(group, tag);
}

/* The loser's handlers may free what the caller is using, so they run from the loop. */
bool socket_set_tag(struct socket *socket, const void *tag, size_t max_tagged)
{
    struct shares *shares = &socket->group->shares;

    if (tag && !share_tag(&socket->share) && shares->tagged_count >= max_tagged) {
        struct socket *loser = (struct socket *)shares_find_excess(shares, tag);

        if (!loser)
            return false;
        shares_assign(shares, &loser->share, NULL);
        start_timer(loser->deadline, 0);
    }
    shares_assign(shares, &socket->share, tag);
    return true;
}

void socket_set_idle(struct socket *socket, bool is_idle)
{
    socket->share.is_idle = is_idle;
}

struct socket *socket_new(struct event_base *loop, struct socket_group *group, int fd, SSL_CTX *tls)
{
    struct socket *socket = alloc_zeroed(sizeof(*socket));

    socket->group = group;
    TAILQ_INSERT_TAIL(&group->sockets, socket, link);
    group->count++;
    shares_assign(&group->shares, &socket->share, NULL);
    socket->queue = alloc_check(evbuffer_new());
    socket->wake = alloc_check(evtimer_new(loop, on_wake, socket));
    socket->watch = alloc_check(evtimer_new(loop, on_watch, socket));
    socket->deadline = alloc_check(evtimer_new(loop, on_deadline, socket));
    open_channel(socket, loop, fd, tls);
    return socket;
}

void socket_set_handlers(struct socket *socket, const struct socket_handlers *handlers,
                         void *context)
{
    socket->handlers = handlers;
    socket->context = context;
}

struct event_base *socket_loop(const struct socket *socket)
{
    return event_get_base(socket->wake);
}

void socket_set_stall_timeout(struct socket *socket, int64_t timeout_ms)
{
    struct timeval timeout = clock_timeval(timeout_ms);

    bufferevent_set_timeouts(socket->channel, NULL, timeout_ms > 0 ? &timeout : NULL);
}

void socket_wake(struct socket *socket)
{
    start_timer(socket->wake, 0);
}

struct bytes socket_peek(const struct socket *socket)
{
    struct evbuffer_iovec first = {0};

    if (unread_bytes(socket) == 0)
        return BYTES("");
    evbuffer_peek(bufferevent_get_input(socket->channel), -1, NULL, &first, 1);
    return (struct bytes){first.iov_base, first.iov_len};
}

void socket_consume(struct socket *socket, size_t len)
{
    evbuffer_drain(bufferevent_get_input(socket->channel), len);
    if (socket->input_full && !socket->input_ended && unread_bytes(socket) < MAX_UNREAD_BYTES / 2) {
        socket->input_full = false;
        evtimer_del(socket->watch);
        bufferevent_enable(socket->channel, EV_READ);
    }
}

bool socket_has_hung_up(const struct socket *socket)
{
    return socket->hung_up;
}

bool socket_is_exhausted(const struct socket *socket)
{
    return socket->input_ended && unread_bytes(socket) == 0;
}

bool socket_lacks_tls(const struct socket *socket)
{
    return socket->lacks_tls;
}

/* With no room on the disk, it all waits in memory after all. */
void socket_write(struct socket *socket, struct bytes bytes)
{
    if (bytes.len == 0)
        return;
    if (!socket->overflow && evbuffer_get_length(socket->queue) + bytes.len > MAX_QUEUED_BYTES &&
        bytes.len >= WRITE_TURN_BYTES)
        socket->overflow = overflow_new(&socket->group->overflow);
    if (socket->overflow && overflow_write(socket->overflow, bytes))
        return;
    if (socket->overflow)
        take_back(socket, SIZE_MAX);
    if (evbuffer_add(socket->queue, bytes.data, bytes.len) < 0)
        alloc_check(NULL);
}

static void end_loan(const void *data, size_t len, void *context)
{
    AUTO_FREE struct loan *loan = context;

    (void)data, (void)len;
    if (loan->release)
        loan->release(loan->owner);
}

/* In slices, since libevent sizes each new piece of a buffer after the one before. Pieces are freed
 * in order, so `loan` goes with the last. */
static void refer(struct socket *socket, struct bytes part, struct loan *loan)
{
    for (size_t at = 0, len = 0; at < part.len; at += len) {
        len = MIN(part.len - at, WRITE_TURN_BYTES);

        bool ends_loan = loan && at + len == part.len;

        if (evbuffer_add_reference(socket->queue, part.data + at, len, ends_loan ? end_loan : NULL,
                                   loan) < 0)
            alloc_check(NULL);
    }
}

void socket_lend(struct socket *socket, const struct bytes *parts, size_t part_count,
                 void (*release)(void *owner), void *owner)
{
    const struct bytes *last_long = NULL;

    if (socket->overflow)
        take_back(socket, SIZE_MAX);
    for (size_t i = 0; i < part_count; i++) {
        if (parts[i].len >= TLS_RECORD_BYTES)
            last_long = &parts[i];
    }

    struct loan *loan = alloc_zeroed(sizeof(*loan));

    *loan = (struct loan){release, owner};
    for (size_t i = 0; i < part_count; i++) {
        if (parts[i].len < TLS_RECORD_BYTES)
            socket_write(socket, parts[i]);
        else
            refer(socket, parts[i], &parts[i] == last_long ? loan : NULL);
    }
    if (!last_long)
        end_loan(NULL, 0, loan);
}

/* The channel would first wait for the loop to call the socket writable, which costs a turn and
 * three system calls. Whatever fails here fails again there, where it is handled. */
static void write_at_once(struct socket *socket)
{
    size_t len = evbuffer_get_length(socket->queue);

    if (!socket->tls) {
        evbuffer_write_atmost(socket->queue, bufferevent_getfd(socket->channel), WRITE_TURN_BYTES);
    } else if (len <= TLS_RECORD_BYTES && !is_handshaking(socket)) {
        if (SSL_write(socket->tls, evbuffer_pullup(socket->queue, -1), (int)len) > 0)
            evbuffer_drain(socket->queue, len);
        else
            ERR_clear_error();
    }
}

void socket_flush(struct socket *socket)
{
    size_t queued = evbuffer_get_length(socket->queue);

    if (queued > 0 && queued == unsent_bytes(socket))
        write_at_once(socket);
    refill(socket);
    if (unsent_bytes(socket) >= MAX_UNSENT_BYTES)
        socket->backed_up = true;
}

bool socket_is_writable(const struct socket *socket)
{
    return !socket->backed_up;
}

void socket_finish(struct socket *socket, int64_t deadline_ms)
{
    socket_set_handlers(socket, NULL, NULL);
    socket->phase = PHASE_FLUSHING;
    socket_flush(socket);
    if (is_handshaking(socket))
        deadline_ms = LINGER_SILENCE_MS;
    if (deadline_ms > 0)
        start_timer(socket->deadline, deadline_ms);
    continue_closing(socket);
}

int socket_fd(const struct socket *socket)
{
    return bufferevent_getfd(socket->channel);
}
