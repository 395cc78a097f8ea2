#include "kernel-shim/shim/feed.h"

#include <errno.h>
#include <event2/buffer.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/watch.h"
#include "protocol/ipc/control.h"

struct feed {
    struct event_base *loop;
    void (*on_taken)(size_t len, void *context);
    void *context;
    struct evbuffer *waiting;
    int fd;
    struct watch *watch;
    bool finished;
};

static void on_writable(void *context)
{
    struct feed *feed = context;

    if (evbuffer_get_length(feed->waiting) > 0) {
        int len = evbuffer_write(feed->waiting, feed->fd);

        if (len > 0)
            feed->on_taken((size_t)len, feed->context);
        else if (errno != EAGAIN)
            feed_abandon(feed);
    } else if (feed->finished) {
        feed_abandon(feed);
    } else {
        watch_pause(feed->watch);
    }
}

struct feed *feed_new(struct event_base *loop, void (*on_taken)(size_t len, void *context),
                      void *context)
{
    struct feed *feed = alloc_zeroed(sizeof(*feed));

    feed->loop = loop;
    feed->on_taken = on_taken;
    feed->context = context;
    feed->waiting = alloc_check(evbuffer_new());
    feed->fd = -1;
    return feed;
}

void feed_free(struct feed *feed)
{
    if (!feed)
        return;
    watch_free(feed->watch);
    fd_close(&feed->fd);
    evbuffer_free(feed->waiting);
    free(feed);
}

void feed_open(struct feed *feed, int fd)
{
    feed->fd = fd;
    feed->watch = watch_writable(feed->loop, fd, on_writable, feed);
}

void feed_add(struct feed *feed, struct bytes bytes)
{
    if (bytes.len == 0)
        return;
    if (feed->finished ||
        evbuffer_get_length(feed->waiting) + bytes.len > CONTROL_MAX_INPUT_BYTES ||
        evbuffer_add(feed->waiting, bytes.data, bytes.len) < 0) {
        feed_finish(feed);
        feed->on_taken(bytes.len, feed->context);
    } else if (feed->watch) {
        watch_resume(feed->watch);
    }
}

void feed_finish(struct feed *feed)
{
    feed->finished = true;
    if (feed->watch)
        watch_resume(feed->watch);
}

void feed_abandon(struct feed *feed)
{
    size_t dropped = evbuffer_get_length(feed->waiting);

    feed->finished = true;
    watch_free(TAKE(feed->watch));
    fd_close(&feed->fd);
    evbuffer_drain(feed->waiting, dropped);
    if (dropped > 0)
        feed->on_taken(dropped, feed->context);
}
