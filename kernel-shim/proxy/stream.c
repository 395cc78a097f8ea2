#include "kernel-shim/proxy/stream.h"

#include <errno.h>
#include <openssl/err.h>
#include <sys/socket.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

enum {
    READ_BYTES = 16 * 1024 /* the most that a TLS record holds */
};

void proxy_stream_init(struct proxy_stream *stream, struct event_base *base, int fd,
                       event_callback_fn ready, void *owner)
{
    *stream = (struct proxy_stream){
        .fd = fd,
        .readable = alloc_check(event_new(base, fd, EV_READ | EV_PERSIST, ready, owner)),
        .writable = alloc_check(event_new(base, fd, EV_WRITE | EV_PERSIST, ready, owner))};
}

void proxy_stream_use_tls(struct proxy_stream *stream, SSL *tls)
{
    BIO *socket = alloc_check(BIO_new_socket(stream->fd, BIO_NOCLOSE));

    stream->tls = tls;
    SSL_set_bio(tls, socket, socket);
}

enum outcome {
    BLOCKED,
    CLOSED,
    FAILED,
};

static enum outcome fail(struct proxy_stream *stream, const char *what, const char *why)
{
    if (!stream->failure.message[0])
        error_set(&stream->failure, ERROR_UNAVAILABLE, "%s%s", what, why ?: "unknown");
    return FAILED;
}

static enum outcome judge_tls(struct proxy_stream *stream, int result)
{
    int kind = SSL_get_error(stream->tls, result);
    long verdict = SSL_get_verify_result(stream->tls);

    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE) {
        stream->wanted |= kind == SSL_ERROR_WANT_READ ? EV_READ : EV_WRITE;
        return BLOCKED;
    }
    if (verdict != X509_V_OK)
        return fail(stream,
                    "its certificate is not trusted: ", X509_verify_cert_error_string(verdict));
    if (kind == SSL_ERROR_ZERO_RETURN)
        return CLOSED;
    return kind == SSL_ERROR_SYSCALL
               ? fail(stream, "", strerror(errno))
               : fail(stream, "TLS failed: ", ERR_reason_error_string(ERR_peek_error()));
}

/* For a call that moved nothing. Without TLS, it can lack only `event`. */
static enum outcome judge(struct proxy_stream *stream, ssize_t result, int event)
{
    if (stream->tls)
        return judge_tls(stream, (int)result);
    if (result == 0)
        return CLOSED;
    if (errno != EAGAIN && errno != EINTR)
        return fail(stream, "", strerror(errno));
    stream->wanted |= event;
    return BLOCKED;
}

bool proxy_stream_read(struct proxy_stream *stream)
{
    char data[READ_BYTES];

    if (stream->has_ended || stream->in.len > 0)
        return false;
    ERR_clear_error();

    ssize_t len = stream->tls ? SSL_read(stream->tls, data, sizeof(data))
                              : recv(stream->fd, data, sizeof(data), 0);
    if (len > 0) {
        buffer_append(&stream->in, (struct bytes){data, (size_t)len});
        return true;
    }

    enum outcome outcome = judge(stream, len, EV_READ);
    stream->has_ended = outcome != BLOCKED;
    stream->has_failed = outcome == FAILED;
    return stream->has_ended;
}

bool proxy_stream_write(struct proxy_stream *stream)
{
    struct buffer *out = &stream->out;

    if (out->len == 0)
        return false;
    if (stream->is_discarding || stream->has_failed) {
        buffer_clear(out);
        return true;
    }

    /* Reading leads the handshake, and so is what learns of its failure. */
    if (stream->tls && !SSL_is_init_finished(stream->tls))
        return false;
    ERR_clear_error();

    ssize_t len = stream->tls ? SSL_write(stream->tls, out->data, (int)out->len)
                              : send(stream->fd, out->data, out->len, MSG_NOSIGNAL);
    if (len <= 0)
        return stream->is_discarding = judge(stream, len, EV_WRITE) != BLOCKED;
    buffer_drop(out, (size_t)len);
    if (out->len == 0)
        buffer_clear(out);
    return true;
}

static void watch(struct event *event, bool is_wanted)
{
    if (event && is_wanted)
        event_add(event, NULL);
    else if (event)
        event_del(event);
}

void proxy_stream_wait(struct proxy_stream *stream)
{
    watch(stream->readable, stream->wanted & EV_READ);
    watch(stream->writable, stream->wanted & EV_WRITE);
}

void proxy_stream_shut(struct proxy_stream *stream, bool is_whole)
{
    if (stream->tls && is_whole && !stream->has_failed && !stream->is_discarding)
        SSL_shutdown(stream->tls);
    SSL_free(TAKE(stream->tls));
    shutdown(stream->fd, SHUT_WR);
    stream->is_discarding = true;
}

void proxy_stream_clear(struct proxy_stream *stream)
{
    if (stream->readable) {
        event_free(TAKE(stream->readable));
        event_free(TAKE(stream->writable));
    }
    SSL_free(TAKE(stream->tls));
    fd_close(&stream->fd);
    buffer_clear(&stream->in);
    buffer_clear(&stream->out);
    stream->has_ended = stream->is_discarding = true;
}
