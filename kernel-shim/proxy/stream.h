#pragma once

#include <event2/event.h>
#include <openssl/ssl.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* A socket that does not block, with or without TLS. Its owner reads and writes until neither
 * moves anything, and then waits. */
struct proxy_stream {
    struct buffer in;  /* the owner takes from the front */
    struct buffer out; /* the owner appends */
    bool has_ended;    /* nothing more will be read */
    bool has_failed;   /* and this is why: */
    struct error failure;
    bool is_discarding; /* nothing more can be written */

    int fd;
    SSL *tls;
    int wanted; /* the events that the latest calls lacked */
    struct event *readable;
    struct event *writable;
};

/* Takes `fd`. */
void proxy_stream_init(struct proxy_stream *stream, struct event_base *base, int fd,
                       event_callback_fn ready, void *owner);

/* Takes `tls`, whose handshake is then part of reading. Nothing may have been read yet. */
void proxy_stream_use_tls(struct proxy_stream *stream, SSL *tls);

/* Each returns whether anything has changed. The first reads only while `in` is empty. */
bool proxy_stream_read(struct proxy_stream *stream);
bool proxy_stream_write(struct proxy_stream *stream);

/* Has `ready` run once the calls that found nothing to do are worth repeating. */
void proxy_stream_wait(struct proxy_stream *stream);

/* Sends no more, and says so in TLS too if what was sent `is_whole`. Reading goes on. */
void proxy_stream_shut(struct proxy_stream *stream, bool is_whole);

/* Closes it. It may be cleared again, and then counts as ended. */
void proxy_stream_clear(struct proxy_stream *stream);
