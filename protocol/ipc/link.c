#include "protocol/ipc/link.h"

#include <errno.h>
#include <event2/buffer.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/watch.h"

enum {
    READ_BYTES = 64 * 1024,
    COPY_BELOW_BYTES = 4096,
    WRITE_PIECES = 32,
    MAX_EARLY_FDS = 8 * RIGHTS_MAX,
};

/* Descriptors leave with the first byte of their frame, so however many are queued, the reader
 * holds few. It takes them earlier too, as shims of 0.1.0 send them, and hands them out in order.
 */
struct queued_rights {
    STAILQ_ENTRY(queued_rights) entry;
    struct rights rights;
    uint64_t offset; /* of their frame, among all the bytes of the output */
};

struct link {
    int socket;
    size_t max_body_bytes;
    const struct link_handlers *handlers;
    void *context;
    bool reading;
    bool freed;

    struct watch *readable;
    struct frame incoming;
    size_t header_got;
    size_t body_got;
    int early_fds[MAX_EARLY_FDS];
    size_t early_fd_count;

    struct event *writable;
    struct evbuffer *output;
    uint64_t written_bytes;
    STAILQ_HEAD(, queued_rights) rights_queue;
    size_t rights_backlog;
};

static void drop_queued_rights(struct link *link)
{
    struct queued_rights *queued = STAILQ_FIRST(&link->rights_queue);

    STAILQ_REMOVE_HEAD(&link->rights_queue, entry);
    link->rights_backlog--;
    rights_close(&queued->rights);
    free(queued);
}

/* Writes up to the next frame that has descriptors. Returns whether it got there. */
static bool write_some(struct link *link)
{
    struct evbuffer_iovec pieces[WRITE_PIECES];
    int count = MIN(evbuffer_peek(link->output, -1, NULL, pieces, WRITE_PIECES), WRITE_PIECES);
    struct queued_rights *first = STAILQ_FIRST(&link->rights_queue);
    struct queued_rights *due = first && first->offset == link->written_bytes ? first : NULL;
    struct queued_rights *next = due ? STAILQ_NEXT(due, entry) : first;
    size_t left = next ? (size_t)(next->offset - link->written_bytes) : SIZE_MAX;

    for (int i = 0; i < count; i++) {
        pieces[i].iov_len = MIN(pieces[i].iov_len, left);
        left -= pieces[i].iov_len;
    }

    ssize_t written = rights_send(link->socket, pieces, (size_t)count, due ? &due->rights : NULL);
    if (written < 0 && errno == EAGAIN)
        return false;

    /* The reader reports a lost peer, after the frames that it left behind. */
    size_t gone = written < 0 ? link_backlog(link) : (size_t)written;
    evbuffer_drain(link->output, gone);
    link->written_bytes += gone;
    while ((first = STAILQ_FIRST(&link->rights_queue)) && first->offset < link->written_bytes)
        drop_queued_rights(link);
    return first && first->offset == link->written_bytes;
}

void link_flush(struct link *link)
{
    while (link_backlog(link) > 0 && write_some(link))
        continue;
    if (link_backlog(link) > 0)
        event_add(link->writable, NULL);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    link_flush(context);
}

static void release_body(const void *data, size_t len, void *body)
{
    blob_release(body);
}

void link_send(struct link *link, const struct frame *frame, struct rights *rights)
{
    struct frame_header header = frame->header;
    struct bytes body = blob_bytes(frame->body);

    if (link_backlog(link) == 0)
        event_active(link->writable, EV_WRITE, 0);
    header.body_len = (uint32_t)body.len;
    header.fd_count = rights ? (uint16_t)rights->count : 0;
    if (header.fd_count > 0) {
        struct queued_rights *queued = alloc_zeroed(sizeof(*queued));

        queued->rights = *rights;
        queued->offset = link->written_bytes + link_backlog(link);
        rights->count = 0;
        STAILQ_INSERT_TAIL(&link->rights_queue, queued, entry);
        link->rights_backlog++;
    }
    evbuffer_add(link->output, &header, sizeof(header));
    if (body.len < COPY_BELOW_BYTES) {
        evbuffer_add(link->output, body.data, body.len);
    } else {
        evbuffer_add_reference(link->output, body.data, body.len, release_body,
                               blob_retain(frame->body));
    }
}

size_t link_backlog(const struct link *link)
{
    return evbuffer_get_length(link->output);
}

size_t link_rights_backlog(const struct link *link)
{
    return link->rights_backlog;
}

static void deliver(struct link *link)
{
    struct frame frame = link->incoming;
    struct rights rights = {.count = frame.header.fd_count};

    link->incoming.body = NULL;
    link->header_got = link->body_got = 0;
    link->early_fd_count -= rights.count;
    memcpy(rights.fds, link->early_fds, rights.count * sizeof(int));
    memmove(link->early_fds, link->early_fds + rights.count, link->early_fd_count * sizeof(int));

    link->handlers->on_frame(&frame, &rights, link->context);
    rights_close(&rights);
    blob_release(frame.body);
}

/* These return a problem, or NULL. */

static const char *begin_body(struct link *link)
{
    const struct frame_header *header = &link->incoming.header;

    if (header->body_len > link->max_body_bytes)
        return "a frame is over the size limit";
    if (header->fd_count > MIN(link->early_fd_count, RIGHTS_MAX))
        return "a frame claims descriptors that did not come";
    link->incoming.body = blob_new(header->body_len);
    return link->incoming.body ? NULL : "no memory is left for a frame";
}

static void fill(void *target, size_t len, size_t *got, struct bytes *input)
{
    size_t taken = MIN(len - *got, input->len);

    memcpy((char *)target + *got, input->data, taken);
    *got += taken;
    *input = bytes_slice(*input, taken, input->len);
}

static const char *consume(struct link *link, struct bytes input)
{
    struct frame *frame = &link->incoming;

    while (input.len > 0 && !link->freed) {
        if (!frame->body) {
            fill(&frame->header, sizeof(frame->header), &link->header_got, &input);
            if (link->header_got < sizeof(frame->header))
                return NULL;

            const char *problem = begin_body(link);
            if (problem)
                return problem;
        }
        fill(frame->body->data, frame->body->len, &link->body_got, &input);
        if (link->body_got == frame->body->len)
            deliver(link);
    }
    return NULL;
}

static const char *keep_rights(struct link *link, struct rights *rights)
{
    if (link->early_fd_count + rights->count > MAX_EARLY_FDS) {
        rights_close(rights);
        return "too many descriptors came";
    }
    for (size_t i = 0; i < rights->count; i++)
        link->early_fds[link->early_fd_count++] = rights->fds[i];
    return NULL;
}

static void on_readable(void *context)
{
    struct link *link = context;
    const char *problem = NULL;
    char chunk[READ_BYTES];
    struct rights rights;
    ssize_t len = rights_receive(link->socket, chunk, sizeof(chunk), &rights);

    if (len < 0 && errno == EAGAIN)
        return;
    if (len < 0 && errno != ECONNRESET)
        problem = strerror(errno);

    link->reading = true;
    if (len > 0)
        problem = keep_rights(link, &rights);
    if (len > 0 && !problem)
        problem = consume(link, (struct bytes){chunk, (size_t)len});
    if ((len <= 0 || problem) && !link->freed) {
        watch_pause(link->readable);
        link->handlers->on_close(problem, link->context);
    }
    link->reading = false;
    if (link->freed)
        link_free(link);
}

struct link *link_new(struct event_base *loop, int socket, size_t max_body_bytes,
                      const struct link_handlers *handlers, void *context)
{
    struct link *link = alloc_zeroed(sizeof(*link));

    link->socket = socket;
    link->max_body_bytes = max_body_bytes;
    link->handlers = handlers;
    link->context = context;
    link->readable = watch_readable(loop, socket, on_readable, link);
    link->writable = alloc_check(event_new(loop, socket, EV_WRITE, on_writable, link));
    link->output = alloc_check(evbuffer_new());
    STAILQ_INIT(&link->rights_queue);
    return link;
}

void link_free(struct link *link)
{
    if (!link)
        return;
    link->freed = true;
    if (link->reading)
        return;

    watch_free(link->readable);
    event_free(link->writable);
    evbuffer_free(link->output);
    while (!STAILQ_EMPTY(&link->rights_queue))
        drop_queued_rights(link);
    for (size_t i = 0; i < link->early_fd_count; i++)
        close(link->early_fds[i]);
    blob_release(link->incoming.body);
    close(link->socket);
    free(link);
}
