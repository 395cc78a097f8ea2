#include "kernel-shim/tunnel/substream.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

enum {
    CHUNK_BYTES = 64 * KIB,
    TERMINAL_BYTES = 256 * KIB, /* more than one holds, which Linux does not tell */
};

struct substream *substream_new(uint32_t id, enum substream_kind kind, bool is_in_guest, int fd,
                                int far_end)
{
    struct substream *substream = alloc_zeroed(sizeof(*substream));
    bool goes_in = kind != SUBSTREAM_OUTPUT && kind != SUBSTREAM_PAIR;
    bool goes_out = kind != SUBSTREAM_INPUT;

    *substream = (struct substream){.id = id,
                                    .kind = kind,
                                    .is_in_guest = is_in_guest,
                                    .fd = fd,
                                    .far_end = far_end,
                                    .reads = is_in_guest ? goes_out : goes_in,
                                    .writes = is_in_guest ? goes_in : goes_out};
    return substream;
}

void substream_free(struct substream *substream)
{
    fd_close(&substream->fd);
    fd_close(&substream->far_end);
    buffer_clear(&substream->unwritten);
    free(substream);
}

bool substream_is_output(const struct substream *substream)
{
    return substream->kind == SUBSTREAM_OUTPUT || substream->kind == SUBSTREAM_TERMINAL;
}

static bool is_master(const struct substream *substream)
{
    return substream->kind == SUBSTREAM_TERMINAL && substream->is_in_guest;
}

static size_t room(const struct substream *substream)
{
    return substream->reads && substream->kind != SUBSTREAM_PAIR
               ? SUBSTREAM_WINDOW_BYTES - (size_t)(substream->sent - substream->credited)
               : 0;
}

struct pollfd substream_interest(const struct substream *substream, bool may_read)
{
    int events = (may_read && room(substream) > 0 ? POLLIN : 0) |
                 (substream->unwritten.len > 0 ? POLLOUT : 0);
    bool awaits_hangup = substream->writes && !substream->reads && !is_master(substream);

    return (struct pollfd){events || awaits_hangup ? substream->fd : -1, (short)events, 0};
}

static void tell(const struct substream *substream, enum tunnel_frame_type type, size_t argument,
                 struct buffer *out)
{
    tunnel_frame_write(out, (struct tunnel_frame){type, substream->id, (uint32_t)argument, {0}});
}

void substream_read(struct substream *substream, struct buffer *out)
{
    char chunk[CHUNK_BYTES];

    for (size_t wanted; (wanted = MIN(room(substream), sizeof(chunk))) > 0;) {
        ssize_t len = read(substream->fd, chunk, wanted);

        if (len <= 0) {
            substream->mark = MIN(substream->mark, substream->sent);
            substream->reads = len < 0 && errno == EAGAIN;
            if (!substream->reads)
                tell(substream, TUNNEL_END, len < 0 && substream->kind == SUBSTREAM_TCP, out);
            return;
        }
        substream->sent += (size_t)len;
        tunnel_frame_write(
            out, (struct tunnel_frame){TUNNEL_DATA, substream->id, 0, {chunk, (size_t)len}});
        if ((size_t)len < wanted && substream->sent >= substream->mark)
            return;
    }
}

static void stop_reading(struct substream *substream)
{
    substream->reads = false;
    substream->credited = substream->sent;
}

static void pass_end_on(struct substream *substream, struct buffer *out)
{
    substream->writes = false;
    if (substream->was_reset) {
        setsockopt(substream->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    } else if (!is_master(substream)) {
        shutdown(substream->fd, SHUT_WR);
        return;
    }

    /* Only closing it resets a connection, or hangs a terminal up. */
    if (substream->reads)
        tell(substream, TUNNEL_END, substream->was_reset, out);
    stop_reading(substream);
}

void substream_write(struct substream *substream, struct buffer *out)
{
    struct buffer *unwritten = &substream->unwritten;
    bool has_hung_up = substream->ready & (POLLHUP | POLLERR);
    ssize_t len = (ssize_t)unwritten->len;

    if (!substream->writes)
        return;

    /* A master that has no slave takes nothing, but to close it would signal its session. */
    bool discards = is_master(substream) && (has_hung_up || !substream->reads);
    if (len > 0 && !discards)
        len = write(substream->fd, unwritten->data, unwritten->len);
    if (!discards && ((len < 0 && errno != EAGAIN) || (has_hung_up && !substream->reads))) {
        substream->writes = false;
        buffer_clear(unwritten);
        tell(substream, TUNNEL_REFUSE, 0, out);
        return;
    }
    if (len > 0) {
        buffer_drop(unwritten, (size_t)len);
        substream->uncredited += (size_t)len;
    }

    /* The guest may be waiting for output to pass its mark. */
    if (substream->uncredited > (substream_is_output(substream) ? 0 : SUBSTREAM_WINDOW_BYTES / 4)) {
        tell(substream, TUNNEL_CREDIT, substream->uncredited, out);
        substream->uncredited = 0;
    }
    if (substream->has_end && unwritten->len == 0)
        pass_end_on(substream, out);
}

bool substream_take(struct substream *substream, const struct tunnel_frame *frame,
                    struct buffer *out, struct error *err)
{
    size_t held = substream->unwritten.len + substream->uncredited;

    if (frame->type == TUNNEL_REFUSE) {
        if (substream->kind == SUBSTREAM_SOCKET)
            shutdown(substream->fd, SHUT_RD);
        stop_reading(substream);
    } else if (frame->type == TUNNEL_CREDIT) {
        substream->credited = MIN(substream->credited + frame->argument, substream->sent);
    } else if (!substream->writes || substream->has_end) {
        return true;
    } else if (frame->type == TUNNEL_END) {
        substream->has_end = true;
        substream->was_reset = frame->argument == 1 && substream->kind == SUBSTREAM_TCP;
    } else if (substream->kind != SUBSTREAM_PAIR &&
               held + frame->body.len <= SUBSTREAM_WINDOW_BYTES) {
        buffer_append(&substream->unwritten, frame->body);
    } else {
        return error_set(err, ERROR_INVALID, "a substream has passed its window");
    }
    substream_write(substream, out);
    return true;
}

void substream_mark(struct substream *substream)
{
    int waiting = TERMINAL_BYTES;

    if (!substream->reads ||
        (!is_master(substream) && ioctl(substream->fd, FIONREAD, &waiting) < 0))
        waiting = 0;
    substream->mark = substream->sent + (size_t)waiting;
}

bool substream_has_passed_mark(const struct substream *substream)
{
    return substream->credited >= (substream->reads ? substream->mark : substream->sent);
}

bool substream_is_over(const struct substream *substream)
{
    return !substream->reads && !substream->writes &&
           (!substream->is_in_guest || !substream_is_output(substream) ||
            substream_has_passed_mark(substream));
}
