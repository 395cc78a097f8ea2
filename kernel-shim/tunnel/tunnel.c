#include "kernel-shim/tunnel/tunnel.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernel-shim/tunnel/order.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/packet.h"

enum {
    READ_BYTES = 128 * KIB,
    FULL_BYTES = 1 * MIB,        /* unsent, past which nothing of ours is read */
    MAX_UNSENT_BYTES = 16 * MIB, /* only a peer that asks and never reads gets this far */
};

struct tunnel {
    const struct tunnel_handlers *handlers;
    void *context;
    int link;
    struct buffer in;
    struct buffer out;
    struct substreams substreams;
    struct order order; /* unused on the host */

    int packets;
    struct buffer undelivered; /* a packet for which that socket has no room yet */
    struct rights undelivered_rights;
};

struct tunnel *tunnel_new(int link, bool is_in_guest, const struct tunnel_handlers *handlers,
                          void *context)
{
    struct tunnel *tunnel = alloc_zeroed(sizeof(*tunnel));

    *tunnel =
        (struct tunnel){.handlers = handlers, .context = context, .link = link, .packets = -1};
    substreams_init(&tunnel->substreams, is_in_guest);
    return tunnel;
}

void tunnel_free(struct tunnel *tunnel)
{
    if (!tunnel)
        return;
    fd_close(&tunnel->link);
    fd_close(&tunnel->packets);
    buffer_clear(&tunnel->in);
    buffer_clear(&tunnel->out);
    buffer_clear(&tunnel->undelivered);
    rights_close(&tunnel->undelivered_rights);
    substreams_clear(&tunnel->substreams);
    order_clear(&tunnel->order);
    free(tunnel);
}

void tunnel_use_packets(struct tunnel *tunnel, int socket)
{
    tunnel->packets = socket;
}

void tunnel_send_note(struct tunnel *tunnel, enum tunnel_frame_type type, struct bytes body)
{
    tunnel_frame_write(&tunnel->out, (struct tunnel_frame){.type = type, .body = body});
}

int tunnel_listen(uint16_t port)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return -1;
    return fd_take(&fd);
}

void tunnel_forward(struct tunnel *tunnel, int listener, uint16_t port)
{
    for (size_t i = 0; i < SUBSTREAMS_MAX; i++) {
        int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

        if (connection < 0)
            return;
        substreams_forward(&tunnel->substreams, connection, port, &tunnel->out);
    }
}

int tunnel_terminal(const struct tunnel *tunnel, int64_t process)
{
    const struct substream *each;

    TAILQ_FOREACH (each, &tunnel->substreams.all, entry) {
        if (each->kind == SUBSTREAM_TERMINAL && each->process == process)
            return each->fd;
    }
    return -1;
}

static bool is_in_guest(const struct tunnel *tunnel)
{
    return tunnel->substreams.is_in_guest;
}

static bool has_room(const struct tunnel *tunnel)
{
    return tunnel->out.len + tunnel->order.output.len + tunnel->order.rest.len < FULL_BYTES;
}

/* Output must flow while the rest waits for it, and its windows bound it. */
static bool may_read(const struct tunnel *tunnel, const struct substream *substream)
{
    if (substream_is_output(substream))
        return tunnel->out.len + tunnel->order.output.len < FULL_BYTES;
    return has_room(tunnel) && !tunnel->order.is_rest_marked;
}

static bool deliver(struct tunnel *tunnel, struct error *err)
{
    if (tunnel->undelivered.len > 0 &&
        !packet_send_text(tunnel->packets, buffer_bytes(&tunnel->undelivered),
                          &tunnel->undelivered_rights, err))
        return err->errnum == EAGAIN;
    buffer_clear(&tunnel->undelivered);
    rights_close(&tunnel->undelivered_rights);
    return true;
}

static bool take_packet(struct tunnel *tunnel, const struct tunnel_frame *frame, struct error *err)
{
    uint32_t ids[RIGHTS_MAX];
    size_t count = frame->argument;
    struct rights *rights = &tunnel->undelivered_rights;

    if (count > RIGHTS_MAX || frame->body.len <= count * sizeof(*ids) ||
        frame->body.len - count * sizeof(*ids) > PACKET_MAX_BYTES)
        return error_set(err, ERROR_INVALID, "a packet is malformed");

    struct bytes text = bytes_slice(frame->body, count * sizeof(*ids), frame->body.len);
    if (tunnel->handlers->intercept && tunnel->handlers->intercept(text, tunnel->context))
        return true;
    memcpy(ids, frame->body.data, count * sizeof(*ids));
    if (is_in_guest(tunnel))
        order_note_owner(&tunnel->substreams, text, ids, count);
    for (size_t i = 0; i < count; i++) {
        int fd = substreams_import(&tunnel->substreams, ids[i]);

        if (fd >= 0)
            rights->fds[rights->count++] = fd;
    }
    buffer_append(&tunnel->undelivered, text);
    return deliver(tunnel, err);
}

static bool take_frame(struct tunnel *tunnel, const struct tunnel_frame *frame, struct error *err)
{
    if (frame->type >= TUNNEL_HELLO)
        return tunnel->handlers->on_note(frame, tunnel->context, err);
    if (frame->type == TUNNEL_PACKET)
        return take_packet(tunnel, frame, err);
    if (frame->type == TUNNEL_OPEN)
        return substreams_accept(&tunnel->substreams, frame, &tunnel->out, err);

    /* One that is over here may not be there yet. */
    struct substream *substream = substreams_find(&tunnel->substreams, frame->substream);
    return !substream || substream_take(substream, frame, &tunnel->out, err);
}

static bool take_frames(struct tunnel *tunnel, struct error *err)
{
    struct bytes input = buffer_bytes(&tunnel->in);
    struct tunnel_frame frame;

    while (tunnel->undelivered.len == 0) {
        if (!tunnel_frame_read(&input, &frame, err))
            return false;
        if (frame.type == 0)
            break;
        if (!take_frame(tunnel, &frame, err))
            return false;
    }
    if (input.len < tunnel->in.len)
        buffer_drop(&tunnel->in, tunnel->in.len - input.len);
    return true;
}

static bool read_link(struct tunnel *tunnel, struct error *err)
{
    char chunk[READ_BYTES];
    ssize_t len = read(tunnel->link, chunk, sizeof(chunk));

    if (len > 0)
        buffer_append(&tunnel->in, (struct bytes){chunk, (size_t)len});
    return len > 0 || (len < 0 && errno == EAGAIN) ||
           error_set(err, ERROR_FAILED, "the link has closed");
}

static bool write_link(struct tunnel *tunnel, struct error *err)
{
    struct buffer *out = &tunnel->out;
    size_t done = 0;
    ssize_t len = 1;

    while (done < out->len && (len = write(tunnel->link, out->data + done, out->len - done)) > 0)
        done += (size_t)len;
    if (len < 0 && errno != EAGAIN)
        return error_set(err, ERROR_FAILED, "the link has closed");
    if (done > 0)
        buffer_drop(out, done);
    return out->len <= MAX_UNSENT_BYTES || error_set(err, ERROR_FAILED, "the peer does not read");
}

static void send_packet(struct tunnel *tunnel, struct buffer *text, struct rights *rights)
{
    AUTO_BUFFER struct buffer body = {0};
    struct buffer *place = &tunnel->out;
    uint32_t ids[RIGHTS_MAX] = {0};

    for (size_t i = 0; i < rights->count; i++)
        ids[i] = substreams_export(&tunnel->substreams, fd_take(&rights->fds[i]), &tunnel->out);
    if (tunnel->handlers->amend)
        tunnel->handlers->amend(text, tunnel->context);
    if (is_in_guest(tunnel)) {
        order_note_owner(&tunnel->substreams, buffer_bytes(text), ids, rights->count);
        place = order_place_event(&tunnel->order, &tunnel->substreams, buffer_bytes(text));
    }
    buffer_append(&body, (struct bytes){(const char *)ids, rights->count * sizeof(*ids)});
    buffer_append(&body, buffer_bytes(text));
    tunnel_frame_write(place, (struct tunnel_frame){TUNNEL_PACKET, 0, (uint32_t)rights->count,
                                                    buffer_bytes(&body)});
}

static bool read_packets(struct tunnel *tunnel, struct error *err)
{
    do {
        CLEANUP(rights_close) struct rights rights = {0};
        AUTO_BUFFER struct buffer text = {0};

        if (!packet_receive_text(tunnel->packets, &text, &rights, err))
            return err->errnum == EAGAIN || err->errnum == 0 || err->errnum == EMSGSIZE;
        send_packet(tunnel, &text, &rights);
    } while (has_room(tunnel));
    return true;
}

static void serve_substreams(struct tunnel *tunnel)
{
    struct order *order = &tunnel->order;
    struct substream *each;

    TAILQ_FOREACH (each, &tunnel->substreams.all, entry) {
        struct buffer *place = !is_in_guest(tunnel)        ? &tunnel->out
                               : substream_is_output(each) ? &order->output
                                                           : &order->rest;

        if ((each->ready & ~POLLOUT) && may_read(tunnel, each))
            substream_read(each, place);
        if (each->ready)
            substream_write(each, &tunnel->out);
        each->ready = 0;
    }
}

static void release_in_order(struct tunnel *tunnel)
{
    struct buffer *released = &tunnel->order.output;

    order_release(&tunnel->order, &tunnel->substreams);
    if (released->len == 0)
        return;
    if (tunnel->handlers->before_sending)
        tunnel->handlers->before_sending(tunnel->context);
    buffer_append(&tunnel->out, buffer_bytes(released));
    buffer_drop(released, released->len);
}

enum {
    LINK,
    PACKETS,
    OWN_COUNT
};

static struct pollfd interest(int fd, bool reads, bool writes)
{
    return (struct pollfd){fd, (short)((reads ? POLLIN : 0) | (writes ? POLLOUT : 0)), 0};
}

static void await(struct tunnel *tunnel, short ready[OWN_COUNT], struct pollfd *others,
                  size_t count, int timeout_ms)
{
    AUTO_FREE struct pollfd *all =
        alloc_resize(NULL, OWN_COUNT + count + tunnel->substreams.count, sizeof(*all));
    bool is_stuck = tunnel->undelivered.len > 0;
    struct substream *each;
    size_t total = OWN_COUNT;

    all[LINK] = interest(tunnel->link, !is_stuck, tunnel->out.len > 0);
    all[PACKETS] = interest(tunnel->packets, has_room(tunnel), is_stuck);
    for (size_t i = 0; i < count; i++)
        all[total++] = (struct pollfd){others[i].fd, others[i].events, 0};
    TAILQ_FOREACH (each, &tunnel->substreams.all, entry)
        all[total++] = substream_interest(each, may_read(tunnel, each));
    poll(all, total, timeout_ms);

    for (total = 0; total < OWN_COUNT; total++)
        ready[total] = all[total].revents;
    for (size_t i = 0; i < count; i++)
        others[i].revents = all[total++].revents;
    TAILQ_FOREACH (each, &tunnel->substreams.all, entry)
        each->ready = all[total++].revents;
}

bool tunnel_turn(struct tunnel *tunnel, struct pollfd *others, size_t count, int timeout_ms,
                 struct error *err)
{
    short ready[OWN_COUNT];

    await(tunnel, ready, others, count, timeout_ms);

    /* Packets first, so that a terminal has its new size before what is typed next. */
    if ((ready[PACKETS] & ~POLLOUT) && !read_packets(tunnel, err))
        return false;
    serve_substreams(tunnel);
    if (((ready[LINK] & ~POLLOUT) && !read_link(tunnel, err)) || !deliver(tunnel, err) ||
        !take_frames(tunnel, err))
        return false;
    release_in_order(tunnel);
    substreams_sweep(&tunnel->substreams);
    return write_link(tunnel, err);
}
