#include "kernel-shim/tunnel/substreams.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/base/fd.h"
#include "protocol/egress/control.h"

enum {
    PORT_SHIFT = 16
};

void substreams_init(struct substreams *substreams, bool is_in_guest)
{
    *substreams = (struct substreams){.is_in_guest = is_in_guest, .last_id = is_in_guest ? 0 : 1};
    TAILQ_INIT(&substreams->all);
}

static void drop(struct substreams *substreams, struct substream *substream)
{
    TAILQ_REMOVE(&substreams->all, substream, entry);
    substreams->count--;
    substream_free(substream);
}

static void drop_each(struct substreams *substreams, bool only_if_over)
{
    for (struct substream *each = TAILQ_FIRST(&substreams->all), *next; each; each = next) {
        next = TAILQ_NEXT(each, entry);
        if (!only_if_over || substream_is_over(each))
            drop(substreams, each);
    }
}

void substreams_clear(struct substreams *substreams)
{
    drop_each(substreams, false);
}

void substreams_sweep(struct substreams *substreams)
{
    drop_each(substreams, true);
}

struct substream *substreams_find(const struct substreams *substreams, uint32_t id)
{
    struct substream *each = TAILQ_FIRST(&substreams->all);

    while (each && each->id != id)
        each = TAILQ_NEXT(each, entry);
    return each;
}

/* Takes over both descriptors, whatever the result. */
static bool add(struct substreams *substreams, uint32_t id, enum substream_kind kind, int fd,
                int far_end)
{
    struct substream *substream = substream_new(id, kind, substreams->is_in_guest, fd, far_end);

    if (fd < 0 || substreams->count == SUBSTREAMS_MAX ||
        (kind != SUBSTREAM_PAIR && !fd_set_nonblocking(fd, &(struct error){0}))) {
        substream_free(substream);
        return false;
    }
    if (kind == SUBSTREAM_TCP)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    TAILQ_INSERT_TAIL(&substreams->all, substream, entry);
    substreams->count++;
    return true;
}

static uint32_t open_own(struct substreams *substreams, enum substream_kind kind, int fd,
                         uint16_t port, struct buffer *out)
{
    do
        substreams->last_id += 2;
    while (substreams->last_id == 0 || substreams_find(substreams, substreams->last_id));

    uint32_t id = substreams->last_id;
    if (!add(substreams, id, kind, fd, -1))
        return 0;
    tunnel_frame_write(
        out, (struct tunnel_frame){TUNNEL_OPEN, id, kind | (uint32_t)port << PORT_SHIFT, {0}});
    return id;
}

/* The first end of a pair leaves its id for the second to find. */
static uint32_t export_pair(struct substreams *substreams, int fd, struct buffer *out)
{
    uint32_t id;

    if (recv(fd, &id, sizeof(id), MSG_DONTWAIT) == sizeof(id)) {
        struct substream *first = substreams_find(substreams, id);

        if (first && first->kind == SUBSTREAM_PAIR)
            drop(substreams, first);
        close(fd);
        return id;
    }
    id = open_own(substreams, SUBSTREAM_PAIR, fd, 0, out);
    if (id != 0)
        send(fd, &id, sizeof(id), MSG_DONTWAIT | MSG_NOSIGNAL);
    return id;
}

uint32_t substreams_export(struct substreams *substreams, int fd, struct buffer *out)
{
    int type;

    if (substreams->is_in_guest)
        return open_own(substreams, SUBSTREAM_TERMINAL, fd, 0, out);
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)}) < 0) {
        bool is_input = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY;

        return open_own(substreams, is_input ? SUBSTREAM_INPUT : SUBSTREAM_OUTPUT, fd, 0, out);
    }
    return type == SOCK_SEQPACKET ? export_pair(substreams, fd, out)
                                  : open_own(substreams, SUBSTREAM_SOCKET, fd, 0, out);
}

int substreams_import(struct substreams *substreams, uint32_t id)
{
    struct substream *substream = substreams_find(substreams, id);

    if (!substream)
        return -1;
    if (substream->far_end >= 0 || substream->kind != SUBSTREAM_PAIR || !substreams->is_in_guest)
        return fd_take(&substream->far_end);

    int second = fd_take(&substream->fd);
    drop(substreams, substream);
    return second;
}

void substreams_forward(struct substreams *substreams, int connection, uint16_t port,
                        struct buffer *out)
{
    open_own(substreams, SUBSTREAM_TCP, connection, port, out);
}

/* On the loopback, a refusal has come by the time that connect returns. */
static int dial(const struct sockaddr *address, socklen_t len)
{
    AUTO_CLOSE int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int errnum = 0;

    if (fd < 0 || (connect(fd, address, len) < 0 && errno != EINPROGRESS))
        return -1;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){sizeof(errnum)});
    return errnum == 0 ? fd_take(&fd) : -1;
}

static int dial_loopback(uint16_t port)
{
    struct sockaddr_in v4 = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr_in6 v6 = {
        .sin6_family = AF_INET6, .sin6_port = v4.sin_port, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = dial((struct sockaddr *)&v4, sizeof(v4));

    return fd >= 0 ? fd : dial((struct sockaddr *)&v6, sizeof(v6));
}

/* Gives the substream's descriptor and its far end, or leaves them alone. */
static void make_ends(enum substream_kind kind, uint16_t port, int ends[2])
{
    int made[2];

    if (kind == SUBSTREAM_TCP) {
        ends[0] = dial_loopback(port);
    } else if (kind != SUBSTREAM_INPUT && kind != SUBSTREAM_OUTPUT) {
        socketpair(AF_UNIX, (kind == SUBSTREAM_PAIR ? SOCK_SEQPACKET : SOCK_STREAM) | SOCK_CLOEXEC,
                   0, ends);
    } else if (pipe2(made, O_CLOEXEC) == 0) {
        fchmod(made[0], 0666); /* another user opens it anew, as /dev/stdout */
        ends[0] = made[kind == SUBSTREAM_INPUT];
        ends[1] = made[kind != SUBSTREAM_INPUT];
    }
}

static bool peer_may_open(const struct substreams *substreams, uint32_t id, uint32_t kind,
                          uint16_t port)
{
    if (id == 0 || id % 2 == substreams->last_id % 2 || substreams_find(substreams, id))
        return false;
    if (substreams->is_in_guest)
        return kind >= SUBSTREAM_INPUT && kind <= SUBSTREAM_PAIR;
    return kind == SUBSTREAM_TERMINAL || (kind == SUBSTREAM_TCP && port == EGRESS_PROXY_PORT);
}

bool substreams_accept(struct substreams *substreams, const struct tunnel_frame *frame,
                       struct buffer *out, struct error *err)
{
    uint32_t kind = frame->argument & UINT16_MAX;
    uint16_t port = (uint16_t)(frame->argument >> PORT_SHIFT);
    int ends[2] = {-1, -1};

    if (!peer_may_open(substreams, frame->substream, kind, port))
        return error_set(err, ERROR_INVALID, "the peer may not open such a substream");
    make_ends(kind, port, ends);
    if (!add(substreams, frame->substream, kind, ends[0], ends[1])) {
        tunnel_frame_write(out, (struct tunnel_frame){TUNNEL_END, frame->substream, 1, {0}});
        tunnel_frame_write(out, (struct tunnel_frame){TUNNEL_REFUSE, frame->substream, 0, {0}});
    }
    return true;
}
