#include "kernel-shim/shim/kernel_sockets.h"

#include <stdlib.h>
#include <sys/param.h>

#include "kernel-shim/shim/channel_socket.h"
#include "kernel-shim/shim/heartbeat.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/timer.h"
#include "protocol/base/uuid.h"
#include "protocol/jupyter/compose.h"

enum {
    FIRST_RETRY_MS = 2,
    LAST_RETRY_MS = 500,
    /* A prompt is lost unless stdin is connected, but a kernel need not have that socket. */
    SIDE_CHANNEL_WAIT_MS = 500,
    INTERRUPT_WAIT_MS = 1000,
};

struct kernel_sockets {
    struct event_base *loop;
    struct connection_file connection;
    const struct kernel_sockets_handlers *handlers;
    void *context;
    struct author self;
    struct channel_socket *channels[CHANNEL_COUNT];
    struct heartbeat *heartbeat;

    struct timer *interrupt; /* runs while its reply is awaited */
    struct timer *retry;
    int64_t retry_ms;
    bool awaits_info;
    struct message *info;
    int64_t info_at_ms;
    bool iopub_delivers;
    bool ready;
};

static bool send_own(struct kernel_sockets *sockets, enum channel channel, const char *type,
                     struct bytes content)
{
    AUTO_MESSAGE struct message *request =
        compose_message(&sockets->self, channel, type, BYTES("{}"), content);

    return channel_socket_send(sockets->channels[channel], request);
}

static bool side_channels_are_up(struct kernel_sockets *sockets)
{
    return (channel_socket_is_writable(sockets->channels[CHANNEL_STDIN]) &&
            channel_socket_is_writable(sockets->channels[CHANNEL_CONTROL])) ||
           clock_now_ms() - sockets->info_at_ms >= SIDE_CHANNEL_WAIT_MS;
}

static void become_ready(struct kernel_sockets *sockets)
{
    AUTO_FREE char *endpoint = connection_file_endpoint(&sockets->connection, PORT_HEARTBEAT);

    sockets->ready = true;
    sockets->heartbeat =
        heartbeat_new(sockets->loop, endpoint, sockets->handlers->on_heartbeat, sockets->context);
    sockets->handlers->on_ready(sockets->info, sockets->context);
}

/* Takes the handshake as far as it can go. Each kernel_info_request makes the kernel publish its
 * status, so it is repeated, ever more slowly, until one of those arrives. */
static void advance(void *context)
{
    struct kernel_sockets *sockets = context;

    if (!sockets->info || !sockets->iopub_delivers) {
        if (!sockets->awaits_info && !timer_is_running(sockets->retry))
            sockets->awaits_info =
                send_own(sockets, CHANNEL_SHELL, "kernel_info_request", BYTES("{}"));
        return;
    }
    if (!sockets->ready && !side_channels_are_up(sockets)) {
        timer_start(sockets->retry, SIDE_CHANNEL_WAIT_MS);
        return;
    }
    if (!sockets->ready)
        become_ready(sockets);
    sockets->handlers->on_writable(sockets->context);
}

static void take_info(struct kernel_sockets *sockets, struct message *info)
{
    if (!sockets->info) {
        sockets->info = message_retain(info);
        sockets->info_at_ms = clock_now_ms();
    }
    sockets->awaits_info = false;
    timer_start(sockets->retry, sockets->retry_ms);
    sockets->retry_ms = MIN(2 * sockets->retry_ms, LAST_RETRY_MS);
    advance(sockets);
}

static void on_message(struct message *message, void *context)
{
    struct kernel_sockets *sockets = context;
    bool ours =
        json_raw_says(message_field(message, PART_PARENT, "session"), sockets->self.session);
    bool first_on_iopub = message->channel == CHANNEL_IOPUB && !sockets->iopub_delivers;

    sockets->iopub_delivers |= first_on_iopub;
    if (message->channel != CHANNEL_IOPUB)
        channel_socket_wake(sockets->channels[CHANNEL_IOPUB]);
    if (!ours || message_is_expendable(message))
        sockets->handlers->on_message(message, sockets->context);
    if (ours && message_is(message, "interrupt_reply"))
        timer_start(sockets->interrupt, 0);
    if (ours && message_is(message, "kernel_info_reply"))
        take_info(sockets, message);
    else if (first_on_iopub)
        advance(sockets);
}

static void on_reject(enum channel channel, struct message *headers, const struct error *err,
                      void *context)
{
    struct kernel_sockets *sockets = context;

    sockets->handlers->on_reject(channel, headers, err, sockets->context);
}

static void on_loss(enum channel channel, void *context)
{
    struct kernel_sockets *sockets = context;

    if (channel == CHANNEL_IOPUB)
        sockets->iopub_delivers = false;
    if (channel == CHANNEL_SHELL)
        sockets->awaits_info = false;
    sockets->retry_ms = FIRST_RETRY_MS;
    sockets->handlers->on_loss(channel, sockets->context);
    advance(sockets);
}

struct kernel_sockets *kernel_sockets_new(struct event_base *loop,
                                          const struct connection_file *connection,
                                          size_t max_message_bytes,
                                          const struct kernel_sockets_handlers *handlers,
                                          void *context)
{
    static const struct channel_socket_handlers channel_socket_handlers = {on_message, on_reject,
                                                                           on_loss, advance};
    struct kernel_sockets *sockets = alloc_zeroed(sizeof(*sockets));
    struct uuid session = uuid_new();

    sockets->loop = loop;
    sockets->connection = *connection;
    sockets->handlers = handlers;
    sockets->context = context;
    memcpy(sockets->self.session, session.text, sizeof(session.text));
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++) {
        sockets->channels[channel] = channel_socket_new(
            loop, connection, channel, max_message_bytes, &channel_socket_handlers, sockets);
    }
    sockets->interrupt = timer_new(loop, advance, sockets);
    sockets->retry = timer_new(loop, advance, sockets);
    sockets->retry_ms = FIRST_RETRY_MS;
    timer_start(sockets->retry, 0);
    return sockets;
}

void kernel_sockets_dial(struct kernel_sockets *sockets, bool is_imminent)
{
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
        channel_socket_dial(sockets->channels[channel], is_imminent);
}

void kernel_sockets_free(struct kernel_sockets *sockets)
{
    if (!sockets)
        return;
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
        channel_socket_free(sockets->channels[channel]);
    heartbeat_free(sockets->heartbeat);
    timer_free(sockets->interrupt);
    timer_free(sockets->retry);
    message_release(sockets->info);
    free(sockets);
}

bool kernel_sockets_send(struct kernel_sockets *sockets, const struct message *message)
{
    bool shell_waits = !sockets->iopub_delivers || timer_is_running(sockets->interrupt);

    /* After a loss only the shell waits: the handshake may be stuck behind a prompt. */
    if (!sockets->ready || (message->channel == CHANNEL_SHELL && shell_waits))
        return false;
    heartbeat_note_use(sockets->heartbeat);
    return channel_socket_send(sockets->channels[message->channel], message);
}

bool kernel_sockets_command(struct kernel_sockets *sockets, const char *type, struct bytes content)
{
    return sockets->ready && send_own(sockets, CHANNEL_CONTROL, type, content);
}

void kernel_sockets_interrupt(struct kernel_sockets *sockets)
{
    if (kernel_sockets_command(sockets, "interrupt_request", BYTES("{}")))
        timer_start(sockets->interrupt, INTERRUPT_WAIT_MS);
}

void kernel_sockets_set_paused(struct kernel_sockets *sockets, bool paused)
{
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
        channel_socket_set_paused(sockets->channels[channel], paused);
}

void kernel_sockets_drain(struct kernel_sockets *sockets)
{
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
        channel_socket_drain(sockets->channels[channel]);
}
