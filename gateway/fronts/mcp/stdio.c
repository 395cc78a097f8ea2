#include "gateway/fronts/mcp/stdio.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gateway/fronts/mcp/exchange.h"
#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"

#define READ_BYTES (64 * KIB)

/* While this much output waits, no request is read and progress is dropped. */
#define MAX_BACKLOG_BYTES (4 * MIB)

enum {
    HANG_UP_CHECK_MS = 500
};

struct mcp_stdio {
    struct mcp *mcp;
    struct mcp_client client;
    void (*on_end)(void *context);
    void *context;
    size_t unanswered;
    struct timer *review;

    struct watch *readable; /* NULL for a file, which is always ready */
    struct buffer input;
    size_t searched; /* how much of the input is known to hold no line break */
    bool skips_line; /* the present one is too long, and has been refused */
    bool input_ended;

    struct watch *writable; /* NULL for a file or a terminal, which is simply waited for */
    int output_flags;
    struct evbuffer *backlog;
    bool output_broke;
};

static bool is_backed_up(const struct mcp_stdio *stdio)
{
    return evbuffer_get_length(stdio->backlog) >= MAX_BACKLOG_BYTES;
}

static void flush(void *context)
{
    struct mcp_stdio *stdio = context;

    while (evbuffer_get_length(stdio->backlog) > 0 && !stdio->output_broke) {
        if (evbuffer_write(stdio->backlog, STDOUT_FILENO) >= 0 || errno == EINTR)
            continue;
        if (errno == EAGAIN && stdio->writable) {
            watch_resume(stdio->writable);
            return;
        }
        stdio->output_broke = true;
    }
    if (stdio->writable)
        watch_pause(stdio->writable);
    timer_start(stdio->review, 0);
}

static void send_line(struct mcp_stdio *stdio, struct bytes message)
{
    if (message.len > 0 && !stdio->output_broke) {
        evbuffer_add(stdio->backlog, message.data, message.len);
        evbuffer_add(stdio->backlog, "\n", 1);
    }
    flush(stdio);
}

static void notify(void *context, struct bytes message)
{
    if (!is_backed_up(context))
        send_line(context, message);
}

static void finish(void *context, enum rpc_code code, struct bytes response)
{
    struct mcp_stdio *stdio = context;

    stdio->unanswered--;
    send_line(stdio, response);
}

static void refuse(struct mcp_stdio *stdio, struct bytes id, const struct rpc_fault *fault)
{
    AUTO_BUFFER struct buffer response = {0};

    rpc_write_fault(&response, id, fault);
    send_line(stdio, buffer_bytes(&response));
}

static void take_line(struct mcp_stdio *stdio, struct bytes line)
{
    static const struct outlet outlet = {notify, finish};
    struct mcp_client client = stdio->client;
    struct rpc_message message;
    struct rpc_fault fault;

    if (line.len == 0 || bytes_is(line, "\r"))
        return;
    if (!rpc_read(line, &message, &fault) ||
        (message.kind == RPC_REQUEST && !rpc_choose_revision(&message, &client.revision, &fault))) {
        refuse(stdio, message.id, &fault);
    } else if (message.kind != RPC_REQUEST) {
        mcp_take_notice(stdio->mcp, &client, &message);
    } else {
        if (rpc_is_request(&message, "initialize"))
            stdio->client.revision = client.revision;
        stdio->unanswered++;
        mcp_serve(exchange_new(stdio->mcp, &client, &message, &outlet, stdio), &client, &message);
    }
}

/* `line` may be only the start of one. */
static bool is_skipped(struct mcp_stdio *stdio, struct bytes line)
{
    struct rpc_fault fault;

    if (line.len > RPC_MAX_MESSAGE_BYTES && !stdio->skips_line) {
        rpc_fail(&fault, RPC_INVALID_REQUEST, "a message is at most %zu MiB",
                 RPC_MAX_MESSAGE_BYTES / MIB);
        refuse(stdio, BYTES(""), &fault);
        stdio->skips_line = true;
    }
    return stdio->skips_line;
}

/* Returns whether it took every whole line. */
static bool take_lines(struct mcp_stdio *stdio)
{
    struct bytes input = buffer_bytes(&stdio->input);
    size_t start = 0;
    size_t at = stdio->searched;

    while (at < input.len && !is_backed_up(stdio)) {
        const char *newline = memchr(input.data + at, '\n', input.len - at);
        struct bytes line =
            bytes_slice(input, start, newline ? (size_t)(newline - input.data) : input.len);

        at = start + line.len + (newline != NULL);
        if (!is_skipped(stdio, line) && newline)
            take_line(stdio, line);
        if (newline || stdio->skips_line)
            start = at;
        stdio->skips_line &= !newline;
    }
    if (start == input.len)
        buffer_clear(&stdio->input);
    else if (start > 0)
        buffer_drop(&stdio->input, start);
    stdio->searched = at - start;
    return at == input.len;
}

static bool is_output_closed(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};

    return poll(&output, 1, 0) > 0;
}

static void read_some(struct mcp_stdio *stdio)
{
    char bytes[READ_BYTES];
    ssize_t len = read(STDIN_FILENO, bytes, sizeof(bytes));

    if (len > 0) {
        buffer_append(&stdio->input, (struct bytes){bytes, (size_t)len});
    } else if (len == 0 || (errno != EAGAIN && errno != EINTR)) {
        buffer_add(&stdio->input, "\n");
        stdio->input_ended = true;
    }
}

static bool is_over(const struct mcp_stdio *stdio)
{
    bool is_answered =
        stdio->input.len == 0 && stdio->unanswered == 0 && evbuffer_get_length(stdio->backlog) == 0;

    return stdio->output_broke || (stdio->input_ended && (is_answered || is_output_closed()));
}

/* Decides what to wait for next. */
static void review(void *context)
{
    struct mcp_stdio *stdio = context;
    bool wants_input = stdio->on_end && take_lines(stdio) && !stdio->input_ended;

    if (stdio->on_end && is_over(stdio)) {
        wants_input = false;
        TAKE(stdio->on_end)(stdio->context);
    }
    if (stdio->readable) {
        (wants_input ? watch_resume : watch_pause)(stdio->readable);
    } else if (wants_input) {
        read_some(stdio);
        timer_start(stdio->review, 0);
    }
    if (stdio->input_ended && stdio->on_end && !timer_is_running(stdio->review))
        timer_start(stdio->review, HANG_UP_CHECK_MS);
}

static void on_readable(void *stdio)
{
    read_some(stdio);
    review(stdio);
}

static bool is_pipe_or_socket(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

struct mcp_stdio *mcp_stdio_new(struct mcp *mcp, const struct mcp_client *client,
                                void (*on_end)(void *context), void *context)
{
    struct mcp_stdio *stdio = alloc_zeroed(sizeof(*stdio));

    stdio->mcp = mcp;
    stdio->client = *client;
    stdio->on_end = on_end;
    stdio->context = context;
    stdio->backlog = alloc_check(evbuffer_new());
    stdio->review = timer_new(mcp->loop, review, stdio);
    if (is_pipe_or_socket(STDIN_FILENO) || isatty(STDIN_FILENO))
        stdio->readable = watch_readable(mcp->loop, STDIN_FILENO, on_readable, stdio);
    if (is_pipe_or_socket(STDOUT_FILENO)) {
        stdio->output_flags = fcntl(STDOUT_FILENO, F_GETFL);
        fcntl(STDOUT_FILENO, F_SETFL, stdio->output_flags | O_NONBLOCK);
        stdio->writable = watch_writable(mcp->loop, STDOUT_FILENO, flush, stdio);
    }
    timer_start(stdio->review, 0);
    return stdio;
}

void mcp_stdio_free(struct mcp_stdio *stdio)
{
    if (!stdio)
        return;

    /* A shell may share the pipe with whatever it runs next. */
    if (stdio->writable)
        fcntl(STDOUT_FILENO, F_SETFL, stdio->output_flags);
    watch_free(stdio->readable);
    watch_free(stdio->writable);
    timer_free(stdio->review);
    evbuffer_free(stdio->backlog);
    buffer_clear(&stdio->input);
    free(stdio);
}
