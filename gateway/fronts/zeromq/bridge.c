#include "gateway/fronts/zeromq/bridge.h"

#include "gateway/fronts/common/limit_advice.h"
#include "protocol/base/alloc.h"
#include "protocol/base/hash.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/log.h"
#include "protocol/base/members.h"
#include "protocol/jupyter/port.h"
#include "protocol/jupyter/wire.h"
#include "sessions/policy/public.h"
#include "sessions/session/public.h"

enum {
    MAX_PEERS = 256,
    /* Messages that may wait for one slow client, which then misses further ones. */
    MAX_QUEUED_MESSAGES = 200000,
    LINGER_MS = 1000,
};

/* A client's ZeroMQ identity, and the number that stands for it. */
struct peer {
    uint64_t tag;
    zframe_t *identity;
};

struct door {
    struct bridge *bridge;
    int index;
    struct port *port;
};

struct bridge {
    struct connection_file connection;
    struct kernel *kernel; /* NULL once finished */
    struct observer observer;
    void (*on_finish)(bool asked, void *context);
    void *context;
    struct door doors[PORT_COUNT];
    struct peer peers[MAX_PEERS];
    size_t next_peer;
};

struct addressee {
    struct bridge *bridge;
    uint64_t tag;
};

static struct peer *find_peer(struct bridge *bridge, uint64_t tag)
{
    for (size_t i = 0; i < MAX_PEERS; i++) {
        if (bridge->peers[i].identity && bridge->peers[i].tag == tag)
            return &bridge->peers[i];
    }
    return NULL;
}

static uint64_t remember_peer(struct bridge *bridge, zframe_t *identity)
{
    uint64_t tag =
        hash_bytes((struct bytes){(char *)zframe_data(identity), zframe_size(identity)}) | 1;

    if (!find_peer(bridge, tag)) {
        struct peer *oldest = &bridge->peers[bridge->next_peer++ % MAX_PEERS];

        zframe_destroy(&oldest->identity);
        *oldest = (struct peer){tag, zframe_dup(identity)};
    }
    return tag;
}

static void send_out(struct message *message, void *context)
{
    const struct addressee *addressee = context;
    struct bridge *bridge = addressee->bridge;
    const struct peer *peer =
        message->channel == CHANNEL_IOPUB ? NULL : find_peer(bridge, addressee->tag);

    if (message->channel != CHANNEL_IOPUB && !peer)
        return;

    zmsg_t *frames = wire_encode(message, bridge->connection.key);
    if (peer)
        zmsg_pushmem(frames, zframe_data(peer->identity), zframe_size(peer->identity));
    else
        zmsg_pushmem(frames, message->type.data, message->type.len);
    port_send(bridge->doors[message->channel].port, &frames);
}

static void send_new(struct addressee *addressee, enum channel channel, const char *type,
                     struct bytes parent, struct bytes content)
{
    AUTO_MESSAGE struct message *message =
        compose_message(kernel_author(addressee->bridge->kernel), channel, type, parent, content);

    send_out(message, addressee);
}

static void finish(struct bridge *bridge, bool asked)
{
    observer_remove(&bridge->observer);
    session_let_go(kernel_session(TAKE(bridge->kernel)));
    bridge->on_finish(asked, bridge->context);
}

static void shut_down(struct addressee *asker, const struct message *request)
{
    bool restart = bytes_is(message_field(request, PART_CONTENT, "restart"), "true");
    struct bytes content = restart ? BYTES(JSON_TEXT({"status":"ok","restart":true}))
                                   : BYTES(JSON_TEXT({"status":"ok","restart":false}));

    send_new(asker, request->channel, "shutdown_reply", request->parts[PART_HEADER], content);
    send_new(asker, CHANNEL_IOPUB, "shutdown_reply", request->parts[PART_HEADER], content);
    finish(asker->bridge, true);
}

static void take_request(struct bridge *bridge, enum channel channel, zmsg_t *frames)
{
    struct error err;
    AUTO_MESSAGE struct message *message =
        wire_decode(frames, channel, bridge->connection.key, &err);

    if (!message) {
        log_warning(NULL, "ignoring a client's message on %s: %s", channel_name(channel),
                    err.message);
        return;
    }

    struct addressee asker = {bridge, remember_peer(bridge, zmsg_first(frames))};
    double timeout_s = session_profile(kernel_session(bridge->kernel))->jupyter_timeout_s;

    if (message_is(message, "shutdown_request")) {
        shut_down(&asker, message);
    } else if (message_is(message, "interrupt_request")) {
        /* The kernel behind may take its interrupts only as signals. */
        kernel_interrupt(bridge->kernel);
        send_new(&asker, channel, "interrupt_reply", message->parts[PART_HEADER],
                 BYTES(JSON_TEXT({"status":"ok"})));
    } else if (!kernel_send(bridge->kernel, message, asker.tag, timeout_s, OWNER_ADMIN, &err)) {
        compose_failure(kernel_author(bridge->kernel), channel, message->parts[PART_HEADER],
                        "RequestRefused", err.message, send_out, &asker);
    }
}

static void on_frames(zmsg_t *frames, void *context)
{
    struct door *door = context;
    struct bridge *bridge = door->bridge;

    if (!bridge->kernel)
        return;
    if (door->index == PORT_HEARTBEAT) {
        zmsg_t *echo = zmsg_dup(frames);
        port_send(door->port, &echo);
    } else if (door->index != CHANNEL_IOPUB) {
        take_request(bridge, (enum channel)door->index, frames);
    } else if (zframe_size(zmsg_first(frames)) == 1 && zframe_data(zmsg_first(frames))[0] == 1) {
        /* That byte is a subscription to everything. */
        send_new(&(struct addressee){bridge, 0}, CHANNEL_IOPUB, "iopub_welcome", BYTES("{}"),
                 BYTES(JSON_TEXT({"subscription":""})));
    }
}

static void on_message(struct message *message, uint64_t client, void *context)
{
    /* Unprompted statuses are a server's to send, and the welcome was meant for the shim. */
    bool unprompted = message_field(message, PART_PARENT, "msg_id").len == 0;

    if (!unprompted || (!message_is(message, "status") && !message_is(message, "iopub_welcome")))
        send_out(message, &(struct addressee){context, client});

    const struct bridge *bridge = context;
    AUTO_MESSAGE struct message *advice =
        limit_advice_after(FRONT_STAND_IN, bridge->kernel, message);
    if (advice)
        send_out(advice, &(struct addressee){context, 0});
}

static void on_change(enum kernel_change change, void *context)
{
    if (change != KERNEL_READY)
        finish(context, false);
}

static bool open_door(struct bridge *bridge, struct event_base *loop, int index, struct error *err)
{
    static const struct port_handlers handlers = {.on_frames = on_frames};
    AUTO_FREE char *endpoint = connection_file_endpoint(&bridge->connection, index);
    struct door *door = &bridge->doors[index];

    *door = (struct door){
        bridge, index,
        port_new(loop, index == CHANNEL_IOPUB ? ZMQ_XPUB : ZMQ_ROUTER, &handlers, door)};

    zsock_t *socket = port_socket(door->port);
    zsock_set_sndhwm(socket, MAX_QUEUED_MESSAGES);
    zsock_set_linger(socket, LINGER_MS);
    zsock_set_maxmsgsize(socket, INT32_MAX);
    if (index == CHANNEL_IOPUB)
        zsock_set_xpub_verbose(socket, 1);
    else
        zsock_set_router_handover(socket, 1);
    return zmq_bind(zsock_resolve(socket), endpoint) == 0 || error_errno(err, "bind %s", endpoint);
}

struct bridge *bridge_new(struct event_base *loop, const struct connection_file *connection,
                          struct kernel *kernel, void (*on_finish)(bool asked, void *context),
                          void *context, struct error *err)
{
    struct bridge *bridge = alloc_zeroed(sizeof(*bridge));

    port_init_library();
    bridge->connection = *connection;
    for (int i = 0; i < PORT_COUNT; i++) {
        if (!open_door(bridge, loop, i, err)) {
            bridge_free(bridge);
            return NULL;
        }
    }
    bridge->kernel = kernel;
    bridge->on_finish = on_finish;
    bridge->context = context;
    bridge->observer =
        (struct observer){.on_message = on_message, .on_change = on_change, .context = bridge};
    kernel_observe(kernel, &bridge->observer);
    session_hold(kernel_session(kernel));
    return bridge;
}

void bridge_free(struct bridge *bridge)
{
    if (!bridge)
        return;
    observer_remove(&bridge->observer);
    for (size_t i = 0; i < PORT_COUNT; i++)
        port_free(bridge->doors[i].port);
    for (size_t i = 0; i < MAX_PEERS; i++)
        zframe_destroy(&bridge->peers[i].identity);
    zsys_shutdown();
    free(bridge);
}

void bridge_interrupt(struct bridge *bridge)
{
    if (bridge->kernel)
        kernel_interrupt(bridge->kernel);
}
