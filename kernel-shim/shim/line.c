#include "kernel-shim/shim/line.h"

#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"
#include "protocol/base/uuid.h"
#include "protocol/jupyter/port.h"
#include "protocol/jupyter/wire.h"

enum {
    /* libzmq counts its queues in messages, each of which may be as large as the limit. */
    QUEUE_MESSAGES = 8,
    /* How often to look for a kernel that is still starting. */
    REDIAL_MS = 5,
};

/* The kernel sends a prompt to the stdin socket that has the same name as the asking shell. */
#define IDENTITY "cellblock"

struct line {
    struct event_base *loop;
    struct connection_file connection;
    enum channel channel;
    size_t max_message_bytes;
    const struct line_handlers *handlers;
    void *context;
    struct port *port;
    struct port *monitor;
    struct timer *redial;
    bool paused;
    bool broken;
};

static void on_frames(zmsg_t *frames, void *context)
{
    struct line *line = context;
    AUTO_MESSAGE struct message *message = NULL;
    size_t size = zmsg_content_size(frames);
    struct error err;

    if (size <= line->max_message_bytes) {
        message = wire_decode(frames, line->channel, line->connection.key, &err);
        size = message ? message_size(message) : 0;
    }
    if (size > line->max_message_bytes) {
        AUTO_MESSAGE struct message *headers = wire_decode_headers(frames, line->channel, &err);

        error_set(&err, ERROR_TOO_LARGE,
                  "a message of %zu bytes is over the limit of %zu (message_bytes)", size,
                  line->max_message_bytes);
        line->handlers->on_reject(line->channel, headers, &err, line->context);
    } else if (message) {
        port_allow_naps(line->port, message_is_expendable(message));
        line->handlers->on_message(message, line->context);
    } else {
        line->handlers->on_reject(line->channel, NULL, &err, line->context);
    }
}

static void on_writable(void *context)
{
    struct line *line = context;

    line->handlers->on_writable(line->context);
}

static void on_monitor(zmsg_t *frames, void *context)
{
    struct line *line = context;
    uint16_t event;

    memcpy(&event, zframe_data(zmsg_first(frames)), sizeof(event));
    if (event == ZMQ_EVENT_DISCONNECTED) {
        line->broken = true;
        timer_start(line->redial, REDIAL_MS);
    } else if (line->broken) {
        /* Reported only now, because a kernel that is exiting also disconnects. */
        line->broken = false;
        line->handlers->on_loss(line->channel, line->context);
    }
}

static void start_monitor(struct line *line)
{
    static const struct port_handlers handlers = {.on_frames = on_monitor};
    AUTO_FREE char *endpoint = alloc_format("inproc://%s", uuid_new().text);

    zmq_socket_monitor(zsock_resolve(port_socket(line->port)), endpoint,
                       ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED);
    line->monitor = port_new(line->loop, ZMQ_PAIR, &handlers, line);
    zsock_connect(port_socket(line->monitor), "%s", endpoint);
}

static void dial(struct line *line)
{
    static const struct port_handlers handlers = {on_frames, on_writable};
    AUTO_FREE char *endpoint = connection_file_endpoint(&line->connection, (int)line->channel);
    bool subscribes = line->channel == CHANNEL_IOPUB;

    line->port = port_new(line->loop, subscribes ? ZMQ_SUB : ZMQ_DEALER, &handlers, line);
    port_set_paused(line->port, line->paused);

    zsock_t *socket = port_socket(line->port);
    zsock_set_maxmsgsize(socket, (int)line->max_message_bytes);
    zsock_set_rcvhwm(socket, QUEUE_MESSAGES);
    zsock_set_reconnect_ivl(socket, REDIAL_MS);
    if (subscribes) {
        zsock_set_subscribe(socket, "");
    } else {
        zsock_set_sndhwm(socket, QUEUE_MESSAGES);
        zsock_set_identity(socket, IDENTITY);
        zsock_set_immediate(socket, 1);
    }
    start_monitor(line);
    zsock_connect(socket, "%s", endpoint);
}

static void hang_up(struct line *line)
{
    /* libzmq's thread would block on telling a monitor that has gone. */
    zmq_socket_monitor(zsock_resolve(port_socket(line->port)), NULL, 0);
    port_free(line->monitor);
    port_free(line->port);
}

static void on_redial(void *context)
{
    struct line *line = context;

    line_drain(line);
    hang_up(line);
    dial(line);
    if (line->channel != CHANNEL_IOPUB)
        line->handlers->on_writable(line->context);
}

struct line *line_new(struct event_base *loop, const struct connection_file *connection,
                      enum channel channel, size_t max_message_bytes,
                      const struct line_handlers *handlers, void *context)
{
    struct line *line = alloc_zeroed(sizeof(*line));

    line->loop = loop;
    line->connection = *connection;
    line->channel = channel;
    line->max_message_bytes = max_message_bytes;
    line->handlers = handlers;
    line->context = context;
    line->redial = timer_new(loop, on_redial, line);
    dial(line);
    return line;
}

void line_free(struct line *line)
{
    if (!line)
        return;
    hang_up(line);
    timer_free(line->redial);
    free(line);
}

bool line_is_writable(struct line *line)
{
    return port_is_writable(line->port);
}

bool line_send(struct line *line, const struct message *message)
{
    if (!line_is_writable(line))
        return false;

    zmsg_t *frames = wire_encode(message, line->connection.key);
    return port_send(line->port, &frames);
}

void line_set_paused(struct line *line, bool paused)
{
    line->paused = paused;
    port_set_paused(line->port, paused);
}

void line_wake(struct line *line)
{
    if (port_is_napping(line->port))
        port_drain(line->port);
    port_allow_naps(line->port, false);
}

void line_drain(struct line *line)
{
    port_set_paused(line->port, false);
    port_drain(line->port);
    port_set_paused(line->port, line->paused);
}
