#include "kernel-shim/shim/wiring.h"

#include <stdlib.h>
#include <sys/param.h>

#include "kernel-shim/shim/heartbeat.h"
#include "kernel-shim/shim/line.h"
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
};

struct wiring {
    struct event_base *loop;
    struct connection_file connection;
    const struct wiring_handlers *handlers;
    void *context;
    struct author self;
    struct line *lines[CHANNEL_COUNT];
    struct heartbeat *heartbeat;

    struct timer *retry;
    int64_t retry_ms;
    bool awaits_info;
    struct message *info;
    int64_t info_at_ms;
    bool iopub_delivers;
    bool ready;
};

static bool send_own(struct wiring *wiring, enum channel channel, const char *type,
                     struct bytes content)
{
    AUTO_MESSAGE struct message *request =
        compose_message(&wiring->self, channel, type, BYTES("{}"), content);

    return line_send(wiring->lines[channel], request);
}

static bool side_channels_are_up(struct wiring *wiring)
{
    return (line_is_writable(wiring->lines[CHANNEL_STDIN]) &&
            line_is_writable(wiring->lines[CHANNEL_CONTROL])) ||
           clock_now_ms() - wiring->info_at_ms >= SIDE_CHANNEL_WAIT_MS;
}

static void become_ready(struct wiring *wiring)
{
    AUTO_FREE char *endpoint = connection_file_endpoint(&wiring->connection, PORT_HEARTBEAT);

    wiring->ready = true;
    wiring->heartbeat =
        heartbeat_new(wiring->loop, endpoint, wiring->handlers->on_heartbeat, wiring->context);
    wiring->handlers->on_ready(wiring->info, wiring->context);
}

/* Takes the handshake as far as it can go. Each kernel_info_request makes the kernel publish its
 * status, so it is repeated, ever more slowly, until one of those arrives. */
static void advance(void *context)
{
    struct wiring *wiring = context;

    if (!wiring->info || !wiring->iopub_delivers) {
        if (!wiring->awaits_info && !timer_is_running(wiring->retry))
            wiring->awaits_info =
                send_own(wiring, CHANNEL_SHELL, "kernel_info_request", BYTES("{}"));
        return;
    }
    if (!wiring->ready && !side_channels_are_up(wiring)) {
        timer_start(wiring->retry, SIDE_CHANNEL_WAIT_MS);
        return;
    }
    if (!wiring->ready)
        become_ready(wiring);
    wiring->handlers->on_writable(wiring->context);
}

static void take_info(struct wiring *wiring, struct message *info)
{
    if (!wiring->info) {
        wiring->info = message_retain(info);
        wiring->info_at_ms = clock_now_ms();
    }
    wiring->awaits_info = false;
    timer_start(wiring->retry, wiring->retry_ms);
    wiring->retry_ms = MIN(2 * wiring->retry_ms, LAST_RETRY_MS);
    advance(wiring);
}

static void on_message(struct message *message, void *context)
{
    struct wiring *wiring = context;
    bool ours = json_raw_says(message_field(message, PART_PARENT, "session"), wiring->self.session);
    bool first_on_iopub = message->channel == CHANNEL_IOPUB && !wiring->iopub_delivers;

    wiring->iopub_delivers |= first_on_iopub;
    if (message->channel != CHANNEL_IOPUB)
        line_wake(wiring->lines[CHANNEL_IOPUB]);
    if (!ours || message_is_expendable(message))
        wiring->handlers->on_message(message, wiring->context);
    if (ours && message_is(message, "kernel_info_reply"))
        take_info(wiring, message);
    else if (first_on_iopub)
        advance(wiring);
}

static void on_reject(enum channel channel, struct message *headers, const struct error *err,
                      void *context)
{
    struct wiring *wiring = context;

    wiring->handlers->on_reject(channel, headers, err, wiring->context);
}

static void on_loss(enum channel channel, void *context)
{
    struct wiring *wiring = context;

    if (channel == CHANNEL_IOPUB)
        wiring->iopub_delivers = false;
    if (channel == CHANNEL_SHELL)
        wiring->awaits_info = false;
    wiring->retry_ms = FIRST_RETRY_MS;
    wiring->handlers->on_loss(channel, wiring->context);
    advance(wiring);
}

struct wiring *wiring_new(struct event_base *loop, const struct connection_file *connection,
                          size_t max_message_bytes, const struct wiring_handlers *handlers,
                          void *context)
{
    static const struct line_handlers line_handlers = {on_message, on_reject, on_loss, advance};
    struct wiring *wiring = alloc_zeroed(sizeof(*wiring));
    struct uuid session = uuid_new();

    wiring->loop = loop;
    wiring->connection = *connection;
    wiring->handlers = handlers;
    wiring->context = context;
    memcpy(wiring->self.session, session.text, sizeof(session.text));
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++) {
        wiring->lines[channel] =
            line_new(loop, connection, channel, max_message_bytes, &line_handlers, wiring);
    }
    wiring->retry = timer_new(loop, advance, wiring);
    wiring->retry_ms = FIRST_RETRY_MS;
    timer_start(wiring->retry, 0);
    return wiring;
}

void wiring_free(struct wiring *wiring)
{
    if (!wiring)
        return;
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
        line_free(wiring->lines[channel]);
    heartbeat_free(wiring->heartbeat);
    timer_free(wiring->retry);
    message_release(wiring->info);
    free(wiring);
}

bool wiring_send(struct wiring *wiring, const struct message *message)
{
    /* After a loss only the shell waits: the handshake may be stuck behind a prompt. */
    if (!wiring->ready || (message->channel == CHANNEL_SHELL && !wiring->iopub_delivers))
        return false;
    return line_send(wiring->lines[message->channel], message);
}

bool wiring_command(struct wiring *wiring, const char *type, struct bytes content)
{
    return wiring->ready && send_own(wiring, CHANNEL_CONTROL, type, content);
}

void wiring_set_paused(struct wiring *wiring, bool paused)
{
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
        line_set_paused(wiring->lines[channel], paused);
}

void wiring_drain(struct wiring *wiring)
{
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
        line_drain(wiring->lines[channel]);
}
