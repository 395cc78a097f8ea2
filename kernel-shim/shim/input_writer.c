#include "kernel-shim/shim/input_writer.h"

#include <errno.h>
#include <event2/buffer.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/watch.h"
#include "protocol/ipc/control.h"

struct input_writer {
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
    struct input_writer *writer = context;

    if (evbuffer_get_length(writer->waiting) > 0) {
        int len = evbuffer_write(writer->waiting, writer->fd);

        if (len > 0)
            writer->on_taken((size_t)len, writer->context);
        else if (errno != EAGAIN)
            input_writer_abandon(writer);
    } else if (writer->finished) {
        input_writer_abandon(writer);
    } else {
        watch_pause(writer->watch);
    }
}

struct input_writer *input_writer_new(struct event_base *loop,
                                      void (*on_taken)(size_t len, void *context), void *context)
{
    struct input_writer *writer = alloc_zeroed(sizeof(*writer));

    writer->loop = loop;
    writer->on_taken = on_taken;
    writer->context = context;
    writer->waiting = alloc_check(evbuffer_new());
    writer->fd = -1;
    return writer;
}

void input_writer_free(struct input_writer *writer)
{
    if (!writer)
        return;
    watch_free(writer->watch);
    fd_close(&writer->fd);
    evbuffer_free(writer->waiting);
    free(writer);
}

void input_writer_open(struct input_writer *writer, int fd)
{
    writer->fd = fd;
    writer->watch = watch_writable(writer->loop, fd, on_writable, writer);
}

void input_writer_add(struct input_writer *writer, struct bytes bytes)
{
    if (bytes.len == 0)
        return;
    if (writer->finished ||
        evbuffer_get_length(writer->waiting) + bytes.len > CONTROL_MAX_INPUT_BYTES ||
        evbuffer_add(writer->waiting, bytes.data, bytes.len) < 0) {
        input_writer_finish(writer);
        writer->on_taken(bytes.len, writer->context);
    } else if (writer->watch) {
        watch_resume(writer->watch);
    }
}

void input_writer_finish(struct input_writer *writer)
{
    writer->finished = true;
    if (writer->watch)
        watch_resume(writer->watch);
}

void input_writer_abandon(struct input_writer *writer)
{
    size_t dropped = evbuffer_get_length(writer->waiting);

    writer->finished = true;
    watch_free(TAKE(writer->watch));
    fd_close(&writer->fd);
    evbuffer_drain(writer->waiting, dropped);
    if (dropped > 0)
        writer->on_taken(dropped, writer->context);
}
