#include "sessions/sandbox/port_call.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/watch.h"

struct port_call {
    int socket;
    void (*on_change)(void *context);
    void *context;

    struct watch *writable;
    struct buffer unsent;
    bool is_closed;

    struct watch *readable;
    struct buffer input;
    size_t read_bytes; /* of the input */
    bool wants_input;
    bool has_ended;
};

static void on_readable(void *context)
{
    struct port_call *call = context;
    char data[2 * PORT_MAX_FRAME_BYTES];

    if (!call->wants_input) {
        watch_pause(call->readable);
        return;
    }

    ssize_t len = recv(call->socket, data, sizeof(data), 0);

    if (len < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (len > 0)
        buffer_append(&call->input, (struct bytes){data, (size_t)len});
    call->has_ended = len <= 0;
    call->wants_input = false;
    call->on_change(call->context);
}

static void flush(struct port_call *call)
{
    ssize_t len = send(call->socket, call->unsent.data, call->unsent.len, MSG_NOSIGNAL);

    call->is_closed = len < 0 && errno != EAGAIN && errno != EINTR;
    if (call->is_closed || len == (ssize_t)call->unsent.len) {
        buffer_clear(&call->unsent);
        watch_pause(call->writable);
        return;
    }
    if (len > 0)
        buffer_drop(&call->unsent, (size_t)len);
    watch_resume(call->writable);
}

static void on_writable(void *context)
{
    struct port_call *call = context;

    flush(call);
    if (port_call_is_writable(call))
        call->on_change(call->context);
}

struct port_call *port_call_new(struct event_base *loop, struct shim *shim,
                                struct frame_header request, void (*on_change)(void *context),
                                void *context, struct error *err)
{
    int pair[2];

    if (!shim_takes_descriptors(shim)) {
        error_set(err, ERROR_UNAVAILABLE, "too many requests wait for the session's shim");
        return NULL;
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0) {
        error_errno(err, "make a socket pair");
        return NULL;
    }
    shim_send(shim, (struct frame){.header = request}, &(struct rights){{pair[1]}, 1});

    struct port_call *call = alloc_zeroed(sizeof(*call));
    *call = (struct port_call){.socket = pair[0],
                               .on_change = on_change,
                               .context = context,
                               .writable = watch_writable(loop, pair[0], on_writable, call),
                               .readable = watch_readable(loop, pair[0], on_readable, call),
                               .wants_input = true};
    watch_pause(call->writable);
    return call;
}

void port_call_free(struct port_call *call)
{
    if (!call)
        return;
    watch_free(call->writable);
    watch_free(call->readable);
    fd_close(&call->socket);
    buffer_clear(&call->unsent);
    buffer_clear(&call->input);
    free(call);
}

void port_call_write(struct port_call *call, struct bytes bytes)
{
    bool was_writable = port_call_is_writable(call);

    if (call->is_closed)
        return;
    buffer_append(&call->unsent, bytes);
    if (was_writable)
        flush(call);
}

bool port_call_is_writable(const struct port_call *call)
{
    return call->unsent.len == 0;
}

bool port_call_is_closed(const struct port_call *call)
{
    return call->is_closed || call->has_ended;
}

bool port_call_read(struct port_call *call, struct port_frame *frame)
{
    struct bytes rest = bytes_slice(buffer_bytes(&call->input), call->read_bytes, call->input.len);
    bool is_sound = port_frame_read(&rest, frame, &(struct error){0});

    call->read_bytes = call->input.len - rest.len;
    if (!is_sound || (frame->type == 0 && call->has_ended))
        *frame = (struct port_frame){PORT_FRAME_FAILURE, PORT_SHIM_LOST, 0, BYTES("")};
    if (frame->type != 0)
        return true;
    if (rest.len == 0)
        buffer_clear(&call->input);
    else
        buffer_drop(&call->input, call->read_bytes);
    call->read_bytes = 0;
    call->wants_input = true;
    watch_resume(call->readable);
    return false;
}
