#include "gateway/fronts/jupyter/ws_clients.h"

#include <stdlib.h>

#include "gateway/fronts/jupyter/backlog.h"
#include "gateway/fronts/jupyter/cell_record.h"
#include "gateway/fronts/jupyter/prompts.h"
#include "gateway/fronts/jupyter/stock_client.h"
#include "gateway/http/websocket.h"
#include "protocol/base/alloc.h"
#include "protocol/base/hash.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/log.h"
#include "protocol/base/members.h"
#include "protocol/base/timer.h"
#include "protocol/base/uuid.h"
#include "sessions/executions/public.h"
#include "sessions/session/public.h"

/* A frame's envelope comes on top of the message in it. */
#define ENVELOPE_BYTES (64 * KIB)

enum {
    MAX_CONNECTED = 256,
    MAX_AWAY = 16,
    MAX_HELD = 4096, /* messages; between them they may be as large as a backlog */
};

enum {
    CLOSE_NORMAL = 1000, /* clients do not reconnect after this one */
    CLOSE_BAD_DATA = 1007,
    CLOSE_RESTART = 1012,
    CLOSE_TRY_AGAIN = 1013,
};

struct client {
    TAILQ_ENTRY(client) entry;
    struct ws_clients *ws_clients;
    struct owner *owner;
    uint64_t tag;
    bool can_return; /* it gave a session_id */
    struct backlog *backlog;
    struct timer *expiry;

    struct websocket *socket; /* NULL while it is away */
    enum framing framing;
    bool is_stock;
    bool may_be_stock;
};

struct held {
    STAILQ_ENTRY(held) entry;
    struct message *message;
    struct owner *sender;
    uint64_t tag;
};

struct ws_clients {
    struct event_base *loop;
    struct kernel *kernel; /* NULL while its session sleeps, or is yet to start */
    struct author author;  /* the kernel's, as of its latest message */
    STAILQ_HEAD(, held) held;
    size_t held_count;
    size_t held_bytes;
    struct timer *watcher;
    const struct jupyter_options *options;
    TAILQ_HEAD(, client) clients; /* of those away, the first left first */
    size_t count;
    size_t connected;
};

static void forget_socket(struct client *client)
{
    struct ws_clients *ws_clients = client->ws_clients;

    client->socket = NULL;
    ws_clients->connected--;
    if (ws_clients->kernel)
        session_let_go(kernel_session(ws_clients->kernel));
    if (ws_clients->watcher)
        timer_start(ws_clients->watcher, 0);
}

static void hang_up(struct client *client, uint16_t code, const char *reason)
{
    if (!client->socket)
        return;
    websocket_close(client->socket, code, reason);
    forget_socket(client);
}

static void client_free(void *context)
{
    struct client *client = context;

    TAILQ_REMOVE(&client->ws_clients->clients, client, entry);
    client->ws_clients->count--;
    backlog_free(client->backlog);
    timer_free(client->expiry);
    owner_release(client->owner);
    free(client);
}

/* Keeps a client that has no socket any longer. Forgetting always happens from the loop. */
static void await_return(struct client *client)
{
    struct ws_clients *ws_clients = client->ws_clients;
    struct client *oldest;

    timer_start(client->expiry,
                client->can_return ? (int64_t)(ws_clients->options->replay_s * 1000) : 0);
    TAILQ_REMOVE(&ws_clients->clients, client, entry);
    TAILQ_INSERT_TAIL(&ws_clients->clients, client, entry);

    size_t away = ws_clients->count - ws_clients->connected;
    TAILQ_FOREACH (oldest, &ws_clients->clients, entry) {
        if (!oldest->socket && away-- > MAX_AWAY)
            timer_start(oldest->expiry, 0);
    }
}

static void release_framed(void *framed)
{
    framed_free(framed);
}

static void transmit(struct message *message, void *context)
{
    struct client *client = context;
    struct framed *framed = framing_encode(client->framing, message);

    if (client->is_stock && !stock_client_can_take(framed)) {
        stock_client_substitute(framed, &client->ws_clients->author, transmit, client);
        framed_free(framed);
        return;
    }
    websocket_send(client->socket, framed->binary, framed->pieces, framed->piece_count,
                   release_framed, framed);
}

static void pump(void *context)
{
    struct client *client = context;

    while (client->socket && websocket_is_writable(client->socket)) {
        AUTO_MESSAGE struct message *message = backlog_pop(client->backlog);

        if (!message)
            return;
        transmit(message, client);
    }
}

static void enqueue(struct message *message, void *context)
{
    struct client *client = context;

    if (!client->backlog)
        return;
    if (backlog_push(client->backlog, message)) {
        pump(client);
        return;
    }
    hang_up(client, CLOSE_TRY_AGAIN, "this client is too far behind (client_backlog_bytes)");
    backlog_free(TAKE(client->backlog));
    timer_start(client->expiry, 0);
}

void ws_clients_deliver(struct ws_clients *ws_clients, struct message *message, uint64_t client)
{
    struct client *each;

    if (ws_clients->kernel)
        ws_clients->author = *kernel_author(ws_clients->kernel);
    TAILQ_FOREACH (each, &ws_clients->clients, entry) {
        if (each->tag == client && ws_clients->kernel && message_is(message, "input_request"))
            prompts_keep(ws_clients->kernel, message);
        if (message->channel == CHANNEL_IOPUB || each->tag == client)
            enqueue(message, each);
    }
}

/* ipykernel ignores a request whose header has no version, and its client would wait for ever. */
static struct message *with_version(struct message *message, struct error *err)
{
    AUTO_BUFFER struct buffer header = {0};
    struct bytes old = message->parts[PART_HEADER];
    const char *brace = memchr(old.data, '{', old.len);

    if (message_field(message, PART_HEADER, "version").len > 0)
        return message_retain(message);
    MEMBERS_OPEN(&header, MEMBER_TEXT("version", "5.3"));
    members_separate(&header);
    buffer_append(&header, bytes_slice(old, (size_t)(brace - old.data) + 1, old.len));
    return message_with_part(message, PART_HEADER, buffer_bytes(&header), err);
}

struct addressee {
    struct ws_clients *ws_clients;
    uint64_t tag;
};

static void tell_sender(struct message *message, void *context)
{
    const struct addressee *addressee = context;
    struct client *client;

    TAILQ_FOREACH (client, &addressee->ws_clients->clients, entry) {
        if (client->tag == addressee->tag)
            enqueue(message, client);
    }
}

static void refuse(struct ws_clients *ws_clients, const struct held *item, const char *why)
{
    compose_failure(&ws_clients->author, item->message->channel, item->message->parts[PART_HEADER],
                    "RequestRefused", why, tell_sender, &(struct addressee){ws_clients, item->tag});
}

static void pass_on(struct ws_clients *ws_clients, const struct held *item)
{
    struct kernel *kernel = ws_clients->kernel;
    const struct session *session = kernel_session(kernel);
    AUTO_MESSAGE struct message *answer = cell_record_answer(kernel, item->message);
    struct error err;

    if (answer) {
        tell_sender(answer, &(struct addressee){ws_clients, item->tag});
    } else if (kernel_send(kernel, item->message, item->tag,
                           session_profile(session)->jupyter_timeout_s, owner_name(item->sender),
                           &err)) {
        if (message_is(item->message, "input_reply"))
            prompts_forget(kernel);
        runner_note_request(session_runner(session), kernel, item->message);
    } else if (err.kind != ERROR_CONFLICT || !message_is(item->message, "kernel_info_request")) {
        /* @jupyterlab/services asks that of a departing kernel too, and throws if it is refused. */
        refuse(ws_clients, item, err.message);
    }
}

static void hold(struct ws_clients *ws_clients, const struct held *item)
{
    if (ws_clients->held_count == MAX_HELD ||
        ws_clients->held_bytes > (size_t)ws_clients->options->backlog_bytes) {
        refuse(ws_clients, item, "too many messages wait for the kernel");
        return;
    }

    struct held *held = alloc_zeroed(sizeof(*held));
    *held = (struct held){.message = message_retain(item->message),
                          .sender = owner_retain(item->sender),
                          .tag = item->tag};
    STAILQ_INSERT_TAIL(&ws_clients->held, held, entry);
    ws_clients->held_count++;
    ws_clients->held_bytes += message_size(item->message);
    if (ws_clients->watcher)
        timer_start(ws_clients->watcher, 0);
}

/* Sends them, unless there is a reason to refuse them. */
static void empty_held(struct ws_clients *ws_clients, const char *refusal)
{
    for (struct held *held; (held = STAILQ_FIRST(&ws_clients->held));) {
        STAILQ_REMOVE_HEAD(&ws_clients->held, entry);
        if (!refusal)
            pass_on(ws_clients, held);
        else if (!message_is(held->message, "kernel_info_request"))
            refuse(ws_clients, held, refusal);
        message_release(held->message);
        owner_release(held->sender);
        free(held);
    }
    ws_clients->held_count = ws_clients->held_bytes = 0;
}

void ws_clients_send_held(struct ws_clients *ws_clients)
{
    empty_held(ws_clients, NULL);
}

void ws_clients_refuse_held(struct ws_clients *ws_clients, const char *why)
{
    empty_held(ws_clients, why);
}

bool ws_clients_tell_held(struct ws_clients *ws_clients, const char *line)
{
    const struct held *held;

    STAILQ_FOREACH (held, &ws_clients->held, entry) {
        if (!message_is(held->message, "execute_request") ||
            bytes_is(message_field(held->message, PART_CONTENT, "silent"), "true"))
            continue;

        AUTO_MESSAGE struct message *notice =
            compose_notice(&ws_clients->author, held->message->parts[PART_HEADER], "%s", line);
        tell_sender(notice, &(struct addressee){ws_clients, held->tag});
        return true;
    }
    return false;
}

struct owner *ws_clients_first_sender(const struct ws_clients *ws_clients)
{
    return STAILQ_EMPTY(&ws_clients->held) ? NULL : STAILQ_FIRST(&ws_clients->held)->sender;
}

void ws_clients_watch(struct ws_clients *ws_clients, struct timer *timer)
{
    ws_clients->watcher = timer;
}

void ws_clients_set_kernel(struct ws_clients *ws_clients, struct kernel *kernel)
{
    for (size_t i = 0; i < ws_clients->connected; i++) {
        if (ws_clients->kernel)
            session_let_go(kernel_session(ws_clients->kernel));
        if (kernel)
            session_hold(kernel_session(kernel));
    }
    ws_clients->kernel = kernel;
    if (kernel)
        ws_clients->author = *kernel_author(kernel);
}

static void on_frame(struct bytes frame, bool binary, void *context)
{
    struct client *client = context;
    struct kernel *kernel = client->ws_clients->kernel;
    bool named_channel = true;
    struct error err;
    AUTO_MESSAGE struct message *sent =
        framing_decode(client->framing, frame, &named_channel, &err);
    AUTO_MESSAGE struct message *message = sent ? with_version(sent, &err) : NULL;

    if (message && message->channel == CHANNEL_IOPUB)
        error_set(&err, ERROR_INVALID, "only a kernel sends on the iopub channel");
    if (!message || message->channel == CHANNEL_IOPUB) {
        log_warning(kernel ? session_id(kernel_session(kernel)) : NULL,
                    "closing a client's socket: %s", err.message);
        hang_up(client, CLOSE_BAD_DATA, err.message);
        await_return(client);
        return;
    }
    client->is_stock |= client->may_be_stock && !named_channel;
    if (kernel)
        session_stay_awake(kernel_session(kernel));

    struct held item = {.message = message, .sender = client->owner, .tag = client->tag};
    if (kernel && !session_holds_code_back(kernel_session(kernel)))
        pass_on(client->ws_clients, &item);
    else
        hold(client->ws_clients, &item);
}

static void on_close(void *context)
{
    forget_socket(context);
    await_return(context);
}

static struct client *add(struct ws_clients *ws_clients, uint64_t tag, bool can_return)
{
    struct client *client = alloc_zeroed(sizeof(*client));

    client->ws_clients = ws_clients;
    client->tag = tag;
    client->can_return = can_return;
    client->backlog = backlog_new((size_t)ws_clients->options->backlog_bytes, &ws_clients->author);
    client->expiry = timer_new(ws_clients->loop, client_free, client);
    TAILQ_INSERT_TAIL(&ws_clients->clients, client, entry);
    ws_clients->count++;
    return client;
}

static struct client *find(const struct ws_clients *ws_clients, uint64_t tag)
{
    struct client *client;

    TAILQ_FOREACH (client, &ws_clients->clients, entry) {
        if (client->tag == tag && client->backlog)
            break;
    }
    return client;
}

json_t *ws_clients_list(const struct ws_clients *ws_clients)
{
    json_t *tags = json_array();
    const struct client *client;

    TAILQ_FOREACH (client, &ws_clients->clients, entry) {
        if (client->can_return && client->backlog)
            json_array_append_new(tags, json_integer((json_int_t)client->tag));
    }
    return tags;
}

void ws_clients_expect(struct ws_clients *ws_clients, const json_t *tags)
{
    for (size_t i = 0; i < json_array_size(tags); i++) {
        uint64_t tag = (uint64_t)json_integer_value(json_array_get(tags, i));

        if (!find(ws_clients, tag))
            timer_start(add(ws_clients, tag, true)->expiry,
                        (int64_t)(ws_clients->options->replay_s * 1000));
    }
}

static struct client *find_or_add(struct ws_clients *ws_clients, const char *session_name)
{
    bool named = session_name && session_name[0];
    uint64_t tag = hash_bytes(bytes_of(named ? session_name : uuid_new().text)) | 1;
    struct client *client = find(ws_clients, tag);

    if (client)
        return client;
    client = add(ws_clients, tag, named);
    timer_start(client->expiry, 0); /* unless it connects */
    return client;
}

static void welcome(struct client *client)
{
    struct kernel *kernel = client->ws_clients->kernel;

    timer_stop(client->expiry);
    client->ws_clients->connected++;
    if (kernel)
        session_hold(kernel_session(kernel));

    /* JupyterLab answers this status by reconnecting, so replaying it would never end. */
    backlog_remove_status(client->backlog, "restarting");
    pump(client);

    /* A busy kernel answers nothing, so a newcomer has no other way to learn that it is. */
    if (kernel && strcmp(kernel_state(kernel), "busy") == 0) {
        AUTO_MESSAGE struct message *status =
            compose_status(kernel_author(kernel), BYTES("{}"), "busy");
        enqueue(status, client);
    }
}

bool ws_clients_admit(struct ws_clients *ws_clients, struct http_request *upgrade,
                      struct owner *caller, size_t message_bytes, struct error *err)
{
    static const struct websocket_handlers handlers = {on_frame, pump, on_close};

    if (ws_clients->connected >= MAX_CONNECTED)
        return error_set(err, ERROR_UNAVAILABLE, "the kernel already has %d clients",
                         MAX_CONNECTED);

    struct client *client = find_or_add(ws_clients, http_request_query(upgrade, "session_id"));
    bool ruled_out = stock_client_is_ruled_out(upgrade);
    bool is_relay = stock_client_is_relay(upgrade);
    struct websocket_options options = {
        .protocol = FRAMING_V1_PROTOCOL,
        .max_message_bytes = message_bytes + ENVELOPE_BYTES,
        .ping_interval_ms = (int64_t)(ws_clients->options->ping_interval_s * 1000),
        .handlers = &handlers,
        .context = client,
    };
    struct websocket *socket = websocket_accept(upgrade, &options);

    if (!socket)
        return true;
    hang_up(client, CLOSE_NORMAL, "a newer connection has the same session_id");
    owner_release(client->owner);
    client->owner = owner_retain(caller);
    client->socket = socket;
    client->framing = websocket_has_protocol(socket) ? FRAMING_V1 : FRAMING_LEGACY;
    client->may_be_stock = client->framing == FRAMING_LEGACY && !ruled_out;
    client->is_stock = client->may_be_stock && is_relay;
    welcome(client);
    return true;
}

size_t ws_clients_connections(const struct ws_clients *ws_clients)
{
    return ws_clients->connected;
}

struct ws_clients *ws_clients_new(struct event_base *loop, const struct jupyter_options *options)
{
    struct ws_clients *ws_clients = alloc_zeroed(sizeof(*ws_clients));

    ws_clients->loop = loop;
    ws_clients->options = options;
    STAILQ_INIT(&ws_clients->held);
    TAILQ_INIT(&ws_clients->clients);
    return ws_clients;
}

static void close_all(struct ws_clients *ws_clients, uint16_t code, const char *reason)
{
    struct client *client;

    ws_clients_refuse_held(ws_clients, reason);
    while ((client = TAILQ_FIRST(&ws_clients->clients))) {
        for (struct message *message; client->socket && (message = backlog_pop(client->backlog));) {
            transmit(message, client);
            message_release(message);
        }
        hang_up(client, code, reason);
        client_free(client);
    }
}

void ws_clients_send_away(struct ws_clients *ws_clients)
{
    close_all(ws_clients, CLOSE_RESTART, "the gateway is shutting down");
}

void ws_clients_free(struct ws_clients *ws_clients)
{
    if (!ws_clients)
        return;
    close_all(ws_clients, CLOSE_NORMAL, "the kernel has gone");
    free(ws_clients);
}
