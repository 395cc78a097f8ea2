#include "sessions/sandbox/shim.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "host/child.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"

/* Acknowledging each event at once would wake the shim in the middle of every round trip. */
#define ACKNOWLEDGE_BYTES (2 * MIB)
#define MAX_BACKLOG_BYTES (64 * MIB)
#define MAX_LOGGED_BYTES (64 * KIB)

enum {
    ACKNOWLEDGE_MS = 100,
    MAX_RIGHTS_BACKLOG = 256,
    /* An adopted shim has only to turn its loop once. */
    GREETING_MS = 10 * 1000,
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
    bool cannot_save;

    struct timer *greeting;    /* only if it is adopted */
    uint64_t last_stale_event; /* the latest from before this connection */

    int error_fd;
    struct watch *error_watch;
    size_t logged_bytes;
    char last_words[1024];
};

static void send_acknowledgement(struct shim *shim)
{
    json_t *json = json_pack("{sI}", "through", (json_int_t)shim->last_event);
    struct frame frame = {{.type = REQUEST_ACKNOWLEDGE}, control_encode(json)};

    link_send(shim->link, &frame, NULL);
    blob_release(frame.body);
    shim->unacknowledged_bytes = 0;
    timer_stop(shim->acknowledgement);
}

void shim_acknowledge(struct shim *shim)
{
    if (shim->unacknowledged_bytes == 0)
        return;
    shim->cannot_save = !shim->handlers->save(shim->context);
    if (shim->cannot_save)
        timer_start(shim->acknowledgement, ACKNOWLEDGE_MS);
    else
        send_acknowledgement(shim);
}

static void on_acknowledgement_due(void *context)
{
    shim_acknowledge(context);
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
    AUTO_FREE char *why = alloc_format(
        "the session's shim %s%s%s", shim->greeted || shim->greeting ? "ended" : "could not start",
        detail[0] ? ": " : "", detail);
    shim->handlers->on_lost(why, shim->context);
}

static void greet(struct shim *shim, const struct frame *hello, struct rights *rights)
{
    struct error err;
    AUTO_JSON json_t *json = control_decode(hello, &err);
    json_int_t version = json_integer_value(json_object_get(json, "version"));

    if (version < 1 || version > CONTROL_VERSION) {
        on_close("it speaks another version of the control protocol", shim);
        return;
    }
    if (shim->greeting) {
        timer_stop(shim->greeting);
        shim->last_request = (uint64_t)json_integer_value(json_object_get(json, "last_request"));
        shim->last_stale_event = (uint64_t)json_integer_value(json_object_get(json, "last_event"));
        shim_send_json(shim, REQUEST_REPORT, 0, NULL);
    }
    shim->greeted = true;
    shim->handlers->on_hello(rights->count > 0 ? fd_take(&rights->fds[0]) : -1, shim->context);
}

static void on_no_greeting(void *context)
{
    on_close("it does not answer", context);
}

/* A gateway that ended while it was taking over leaves its report in the journal. */
static bool is_stale_report(const struct shim *shim, const struct frame_header *header)
{
    return header->number <= shim->last_stale_event && header->type >= EVENT_REPORT_KERNEL &&
           header->type <= EVENT_REPORT_END;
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
    if (shim->unacknowledged_bytes >= ACKNOWLEDGE_BYTES && shim_has_room(shim) &&
        !shim->cannot_save)
        timer_start(shim->acknowledgement, 0);
    else if (!timer_is_running(shim->acknowledgement))
        timer_start(shim->acknowledgement, ACKNOWLEDGE_MS);
    if (!is_stale_report(shim, &frame->header))
        shim->handlers->on_event(frame, rights, shim->context);
}

static char *name_socket(const char *session_id)
{
    return alloc_format("%s.sock", session_id);
}

void shim_remove_socket(int run_fd, const char *session_id)
{
    AUTO_FREE char *name = name_socket(session_id);

    unlinkat(run_fd, name, 0);
}

/* By way of the descriptor, because the directory's own path may be too long for a socket. */
static struct sockaddr_un address_of(const struct shim *shim)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", shim->run_fd,
             shim->socket_name);
    return address;
}

static bool open_listener(const struct shim *shim, int *listener, struct error *err)
{
    struct sockaddr_un address = address_of(shim);

    unlinkat(shim->run_fd, shim->socket_name, 0);
    *listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (*listener < 0 || bind(*listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(*listener, 4) < 0)
        return error_errno(err, "create the shim's socket");
    return true;
}

static bool open_link(struct shim *shim, struct event_base *loop, const struct shim_plan *plan,
                      struct error *err)
{
    static const struct link_handlers handlers = {on_frame, on_close};
    struct sockaddr_un address = address_of(shim);
    AUTO_CLOSE int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (connection < 0 || connect(connection, (struct sockaddr *)&address, sizeof(address)) < 0)
        return error_errno(err, "connect to the shim's socket");
    shim->link =
        link_new(loop, fd_take(&connection),
                 control_max_body_bytes((size_t)plan->limits->message_bytes), &handlers, shim);
    send_acknowledgement(shim);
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

static struct shim *shim_new(struct event_base *loop, const struct shim_plan *plan,
                             const struct shim_handlers *handlers, void *context)
{
    struct shim *shim = alloc_zeroed(sizeof(*shim));

    shim->session_id = alloc_string(plan->session_id);
    shim->socket_name = name_socket(plan->session_id);
    shim->run_fd = plan->run_fd;
    shim->handlers = handlers;
    shim->context = context;
    shim->pidfd = shim->error_fd = -1;
    shim->acknowledgement = timer_new(loop, on_acknowledgement_due, shim);
    return shim;
}

struct shim *shim_start(struct event_base *loop, const struct shim_plan *plan,
                        const struct shim_handlers *handlers, void *context, struct error *err)
{
    struct shim *shim = shim_new(loop, plan, handlers, context);
    AUTO_CLOSE int listener = -1;

    if (!open_listener(shim, &listener, err) || !open_link(shim, loop, plan, err) ||
        !spawn(shim, plan, listener, err)) {
        shim_free(shim);
        return NULL;
    }
    shim->error_watch = watch_readable(loop, shim->error_fd, read_errors, shim);
    return shim;
}

struct shim *shim_adopt(struct event_base *loop, const struct shim_plan *plan, int pidfd,
                        const struct shim_handlers *handlers, void *context, struct error *err)
{
    struct shim *shim = shim_new(loop, plan, handlers, context);

    shim->pidfd = pidfd;
    if (!open_link(shim, loop, plan, err)) {
        shim_free(shim);
        return NULL;
    }
    shim->greeting = timer_new(loop, on_no_greeting, shim);
    timer_start(shim->greeting, GREETING_MS);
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
    timer_free(shim->greeting);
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

void shim_flush(struct shim *shim)
{
    link_flush(shim->link);
}

void shim_set_linger(struct shim *shim, int64_t linger_ms)
{
    struct frame request = {.header = {.type = REQUEST_LINGER, .argument = (uint32_t)linger_ms}};

    shim_send(shim, request, NULL);
    shim_flush(shim);
}

void shim_set_paused(struct shim *shim, bool paused)
{
    shim_send(shim, (struct frame){.header = {.type = REQUEST_PAUSE, .argument = paused}}, NULL);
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

bool shim_takes_descriptors(const struct shim *shim)
{
    return link_rights_backlog(shim->link) < MAX_RIGHTS_BACKLOG;
}

uint64_t shim_last_event(const struct shim *shim)
{
    return shim->last_event;
}

bool shim_is_current(const struct shim *shim)
{
    return shim->greeted && link_backlog(shim->link) == 0;
}
