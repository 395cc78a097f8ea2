#include "kernel-shim/shim/slot.h"

#include <signal.h>

#include "kernel-shim/shim/inbox.h"
#include "kernel-shim/shim/kernel_process.h"
#include "kernel-shim/shim/kernel_sockets.h"
#include "kernel-shim/shim/requests.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/log.h"
#include "protocol/base/members.h"
#include "protocol/base/timer.h"

enum {
    /* Each launch gets fresh ports, below the range that outgoing connections draw from. */
    FIRST_PORT = 21000,
    PORT_SETS = 2000,
    /* A kernel that sends this many forged or malformed messages is killed. */
    MAX_BAD_MESSAGES = 100,
    NUDGE_MS = 250,
    MAX_NUDGES = 5,
};

struct slot {
    struct slot_services *services;
    struct inbox inbox;
    struct outbox outbox;
    struct requests *requests;
    bool is_final; /* no restart will follow */

    /* The present run, if `process` is set. */
    struct kernel_process *process;
    int first_port;
    struct console *console;
    struct unsent *unsent;
    struct kernel_sockets *sockets;
    bool has_dialled;
    bool interrupt_by_message;
    struct timer *nudge; /* from an interrupt until a cell is answered */
    unsigned nudges;
    struct message *info; /* its kernel_info_reply, once it is ready */
    bool stopping;
    unsigned bad_messages;
};

uint32_t slot_number(const struct slot *slot)
{
    return slot->outbox.kernel_number;
}

bool slot_has_port(const struct slot *slot, uint16_t port)
{
    return slot->process && port >= slot->first_port && port < slot->first_port + PORT_COUNT;
}

static void emit(struct slot *slot, enum control_event type, json_t *json)
{
    uplink_emit_json(slot->services->uplink, type, slot_number(slot), json);
}

static void refuse(struct slot *slot, const struct inbox_item *item, const char *why)
{
    outbox_fail(&slot->outbox, item->message->channel, item->message->parts[PART_HEADER],
                item->client, "RequestRefused", why);
}

static bool send_item(const struct inbox_item *item, void *context)
{
    struct slot *slot = context;

    /* Or it could overtake an interrupt, and be hit by it. */
    if (item->message->channel == CHANNEL_SHELL && kernel_process_awaits_signal(slot->process))
        return false;
    if (item->message->channel == CHANNEL_SHELL && !requests_has_room(slot->requests)) {
        refuse(slot, item, "too many requests already wait for the kernel");
        return true;
    }
    if (!kernel_sockets_send(slot->sockets, item->message))
        return false;
    if (requests_has_room(slot->requests))
        requests_enter(slot->requests, item->message, item->client, item->timeout_ms);
    return true;
}

static void send_waiting(void *context)
{
    struct slot *slot = context;

    if (slot->process && kernel_process_is_alive(slot->process) && !slot->stopping)
        inbox_offer(&slot->inbox, send_item, slot);
}

/* Enters a message as though it had been sent, so that it shares the fate of those that were. */
static bool write_off(const struct inbox_item *item, void *context)
{
    struct slot *slot = context;

    requests_enter(slot->requests, item->message, item->client, 0);
    return true;
}

void slot_send(struct slot *slot, const struct frame *request)
{
    struct error err;
    AUTO_MESSAGE struct message *message = message_unpack(request->body, &err);
    struct inbox_item item = {.message = message,
                              .client = request->header.client,
                              .timeout_ms = request->header.argument};

    if (!message || message->channel == CHANNEL_IOPUB)
        log_warning(NULL, "the gateway sent a message that no kernel takes");
    else if (inbox_add(&slot->inbox, item, &err))
        send_waiting(slot);
    else
        refuse(slot, &item, err.message);
}

static void on_ready(struct message *info, void *context)
{
    struct slot *slot = context;

    slot->info = message_retain(info);
    console_meet_kernel(slot->console, info);
    author_follow(&slot->outbox.author, info);
    outbox_send(&slot->outbox, info, 0);
    emit(slot, EVENT_KERNEL_READY,
         json_pack("{ss*}", "cold", kernel_process_why_cold(slot->process)));
}

static void on_message(struct message *message, void *context)
{
    struct slot *slot = context;

    if (message_is_status(message, "idle"))
        console_end_cell(slot->console);
    if (message_is(message, "execute_reply"))
        timer_stop(slot->nudge);
    unsent_relay(slot->unsent, message);
}

static void on_console_text(const char *stream, struct bytes text, void *context)
{
    struct slot *slot = context;

    requests_relay_text(slot->requests, stream, text);
}

static void on_reject(enum channel channel, struct message *headers, const struct error *err,
                      void *context)
{
    struct slot *slot = context;

    if (!headers && ++slot->bad_messages >= MAX_BAD_MESSAGES) {
        if (slot->bad_messages == MAX_BAD_MESSAGES)
            kernel_process_kill(slot->process, "bad_messages");
        return;
    }
    requests_report_fault(slot->requests, channel, headers, err->message);
}

static void on_loss(enum channel channel, void *context)
{
    struct slot *slot = context;
    AUTO_FREE char *fault = alloc_format(
        "a message over the limit of %zu bytes (message_bytes) broke the %s connection, and "
        "those right behind it were lost",
        slot->services->message_bytes, channel_name(channel));

    requests_report_fault(slot->requests, channel, NULL, fault);
    if (channel == CHANNEL_IOPUB)
        requests_expect_no_idle(slot->requests);
}

static void on_heartbeat(bool beating, void *context)
{
    struct slot *slot = context;
    struct frame_header header = {
        .type = EVENT_HEARTBEAT, .target = slot_number(slot), .argument = beating};

    uplink_emit(slot->services->uplink, (struct frame){header, NULL});
}

static void on_overrun(enum overrun overrun, void *context)
{
    struct slot *slot = context;

    if (overrun == OVERRUN_DEADLINE)
        slot_interrupt(slot);
    else
        kernel_process_kill(slot->process, "timeout");
}

static void conclude(struct slot *slot)
{
    if (slot->is_final)
        inbox_offer(&slot->inbox, write_off, slot);
    requests_abandon(slot->requests);
    emit(slot, EVENT_KERNEL_ENDED, NULL);
    if (slot->is_final)
        slot->services->on_finished(slot, slot->services->context);
}

static void on_process_exit(json_t *outcome, void *context)
{
    struct slot *slot = context;

    kernel_sockets_drain(slot->sockets);
    unsent_finish(slot->unsent);
    kernel_sockets_free(TAKE(slot->sockets));
    kernel_process_free(TAKE(slot->process));
    console_free(TAKE(slot->console));
    unsent_free(TAKE(slot->unsent));
    timer_stop(slot->nudge);

    /* What waited for a kernel that crashed was written for its variables, which are gone. */
    if (slot->info && !slot->stopping)
        inbox_offer(&slot->inbox, write_off, slot);
    if (slot->stopping)
        json_object_set_new(outcome, "asked", json_true());
    message_release(TAKE(slot->info));
    slot->stopping = false;
    emit(slot, EVENT_KERNEL_EXITED, outcome);
    conclude(slot);
}

static void dial(struct slot *slot, bool is_imminent)
{
    if (!slot->has_dialled)
        kernel_sockets_dial(slot->sockets, is_imminent);
    slot->has_dialled = true;
}

/* A seed's child answers about when it listens. To have dialled earlier would mean a wait for the
 * next try. */
static void on_seed_answer(void *context)
{
    struct slot *slot = context;

    dial(slot, !kernel_process_why_cold(slot->process));
}

void slot_start(struct slot *slot, const json_t *launch, struct rights *seed_socket)
{
    static const struct kernel_sockets_handlers handlers = {on_ready,  send_waiting, on_message,
                                                            on_reject, on_loss,      on_heartbeat};
    static const struct kernel_process_handlers process_handlers = {on_seed_answer, send_waiting,
                                                                    on_process_exit};
    struct slot_services *services = slot->services;
    bool has_seed = seed_socket->count > 0;

    if (slot->process)
        return;

    int port_set = (int)(services->launches++ % PORT_SETS);
    struct connection_file connection = connection_file_local(FIRST_PORT + port_set * PORT_COUNT);

    slot->first_port = connection.ports[0];
    slot->interrupt_by_message = json_is_true(json_object_get(launch, "interrupt_by_message"));
    slot->bad_messages = 0;
    slot->unsent = unsent_new(services->loop, &slot->outbox.author, slot->requests);
    slot->console = console_new(services->loop, slot->unsent, on_console_text, slot);
    slot->process = kernel_process_start(services->loop, services->spawner, slot->console, launch,
                                         has_seed ? fd_take(&seed_socket->fds[0]) : -1, &connection,
                                         &process_handlers, slot);
    slot->sockets =
        kernel_sockets_new(services->loop, &connection, services->message_bytes, &handlers, slot);
    slot->has_dialled = false;
    if (!has_seed)
        dial(slot, false);
    slot_review_pause(slot);
}

static bool is_implemented_by(const struct slot *slot, const char *name)
{
    return slot->info &&
           json_raw_says(message_field(slot->info, PART_CONTENT, "implementation"), name);
}

/* Python notes a signal and acts on it between two instructions. One that comes just ahead of a
 * system call, or reaches another thread, therefore waits until that call ends. SIGURG ends it in
 * a Python kernel (cellblock_seed/interrupts.py), and is ignored by other programs.
 *
 * IJava, which goes by the name of its library, forgets an interrupt that comes while it compiles a
 * statement. So it is asked again. */
static void nudge(void *context)
{
    struct slot *slot = context;

    if (!requests_is_running_code(slot->requests))
        return;
    if (slot->interrupt_by_message && is_implemented_by(slot, "jupyter-jvm-basekernel"))
        kernel_sockets_interrupt(slot->sockets);
    else
        kernel_process_signal(slot->process, SIGURG);
    if (++slot->nudges < MAX_NUDGES)
        timer_start(slot->nudge, NUDGE_MS << slot->nudges);
}

void slot_interrupt(struct slot *slot)
{
    /* A kernel that is still starting has no handler yet, and would die. */
    if (!slot->info)
        return;
    /* It exits at an interrupt, even with nothing to stop. */
    if (is_implemented_by(slot, "xeus-cling") && !requests_is_running_code(slot->requests))
        return;
    if (slot->interrupt_by_message)
        kernel_sockets_interrupt(slot->sockets);
    else
        kernel_process_signal(slot->process, SIGINT);
    slot->nudges = 0;
    if (requests_is_running_code(slot->requests))
        timer_start(slot->nudge, NUDGE_MS);
}

void slot_stop(struct slot *slot, bool restart, bool kill)
{
    slot->is_final |= !restart;
    if (!slot->process && slot->is_final)
        conclude(slot);
    else if (slot->process && !slot->stopping) {
        struct bytes content =
            restart ? BYTES(JSON_TEXT({"restart":true})) : BYTES(JSON_TEXT({"restart":false}));

        slot->stopping = true;
        if (!kill && requests_is_running_code(slot->requests))
            slot_interrupt(slot);
        inbox_offer(&slot->inbox, write_off, slot);
        if (!kill && kernel_sockets_command(slot->sockets, "shutdown_request", content))
            kernel_process_expect_exit(slot->process);
        else if (kill && !restart)
            kernel_process_discard(slot->process);
        else
            kernel_process_kill(slot->process, NULL);
    }
}

void slot_review_pause(struct slot *slot)
{
    if (!slot->process)
        return;
    kernel_sockets_set_paused(slot->sockets, slot->services->paused);
    console_set_paused(slot->console, slot->services->paused);
}

static enum control_kernel_state state_of(const struct slot *slot)
{
    if (!slot->process)
        return CONTROL_KERNEL_ABSENT;
    if (slot->stopping)
        return CONTROL_KERNEL_STOPPING;
    if (!slot->info)
        return CONTROL_KERNEL_STARTING;
    return requests_is_running_code(slot->requests) ? CONTROL_KERNEL_BUSY : CONTROL_KERNEL_IDLE;
}

static void report_item(struct slot *slot, const struct inbox_item *item)
{
    struct frame event = {
        {.type = EVENT_REPORT_CELL, .target = slot_number(slot), .client = item->client},
        blob_copy(item->message->parts[PART_HEADER])};

    uplink_emit(slot->services->uplink, event);
    blob_release(event.body);
}

void slot_report(struct slot *slot)
{
    struct frame_header header = {
        .type = EVENT_REPORT_KERNEL, .target = slot_number(slot), .argument = state_of(slot)};
    const struct inbox_item *item;

    if (slot->info)
        outbox_send(&slot->outbox, slot->info, 0);
    uplink_emit(slot->services->uplink, (struct frame){header, NULL});
    requests_report(slot->requests);
    STAILQ_FOREACH (item, &slot->inbox.channels[CHANNEL_SHELL], entry) {
        if (message_is(item->message, "execute_request"))
            report_item(slot, item);
    }
}

struct slot *slot_new(struct slot_services *services, uint32_t number)
{
    struct slot *slot = alloc_zeroed(sizeof(*slot));

    slot->services = services;
    slot->nudge = timer_new(services->loop, nudge, slot);
    inbox_init(&slot->inbox);
    slot->outbox = (struct outbox){.uplink = services->uplink, .kernel_number = number};
    slot->requests =
        requests_new(services->clock, &slot->outbox, &services->output_bytes, on_overrun, slot);
    return slot;
}

void slot_free(struct slot *slot)
{
    timer_free(slot->nudge);
    requests_free(slot->requests);
    outbox_clear(&slot->outbox);
    free(slot);
}
