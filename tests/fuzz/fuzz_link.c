/* The link's frame reader, fed in pieces, against a plain walk over the same bytes. The first
 * byte of the input sets the size of the pieces, and whether each brings a descriptor. */

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "protocol/base/json_field.h"
#include "protocol/ipc/control.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    MAX_BODY_BYTES = 512
};

struct reader {
    struct bytes unread; /* what has not yet come out as frames */
    bool closed;
    bool refused;
};

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void on_frame(const struct frame *frame, struct rights *rights, void *context)
{
    struct reader *reader = context;
    size_t head = sizeof(frame->header);
    size_t len = frame->body->len;
    struct error err;

    require(!reader->closed && len == frame->header.body_len && len <= MAX_BODY_BYTES);
    require(head + len <= reader->unread.len);
    require(memcmp(reader->unread.data, &frame->header, head) == 0);
    require(memcmp(reader->unread.data + head, frame->body->data, len) == 0);
    require(rights->count == frame->header.fd_count);
    for (size_t i = 0; i < rights->count; i++)
        require(fcntl(rights->fds[i], F_GETFD) == FD_CLOEXEC);
    reader->unread = bytes_slice(reader->unread, head + len, reader->unread.len);
    json_decref(control_decode(frame, &err));
}

static void on_close(const char *problem, void *context)
{
    struct reader *reader = context;

    require(!reader->closed);
    reader->closed = true;
    reader->refused = problem != NULL;
}

/* Without descriptors, the next header alone says why the frames ended. */
static void check_ending(const struct reader *reader)
{
    struct frame_header next = {0};

    if (reader->unread.len >= sizeof(next))
        memcpy(&next, reader->unread.data, sizeof(next));
    require(reader->refused == (next.body_len > MAX_BODY_BYTES || next.fd_count > 0));
    require(reader->refused || reader->unread.len < sizeof(next) + next.body_len);
}

static void feed(struct bytes input, size_t piece_len, bool with_fds)
{
    static const struct link_handlers handlers = {on_frame, on_close};
    struct event_base *loop = event_base_new();
    struct reader reader = {.unread = input};
    int pair[2];

    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);

    struct link *link = link_new(loop, pair[0], MAX_BODY_BYTES, &handlers, &reader);
    for (size_t at = 0; at < input.len && !reader.closed; at += piece_len) {
        struct iovec piece = {(char *)input.data + at, MIN(piece_len, input.len - at)};
        struct rights rights = {.fds = {STDERR_FILENO}, .count = with_fds};

        require(rights_send(pair[1], &piece, 1, &rights) == (ssize_t)piece.iov_len);
        event_base_loop(loop, EVLOOP_ONCE);
    }
    close(pair[1]);
    while (!reader.closed)
        event_base_loop(loop, EVLOOP_ONCE);
    if (!with_fds)
        check_ending(&reader);
    link_free(link);
    event_base_free(loop);
}

static int count_low_fds(void)
{
    int count = 0;

    for (int fd = 0; fd < 24; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int before = count_low_fds();

    if (size > 0)
        feed((struct bytes){(const char *)data + 1, size - 1}, 1u + data[0] / 2u, data[0] % 2);
    require(count_low_fds() == before);
    return 0;
}
