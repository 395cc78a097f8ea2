#include "sessions/shim.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"
#include "sessions/child.h"

/* Acknowledging each event at once would wake the shim in the middle of every round trip. */
#define ACKNOWLEDGE_BYTES (2 * MIB)
#define MAX_BACKLOG_BYTES (64 * MIB)
#define MAX_LOGGED_BYTES (64 * KIB)

enum {
    ACKNOWLEDGE_MS = 100
};

struct shim {
    char *session_id;
    char *socket_name;
    int run_fd;
    const struct shim_handlers *handlers;
    void *context;
    int pidfd;
    struct link *link;
    bool greeted;
    uint64_t last_request;
    uint64_t last_event;
    size_t unacknowledged_bytes;
    struct timer *acknowledgement;

    int error_fd;
    struct watch *error_watch;
    size_t logged_bytes;
    char last_words[1024];
};

static void send_acknowledgement(void *context)
{
    struct shim *shim = context;
    json_t *json = json_pack("{sI}", "through", (json_int_t)shim->last_event);
    struct frame frame = {{.type = REQUEST_ACKNOWLEDGE}, control_encode(json)};

    link_send(shim->link, &frame, NULL);
    blob_release(frame.body);
    shim->unacknowledged_bytes = 0;
    timer_stop(shim->acknowledgement);
}

static void read_errors(void *context)
{
    struct shim *shim = context;
    char text[sizeof(shim->last_words)];
    ssize_t len = read(shim->error_fd, text, sizeof(text) - 1);

    if (len == 0)
        watch_pause(shim->error_watch);
    if (len <= 0 || shim->logged_bytes > MAX_LOGGED_BYTES)
        return;
    text[text[len - 1] == '\n' ? len - 1 : len] = '\0';
    memcpy(shim->last_words, text, strlen(text) + 1);
    shim->logged_bytes += (size_t)len;
    log_warning(shim->session_id, "shim: %s", text);
}

static void on_close(const char *problem, void *context)
{
    struct shim *shim = context;

    read_errors(shim);

    const char *detail = problem ? problem : shim->last_words;
    AUTO_FREE char *why =
        alloc_format("the session's shim %s%s%s", shim->greeted ? "ended" : "could not start",
                     detail[0] ? ": " : "", detail);
    shim->handlers->on_lost(why, shim->context);
}

static void greet(struct shim *shim, const struct frame *hello, struct rights *rights)
{
    struct error err;
    AUTO_JSON json_t *json = control_decode(hello, &err);

    if (json_integer_value(json_object_get(json, "version")) != CONTROL_VERSION) {
        on_close("it speaks another version of the control protocol", shim);
        return;
    }
    shim->greeted = true;
    shim->handlers->on_hello(rights->count > 0 ? fd_take(&rights->fds[0]) : -1, shim->context);
}

static void on_frame(const struct frame *frame, struct rights *rights, void *context)
{
    struct shim *shim = context;

    if (frame->header.type == EVENT_HELLO && !shim->greeted) {
        greet(shim, frame, rights);
        return;
    }
    if (frame->header.number <= shim->last_event)
        return;
    shim->last_event = frame->header.number;
    shim->unacknowledged_bytes += sizeof(frame->header) + frame->body->len;

    /* A shim that does not read its acknowledgements must not make them pile up here. */
    if (shim->unacknowledged_bytes >= ACKNOWLEDGE_BYTES && shim_has_room(shim))
        send_acknowledgement(shim);
    else if (!timer_is_running(shim->acknowledgement))
        timer_start(shim->acknowledgement, ACKNOWLEDGE_MS);
    shim->handlers->on_event(frame, rights, shim->context);
}

/* Makes the shim's listener, and our connection to it. */
static bool open_sockets(const struct shim *shim, int *listener, int *connection, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const struct sockaddr *name = (const struct sockaddr *)&address;

    /* By way of the descriptor, because the directory's own path may be too long for a socket. */
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", shim->run_fd,
             shim->socket_name);
    unlinkat(shim->run_fd, shim->socket_name, 0);
    *listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (*listener < 0 || bind(*listener, name, sizeof(address)) < 0 || listen(*listener, 4) < 0)
        return error_errno(err, "create the shim's socket");
    *connection = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*connection < 0 || connect(*connection, name, sizeof(address)) < 0)
        return error_errno(err, "connect to the shim's socket");
    return true;
}

static bool spawn(struct shim *shim, const struct shim_plan *plan, int listener, struct error *err)
{
    AUTO_JSON json_t *json =
        json_pack("{sI sI sI si sI sI}", "host_id", (json_int_t)plan->host_id, "message_bytes",
                  (json_int_t)plan->limits->message_bytes, "output_bytes",
                  (json_int_t)plan->limits->output_bytes, "linger_ms", 0, "owner_id",
                  (json_int_t)plan->owner_id, "inner_id", (json_int_t)plan->inner_id);
    AUTO_FREE char *settings = json_to_text(json);
    int errors[2];

    if (pipe2(errors, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(err, "make a pipe");
    shim->error_fd = errors[0];

    AUTO_CLOSE int child_errors = errors[1];
    struct child_plan child = {.helper = "cellblock-shim",
                               .args = (const char *[]){plan->session_id, settings, NULL},
                               .error_fd = child_errors,
                               .fds = {listener, plan->nest_fd},
                               .fd_count = plan->inner_id != 0 ? 2 : 1};
    shim->pidfd = child_spawn(&child, err);
    return shim->pidfd >= 0;
}

struct shim *shim_start(struct event_base *loop, const struct shim_plan *plan,
                        const struct shim_handlers *handlers, void *context, struct error *err)
{
    static const struct link_handlers link_handlers = {on_frame, on_close};
    struct shim *shim = alloc_zeroed(sizeof(*shim));
    AUTO_CLOSE int listener = -1;
    AUTO_CLOSE int connection = -1;

    shim->session_id = alloc_string(plan->session_id);
    shim->socket_name = alloc_format("%s.sock", plan->session_id);
    shim->run_fd = plan->run_fd;
    shim->handlers = handlers;
    shim->context = context;
    shim->pidfd = shim->error_fd = -1;
    if (!open_sockets(shim, &listener, &connection, err) || !spawn(shim, plan, listener, err)) {
        shim_free(shim);
        return NULL;
    }
    shim->error_watch = watch_readable(loop, shim->error_fd, read_errors, shim);
    shim->acknowledgement = timer_new(loop, send_acknowledgement, shim);
    shim->link =
        link_new(loop, fd_take(&connection),
                 control_max_body_bytes((size_t)plan->limits->message_bytes), &link_handlers, shim);
    send_acknowledgement(shim);
    return shim;
}

void shim_free(struct shim *shim)
{
    if (!shim)
        return;
    child_kill(shim->pidfd);
    fd_close(&shim->pidfd);
    unlinkat(shim->run_fd, shim->socket_name, 0);
    link_free(shim->link);
    timer_free(shim->acknowledgement);
    watch_free(shim->error_watch);
    fd_close(&shim->error_fd);
    free(shim->socket_name);
    free(shim->session_id);
    free(shim);
}

int shim_pidfd(const struct shim *shim)
{
    return shim->pidfd;
}

void shim_send(struct shim *shim, struct frame request, struct rights *rights)
{
    request.header.number = ++shim->last_request;
    link_send(shim->link, &request, rights);
}

void shim_send_json(struct shim *shim, enum control_request type, uint32_t target, json_t *json)
{
    struct frame request = {{.type = (uint16_t)type, .target = target}, control_encode(json)};

    shim_send(shim, request, NULL);
    blob_release(request.body);
}

bool shim_has_room(const struct shim *shim)
{
    return link_backlog(shim->link) < MAX_BACKLOG_BYTES;
}
