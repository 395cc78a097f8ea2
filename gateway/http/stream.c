#include "gateway/http/stream.h"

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
#define MAX_UNSENT_BYTES (256 * KIB) /* then the stream is not writable */
#define READ_TURN_BYTES (64 * KIB)   /* what one stream may move in one turn of the loop */
#define WRITE_TURN_BYTES (256 * KIB)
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

struct stream {
    TAILQ_ENTRY(stream) link;
    struct stream_group *group;
    const struct stream_handlers *handlers;
    void *context;

    struct bufferevent *channel;
    SSL *tls;               /* owned by the channel */
    struct evbuffer *queue; /* output that the channel has not been given yet */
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

static size_t unread_bytes(const struct stream *stream)
{
    return evbuffer_get_length(bufferevent_get_input(stream->channel));
}

static size_t unsent_bytes(const struct stream *stream)
{
    return evbuffer_get_length(stream->queue) +
           evbuffer_get_length(bufferevent_get_output(stream->channel));
}

static bool is_handshaking(const struct stream *stream)
{
    return stream->tls && !SSL_is_init_finished(stream->tls);
}

static void stream_free(struct stream *stream)
{
    struct evbuffer *output = bufferevent_get_output(stream->channel);

    TAILQ_REMOVE(&stream->group->streams, stream, link);
    stream->group->count--;

    /* libevent finishes freeing a channel from the loop, which may never run again. Neither the
     * peer nor the owners of lent bytes should wait for that. */
    bufferevent_disable(stream->channel, EV_READ | EV_WRITE);
    shutdown(bufferevent_getfd(stream->channel), SHUT_RDWR);
    evbuffer_unfreeze(output, 1);
    evbuffer_drain(output, evbuffer_get_length(output));
    bufferevent_free(stream->channel);

    evbuffer_free(stream->queue);
    event_free(stream->wake);
    event_free(stream->watch);
    event_free(stream->deadline);
    free(stream);
}

static void fail(struct stream *stream)
{
    const struct stream_handlers *handlers = stream->handlers;
    void *context = stream->context;

    stream_free(stream);
    if (handlers)
        handlers->on_gone(context);
}

/* Closing with input unread would reset the connection, and the peer might lose our last words. */
static void continue_closing(struct stream *stream)
{
    stream_consume(stream, unread_bytes(stream));
    if (stream->phase == PHASE_FLUSHING) {
        if (unsent_bytes(stream) > 0)
            return;
        if (stream->tls && !is_handshaking(stream) && SSL_shutdown(stream->tls) < 0)
            ERR_clear_error();
        shutdown(bufferevent_getfd(stream->channel), SHUT_WR);
        stream->phase = PHASE_LINGERING;
        stream->linger_until_ms = clock_now_ms() + LINGER_TOTAL_MS;
    }

    int64_t left_ms = stream->linger_until_ms - clock_now_ms();

    if (stream->input_ended || left_ms <= 0)
        stream_free(stream);
    else
        start_timer(stream->deadline, MIN(left_ms, LINGER_SILENCE_MS));
}

/* The stream may be gone afterwards, so this is the last thing that a callback does. */
static void report_change(struct stream *stream)
{
    if (stream->phase == PHASE_OPEN)
        stream->handlers->on_change(stream->context);
    else
        continue_closing(stream);
}

/* A socket that is not being read reports nothing, so it is polled. EV_CLOSED cannot do this job:
 * libevent 2.1 reports a reset only to readers and writers. */
static void start_watching(struct stream *stream)
{
    stream->watch_ms = FIRST_WATCH_MS;
    start_timer(stream->watch, stream->watch_ms);
}

static void on_watch(evutil_socket_t unused, short what, void *context)
{
    struct stream *stream = context;
    struct pollfd state = {.fd = bufferevent_getfd(stream->channel), .events = POLLRDHUP};

    (void)unused, (void)what;
    if (poll(&state, 1, 0) > 0 && (state.revents & (POLLERR | POLLHUP))) {
        fail(stream);
        return;
    }
    stream->watch_ms = MIN(2 * stream->watch_ms, LONGEST_WATCH_MS);
    start_timer(stream->watch, stream->watch_ms);
    if ((state.revents & POLLRDHUP) && !stream->hung_up) {
        stream->hung_up = true;
        report_change(stream);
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
static void read_more(struct stream *stream)
{
    struct evbuffer *input = bufferevent_get_input(stream->channel);
    struct evbuffer_iovec space;

    evbuffer_unfreeze(input, 0);
    if (evbuffer_reserve_space(input, READ_TURN_BYTES, &space, 1) == 1) {
        ssize_t len = recv(bufferevent_getfd(stream->channel), space.iov_base, READ_TURN_BYTES, 0);

        space.iov_len = (size_t)MAX(len, 0);
        evbuffer_commit_space(input, &space, 1);
    }
    evbuffer_freeze(input, 0);
}

static void on_read(struct bufferevent *channel, void *context)
{
    struct stream *stream = context;

    if (!stream->tls && unread_bytes(stream) >= LIBEVENT_READ_BYTES)
        read_more(stream);
    if (unread_bytes(stream) >= MAX_UNREAD_BYTES) {
        stream->input_full = true;
        bufferevent_disable(channel, EV_READ);
        start_watching(stream);
    }
    report_change(stream);
}

/* Over TLS, libevent writes all that it holds for as long as the peer keeps up, so it gets one
 * turn's worth at a time. Moving whole pieces copies nothing. */
static void refill(struct stream *stream)
{
    struct evbuffer *output = bufferevent_get_output(stream->channel);

    if (evbuffer_get_length(output) > 0)
        return;
    while (evbuffer_get_length(stream->queue) > 0 &&
           evbuffer_get_length(output) < WRITE_TURN_BYTES) {
        size_t piece = evbuffer_get_contiguous_space(stream->queue);

        evbuffer_remove_buffer(stream->queue, output, MAX(1, MIN(piece, WRITE_TURN_BYTES)));
    }
}

static void on_written(struct bufferevent *channel, void *context)
{
    struct stream *stream = context;

    (void)channel;
    refill(stream);
    if (unsent_bytes(stream) >= MAX_UNSENT_BYTES / 2)
        return;
    if (stream->backed_up || stream->phase == PHASE_FLUSHING) {
        stream->backed_up = false;
        report_change(stream);
    }
}

static bool failed_for_lack_of_tls(const struct stream *stream)
{
    unsigned long code = 0;

    if (!is_handshaking(stream))
        return false;
    while ((code = bufferevent_get_openssl_error(stream->channel)) != 0) {
        if (ERR_GET_REASON(code) == SSL_R_HTTP_REQUEST ||
            ERR_GET_REASON(code) == SSL_R_WRONG_VERSION_NUMBER)
            return true;
    }
    return false;
}

static void open_channel(struct stream *stream, struct event_base *loop, int fd, SSL_CTX *tls);

static bool fall_back_to_plain(struct stream *stream)
{
    int fd = fcntl(bufferevent_getfd(stream->channel), F_DUPFD_CLOEXEC, 0);

    if (fd < 0)
        return false;
    bufferevent_free(stream->channel);
    open_channel(stream, stream_loop(stream), fd, NULL);
    stream->lacks_tls = true;
    return true;
}

static void on_event(struct bufferevent *channel, short what, void *context)
{
    struct stream *stream = context;

    if (what == BEV_EVENT_CONNECTED) {
        /* Output that was queued during the handshake may be all that the stream waits for. */
        on_written(channel, stream);
    } else if (what == (BEV_EVENT_EOF | BEV_EVENT_READING) && !is_handshaking(stream)) {
        stream->input_ended = stream->hung_up = true;
        bufferevent_disable(channel, EV_READ);
        bufferevent_enable(channel, EV_WRITE); /* over TLS, libevent stopped that too */
        start_watching(stream);
        report_change(stream);
    } else if (failed_for_lack_of_tls(stream) && fall_back_to_plain(stream)) {
        report_change(stream);
    } else {
        fail(stream);
    }
}

/* Deferred callbacks run in the same turn, but outside libevent's TLS loops. That keeps input ahead
 * of its end, and keeps a refill from prolonging the write that asked for it. */
static void open_channel(struct stream *stream, struct event_base *loop, int fd, SSL_CTX *tls)
{
    int options = BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS;

    stream->tls = tls ? alloc_check(SSL_new(tls)) : NULL;
    stream->channel =
        alloc_check(tls ? bufferevent_openssl_socket_new(loop, fd, stream->tls,
                                                         BUFFEREVENT_SSL_ACCEPTING, options)
                        : bufferevent_socket_new(loop, fd, options));
    bufferevent_set_max_single_write(stream->channel, 2 * WRITE_TURN_BYTES);
    bufferevent_setcb(stream->channel, on_read, on_written, on_event, stream);
    bufferevent_enable(stream->channel, EV_READ);
}

void stream_group_init(struct stream_group *group)
{
    TAILQ_INIT(&group->streams);
    group->count = 0;
}

void stream_group_close_oldest(struct stream_group *group)
{
    fail(TAILQ_FIRST(&group->streams));
}

void stream_group_close(struct stream_group *group)
{
    while (group->count > 0)
        stream_group_close_oldest(group);
}

struct stream *stream_new(struct event_base *loop, struct stream_group *group, int fd, SSL_CTX *tls)
{
    struct stream *stream = alloc_zeroed(sizeof(*stream));

    stream->group = group;
    TAILQ_INSERT_TAIL(&group->streams, stream, link);
    group->count++;
    stream->queue = alloc_check(evbuffer_new());
    stream->wake = alloc_check(evtimer_new(loop, on_wake, stream));
    stream->watch = alloc_check(evtimer_new(loop, on_watch, stream));
    stream->deadline = alloc_check(evtimer_new(loop, on_deadline, stream));
    open_channel(stream, loop, fd, tls);
    return stream;
}

void stream_set_handlers(struct stream *stream, const struct stream_handlers *handlers,
                         void *context)
{
    stream->handlers = handlers;
    stream->context = context;
}

struct event_base *stream_loop(const struct stream *stream)
{
    return event_get_base(stream->wake);
}

void stream_set_stall_timeout(struct stream *stream, int64_t timeout_ms)
{
    struct timeval timeout = clock_timeval(timeout_ms);

    bufferevent_set_timeouts(stream->channel, NULL, timeout_ms > 0 ? &timeout : NULL);
}

void stream_wake(struct stream *stream)
{
    start_timer(stream->wake, 0);
}

struct bytes stream_peek(const struct stream *stream)
{
    struct evbuffer_iovec first = {0};

    if (unread_bytes(stream) == 0)
        return BYTES("");
    evbuffer_peek(bufferevent_get_input(stream->channel), -1, NULL, &first, 1);
    return (struct bytes){first.iov_base, first.iov_len};
}

void stream_consume(struct stream *stream, size_t len)
{
    evbuffer_drain(bufferevent_get_input(stream->channel), len);
    if (stream->input_full && !stream->input_ended && unread_bytes(stream) < MAX_UNREAD_BYTES / 2) {
        stream->input_full = false;
        evtimer_del(stream->watch);
        bufferevent_enable(stream->channel, EV_READ);
    }
}

bool stream_has_hung_up(const struct stream *stream)
{
    return stream->hung_up;
}

bool stream_is_exhausted(const struct stream *stream)
{
    return stream->input_ended && unread_bytes(stream) == 0;
}

bool stream_lacks_tls(const struct stream *stream)
{
    return stream->lacks_tls;
}

void stream_write(struct stream *stream, struct bytes bytes)
{
    if (bytes.len > 0 && evbuffer_add(stream->queue, bytes.data, bytes.len) < 0)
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
static void refer(struct stream *stream, struct bytes part, struct loan *loan)
{
    for (size_t at = 0, len = 0; at < part.len; at += len) {
        len = MIN(part.len - at, WRITE_TURN_BYTES);

        bool ends_loan = loan && at + len == part.len;

        if (evbuffer_add_reference(stream->queue, part.data + at, len, ends_loan ? end_loan : NULL,
                                   loan) < 0)
            alloc_check(NULL);
    }
}

void stream_lend(struct stream *stream, const struct bytes *parts, size_t part_count,
                 void (*release)(void *owner), void *owner)
{
    const struct bytes *last_long = NULL;

    for (size_t i = 0; i < part_count; i++) {
        if (parts[i].len >= TLS_RECORD_BYTES)
            last_long = &parts[i];
    }

    struct loan *loan = alloc_zeroed(sizeof(*loan));

    *loan = (struct loan){release, owner};
    for (size_t i = 0; i < part_count; i++) {
        if (parts[i].len < TLS_RECORD_BYTES)
            stream_write(stream, parts[i]);
        else
            refer(stream, parts[i], &parts[i] == last_long ? loan : NULL);
    }
    if (!last_long)
        end_loan(NULL, 0, loan);
}

/* The channel would first wait for the loop to call the socket writable, which costs a turn and
 * three system calls. Whatever fails here fails again there, where it is handled. */
static void write_at_once(struct stream *stream)
{
    size_t len = evbuffer_get_length(stream->queue);

    if (!stream->tls) {
        evbuffer_write_atmost(stream->queue, bufferevent_getfd(stream->channel), WRITE_TURN_BYTES);
    } else if (len <= TLS_RECORD_BYTES && !is_handshaking(stream)) {
        if (SSL_write(stream->tls, evbuffer_pullup(stream->queue, -1), (int)len) > 0)
            evbuffer_drain(stream->queue, len);
        else
            ERR_clear_error();
    }
}

void stream_flush(struct stream *stream)
{
    size_t queued = evbuffer_get_length(stream->queue);

    if (queued > 0 && queued == unsent_bytes(stream))
        write_at_once(stream);
    refill(stream);
    if (unsent_bytes(stream) >= MAX_UNSENT_BYTES)
        stream->backed_up = true;
}

bool stream_is_writable(const struct stream *stream)
{
    return !stream->backed_up;
}

void stream_finish(struct stream *stream, int64_t deadline_ms)
{
    stream_set_handlers(stream, NULL, NULL);
    stream->phase = PHASE_FLUSHING;
    stream_flush(stream);
    if (is_handshaking(stream))
        deadline_ms = LINGER_SILENCE_MS;
    if (deadline_ms > 0)
        start_timer(stream->deadline, deadline_ms);
    continue_closing(stream);
}
