/* cellblock-shim: the confined process between the gateway and one session's jail. It speaks ZeroMQ
 * to the kernels and the control protocol (protocol/ipc/control.h) to the gateway. */

#include <signal.h>
#include <sodium.h>
#include <stdio.h>

#include "kernel-shim/confine/self_sandbox.h"
#include "kernel-shim/shim/jobs.h"
#include "kernel-shim/shim/ports/ports.h"
#include "kernel-shim/shim/proxy_port.h"
#include "kernel-shim/shim/slot.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/log.h"
#include "protocol/jupyter/port.h"

/* Room for libzmq's queues and a copy or two of the largest message, beside the fixed needs. */
#define MEMORY_IN_MESSAGES 14
#define BASE_MEMORY_BYTES (192 * MIB)

struct settings {
    int64_t host_id;
    int64_t message_bytes;
    int64_t output_bytes;
    int64_t linger_ms;
    int64_t owner_id;
    int64_t inner_id; /* 0 if there is no nest */
};

struct shim {
    struct slot_services services;
    struct slot *slots[CONTROL_MAX_KERNELS];
    struct jobs *jobs;
    struct ports ports;
};

static struct slot **find_slot(struct shim *shim, uint32_t number)
{
    struct slot **vacant = NULL;

    for (struct slot **slot = shim->slots; slot < shim->slots + CONTROL_MAX_KERNELS; slot++) {
        if (*slot && slot_number(*slot) == number)
            return slot;
        if (!*slot && !vacant)
            vacant = slot;
    }
    return vacant;
}

static void on_slot_finished(struct slot *slot, void *context)
{
    *find_slot(context, slot_number(slot)) = NULL;
    slot_free(slot);
}

static bool is_kernels_port(uint16_t port, void *context)
{
    const struct shim *shim = context;

    for (size_t i = 0; i < CONTROL_MAX_KERNELS; i++) {
        if (shim->slots[i] && slot_has_port(shim->slots[i], port))
            return true;
    }
    return false;
}

static void pass_to_slot(struct shim *shim, const struct frame *frame, struct rights *rights)
{
    struct slot **slot = find_slot(shim, frame->header.target);
    AUTO_JSON json_t *json = NULL;
    struct error err;

    if (!slot) {
        log_warning(NULL, "the gateway asked for over %d kernels", CONTROL_MAX_KERNELS);
        return;
    }
    if (!*slot)
        *slot = slot_new(&shim->services, frame->header.target);

    if (frame->header.type == REQUEST_MESSAGE)
        slot_send(*slot, frame);
    else if (frame->header.type == REQUEST_INTERRUPT_KERNEL)
        slot_interrupt(*slot);
    else if (!(json = control_decode(frame, &err)))
        log_warning(NULL, "the gateway sent a bad request: %s", err.message);
    else if (frame->header.type == REQUEST_START_KERNEL)
        slot_start(*slot, json, rights);
    else
        slot_stop(*slot, json_is_true(json_object_get(json, "restart")),
                  json_is_true(json_object_get(json, "kill")));
}

static void call_seed(struct shim *shim, const struct frame *frame, const struct rights *rights)
{
    struct error err;
    AUTO_JSON json_t *json = control_decode(frame, &err);

    if (json)
        spawner_call_seed(shim->services.spawner, json, rights);
}

static void report(struct shim *shim)
{
    struct frame_header end = {.type = EVENT_REPORT_END,
                               .argument = spawner_has_jail(shim->services.spawner)};

    for (size_t i = 0; i < CONTROL_MAX_KERNELS; i++) {
        if (shim->slots[i])
            slot_report(shim->slots[i]);
    }
    jobs_report(shim->jobs);
    uplink_emit(shim->services.uplink, (struct frame){end, NULL});
}

static void limit_output(struct shim *shim, const struct frame *frame)
{
    int64_t bytes;

    if (json_raw_integer(json_raw_member(blob_bytes(frame->body), "output_bytes"), &bytes))
        shim->services.output_bytes = (size_t)bytes;
}

static void on_request(const struct frame *frame, struct rights *rights, void *context)
{
    struct shim *shim = context;

    switch (frame->header.type) {
    case REQUEST_USE_JAIL:
        if (rights->count == 1)
            spawner_use_jail(shim->services.spawner, fd_take(&rights->fds[0]));
        break;
    case REQUEST_START_KERNEL:
    case REQUEST_STOP_KERNEL:
    case REQUEST_INTERRUPT_KERNEL:
    case REQUEST_MESSAGE:
        pass_to_slot(shim, frame, rights);
        break;
    case REQUEST_CALL_SEED:
        call_seed(shim, frame, rights);
        break;
    case REQUEST_PAUSE:
        deadlines_set_paused(shim->services.clock, frame->header.argument != 0);
        break;
    case REQUEST_LINGER:
        uplink_set_linger(shim->services.uplink, frame->header.argument);
        break;
    case REQUEST_LIMIT_OUTPUT:
        limit_output(shim, frame);
        break;
    case REQUEST_REPORT:
        report(shim);
        break;
    case REQUEST_START_COMMAND:
    case REQUEST_COMMAND_INPUT:
    case REQUEST_SIGNAL_COMMAND:
    case REQUEST_RESIZE_COMMAND:
        jobs_take_request(shim->jobs, frame);
        break;
    case REQUEST_CALL_PORT:
    case REQUEST_LIST_PORTS:
        ports_take_request(&shim->ports, frame, rights);
        break;
    default:
        break;
    }
}

static void on_pressure(bool wait, void *context)
{
    struct shim *shim = context;

    shim->services.paused = wait;
    for (size_t i = 0; i < CONTROL_MAX_KERNELS; i++) {
        if (shim->slots[i])
            slot_review_pause(shim->slots[i]);
    }
}

static void on_abandoned(void *context)
{
    struct shim *shim = context;

    event_base_loopbreak(shim->services.loop);
}

static void on_output_room(void *context)
{
    struct shim *shim = context;

    jobs_resume(shim->jobs);
}

static void on_jail_end(void *context)
{
    struct shim *shim = context;

    uplink_emit_json(shim->services.uplink, EVENT_JAIL_ENDED, 0, NULL);
}

static bool read_settings(const char *text, struct settings *out, struct error *err)
{
    AUTO_JSON json_t *json = json_parse_object(bytes_of(text), err);

    return json && json_field_integer(json, "host_id", 0, UINT32_MAX, &out->host_id, err) &&
           json_field_integer(json, "message_bytes", 1, INT32_MAX, &out->message_bytes, err) &&
           json_field_integer(json, "output_bytes", 1, INT64_MAX, &out->output_bytes, err) &&
           json_field_integer(json, "owner_id", 0, UINT32_MAX, &out->owner_id, err) &&
           json_field_integer(json, "inner_id", 0, UINT32_MAX, &out->inner_id, err) &&
           json_field_integer(json, "linger_ms", 0, INT32_MAX, &out->linger_ms, err);
}

static void open_listeners(void *listeners)
{
    *(struct listeners *)listeners = listeners_open();
}

static bool confine(const struct settings *settings, struct listeners *listeners, struct error *err)
{
    struct nest nest = {CONTROL_NEST_FD, (uid_t)settings->owner_id, (uid_t)settings->inner_id};
    AUTO_CLOSE int nest_fd = settings->inner_id != 0 ? nest.fd : -1;
    struct self_sandbox self_sandbox = {
        .host_id = (uid_t)settings->host_id,
        .max_memory_bytes =
            BASE_MEMORY_BYTES + MEMORY_IN_MESSAGES * (size_t)settings->message_bytes,
        .network = SELF_SANDBOX_NEW_NETWORK,
        .nest = nest_fd >= 0 ? &nest : NULL,
        .open_files = open_listeners,
        .context = listeners,
    };

    if (sodium_init() < 0)
        return error_set(err, ERROR_FAILED, "libsodium could not start");
    return fd_set_nonblocking(CONTROL_LISTENER_FD, err) && self_sandbox_enter(&self_sandbox, err);
}

static void serve(const struct settings *settings, int proxy_port, struct listeners listeners)
{
    static const struct uplink_handlers handlers = {on_request, on_pressure, on_abandoned,
                                                    on_output_room};
    struct event_base *loop = alloc_check(event_base_new());
    struct shim shim = {.services = {.loop = loop,
                                     .clock = deadlines_new(loop),
                                     .message_bytes = (size_t)settings->message_bytes,
                                     .output_bytes = (size_t)settings->output_bytes,
                                     .on_finished = on_slot_finished,
                                     .context = &shim}};

    port_init_library();
    shim.services.spawner = spawner_new(loop, on_jail_end, &shim);
    shim.services.uplink = uplink_new(loop, CONTROL_LISTENER_FD, proxy_port,
                                      control_max_body_bytes(shim.services.message_bytes),
                                      settings->linger_ms, &handlers, &shim);
    shim.jobs = jobs_new(loop, shim.services.clock, shim.services.uplink, shim.services.spawner);
    shim.ports = (struct ports){
        .loop = loop, .listeners = listeners, .is_kernels = is_kernels_port, .context = &shim};
    event_base_dispatch(loop);
}

int main(int argc, char **argv)
{
    struct settings settings = {0};
    struct listeners listeners = {0};
    struct error err;

    if (argc != 3) {
        fputs("cellblock-shim is started by cellblock, not by hand\n", stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);

    bool confined = read_settings(argv[2], &settings, &err) && confine(&settings, &listeners, &err);
    int proxy_port = confined ? proxy_port_open(&err) : -1;

    if (proxy_port < 0) {
        fprintf(stderr, "%s\n", err.message);
        _exit(1);
    }
    serve(&settings, proxy_port, listeners);

    /* Exiting closes init's socket, which ends the jail. czmq's exit handler would only wait. */
    _exit(0);
}
