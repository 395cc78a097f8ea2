#include "kernel-shim/shim/channel_socket.h"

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
    EAGER_REDIAL_MS = 1,
};

/* The kernel sends a prompt to the stdin socket that has the same name as the asking shell. */
#define IDENTITY "cellblock"

struct channel_socket {
    struct event_base *loop;
    struct connection_file connection;
    enum channel channel;
    size_t max_message_bytes;
    const struct channel_socket_handlers *handlers;
    void *context;
    struct port *port;
    struct port *monitor;
    struct timer *redial;
    bool paused;
    bool broken;
};

static void on_frames(zmsg_t *frames, void *context)
{
    struct channel_socket *sock = context;
    AUTO_MESSAGE struct message *message = NULL;
    size_t size = zmsg_content_size(frames);
    struct error err;

    if (size <= sock->max_message_bytes) {
        message = wire_decode(frames, sock->channel, sock->connection.key, &err);
        size = message ? message_size(message) : 0;
    }
    if (size > sock->max_message_bytes) {
        AUTO_MESSAGE struct message *headers = wire_decode_headers(frames, sock->channel, &err);

        error_set(&err, ERROR_TOO_LARGE,
                  "a message of %zu bytes is over the limit of %zu (message_bytes)", size,
                  sock->max_message_bytes);
        sock->handlers->on_reject(sock->channel, headers, &err, sock->context);
    } else if (message) {
        port_allow_naps(sock->port, message_is_expendable(message));
        sock->handlers->on_message(message, sock->context);
    } else {
        sock->handlers->on_reject(sock->channel, NULL, &err, sock->context);
    }
}

static void on_writable(void *context)
{
    struct channel_socket *sock = context;

    sock->handlers->on_writable(sock->context);
}

static void on_monitor(zmsg_t *frames, void *context)
{
    struct channel_socket *sock = context;
    uint16_t event;

    memcpy(&event, zframe_data(zmsg_first(frames)), sizeof(event));
    if (event == ZMQ_EVENT_DISCONNECTED) {
        sock->broken = true;
        timer_start(sock->redial, REDIAL_MS);
    } else if (sock->broken) {
        /* Reported only now, because a kernel that is exiting also disconnects. */
        sock->broken = false;
        sock->handlers->on_loss(sock->channel, sock->context);
    }
}

static void start_monitor(struct channel_socket *sock)
{
    static const struct port_handlers handlers = {.on_frames = on_monitor};
    AUTO_FREE char *endpoint = alloc_format("inproc://%s", uuid_new().text);

    zmq_socket_monitor(zsock_resolve(port_socket(sock->port)), endpoint,
                       ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED);
    sock->monitor = port_new(sock->loop, ZMQ_PAIR, &handlers, sock);
    zsock_connect(port_socket(sock->monitor), "%s", endpoint);
}

static void open_port(struct channel_socket *sock)
{
    static const struct port_handlers handlers = {on_frames, on_writable};
    bool subscribes = sock->channel == CHANNEL_IOPUB;

    sock->port = port_new(sock->loop, subscribes ? ZMQ_SUB : ZMQ_DEALER, &handlers, sock);
    port_set_paused(sock->port, sock->paused);

    zsock_t *socket = port_socket(sock->port);
    zsock_set_maxmsgsize(socket, (int)sock->max_message_bytes);
    zsock_set_rcvhwm(socket, QUEUE_MESSAGES);
    if (subscribes) {
        zsock_set_subscribe(socket, "");
    } else {
        zsock_set_sndhwm(socket, QUEUE_MESSAGES);
        zsock_set_identity(socket, IDENTITY);
        zsock_set_immediate(socket, 1);
    }
    start_monitor(sock);
}

void channel_socket_dial(struct channel_socket *sock, bool is_imminent)
{
    AUTO_FREE char *endpoint = connection_file_endpoint(&sock->connection, (int)sock->channel);
    zsock_t *socket = port_socket(sock->port);

    zsock_set_reconnect_ivl(socket, is_imminent ? EAGER_REDIAL_MS : REDIAL_MS);
    zsock_set_reconnect_ivl_max(socket, is_imminent ? 2 * EAGER_REDIAL_MS : 0);
    zsock_connect(socket, "%s", endpoint);
    port_review(sock->port);
}

static void hang_up(struct channel_socket *sock)
{
    /* libzmq's thread would block on telling a monitor that has gone. */
    zmq_socket_monitor(zsock_resolve(port_socket(sock->port)), NULL, 0);
    port_free(sock->monitor);
    port_free(sock->port);
}

static void on_redial(void *context)
{
    struct channel_socket *sock = context;

    channel_socket_drain(sock);
    hang_up(sock);
    open_port(sock);
    channel_socket_dial(sock, false);
    if (sock->channel != CHANNEL_IOPUB)
        sock->handlers->on_writable(sock->context);
}

struct channel_socket *channel_socket_new(struct event_base *loop,
                                          const struct connection_file *connection,
                                          enum channel channel, size_t max_message_bytes,
                                          const struct channel_socket_handlers *handlers,
                                          void *context)
{
    struct channel_socket *sock = alloc_zeroed(sizeof(*sock));

    sock->loop = loop;
    sock->connection = *connection;
    sock->channel = channel;
    sock->max_message_bytes = max_message_bytes;
    sock->handlers = handlers;
    sock->context = context;
    sock->redial = timer_new(loop, on_redial, sock);
    open_port(sock);
    return sock;
}

void channel_socket_free(struct channel_socket *sock)
{
    if (!sock)
        return;
    hang_up(sock);
    timer_free(sock->redial);
    free(sock);
}

bool channel_socket_is_writable(struct channel_socket *sock)
{
    return port_is_writable(sock->port);
}

bool channel_socket_send(struct channel_socket *sock, const struct message *message)
{
    if (!channel_socket_is_writable(sock))
        return false;

    zmsg_t *frames = wire_encode(message, sock->connection.key);
    return port_send(sock->port, &frames);
}

void channel_socket_set_paused(struct channel_socket *sock, bool paused)
{
    sock->paused = paused;
    port_set_paused(sock->port, paused);
}

void channel_socket_wake(struct channel_socket *sock)
{
    if (port_is_napping(sock->port))
        port_drain(sock->port);
    port_allow_naps(sock->port, false);
}

void channel_socket_drain(struct channel_socket *sock)
{
    port_set_paused(sock->port, false);
    port_drain(sock->port);
    port_set_paused(sock->port, sock->paused);
}
