#include "kernel-shim/shim/uplink.h"

#include <fcntl.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"

#define JOURNAL_BYTES (32 * MIB)
#define OUTPUT_SHARE_BYTES (4 * MIB)

enum {
    ENTRY_OVERHEAD_BYTES = 128,
    STALL_MS = 2000
};

struct entry {
    STAILQ_ENTRY(entry) next;
    struct frame event;
};

struct uplink {
    struct event_base *loop;
    int listener;
    int proxy_port;
    size_t max_body_bytes;
    int64_t linger_ms;
    const struct uplink_handlers *handlers;
    void *context;

    struct watch *arrivals;
    struct timer *linger;
    struct link *link;
    bool flowing; /* the gateway on `link` has said where to resume */
    uint64_t last_request;

    STAILQ_HEAD(, entry) journal;
    size_t journal_bytes;
    size_t output_bytes; /* the part of it that commands wrote */
    uint64_t last_event;

    struct timer *stall;
    bool stalled;
    bool waiting;
};

static size_t entry_bytes(const struct entry *entry)
{
    return ENTRY_OVERHEAD_BYTES + blob_bytes(entry->event.body).len;
}

static size_t entry_output_bytes(const struct entry *entry)
{
    return entry->event.header.type == EVENT_COMMAND_OUTPUT ? entry_bytes(entry) : 0;
}

static void review_pressure(struct uplink *uplink)
{
    bool wait = uplink->journal_bytes >= JOURNAL_BYTES && uplink->flowing && !uplink->stalled;

    if (wait == uplink->waiting)
        return;
    uplink->waiting = wait;
    if (wait)
        timer_start(uplink->stall, STALL_MS);
    else
        timer_stop(uplink->stall);
    uplink->handlers->on_pressure(wait, uplink->context);
}

static void on_stall(void *context)
{
    struct uplink *uplink = context;

    uplink->stalled = true;
    review_pressure(uplink);
}

bool uplink_is_pressed(const struct uplink *uplink)
{
    return uplink->waiting;
}

bool uplink_has_room(const struct uplink *uplink, bool expendable)
{
    size_t reserve = expendable ? 0 : JOURNAL_BYTES + uplink->max_body_bytes;

    return uplink->waiting || uplink->journal_bytes < JOURNAL_BYTES + reserve;
}

bool uplink_takes_output(const struct uplink *uplink)
{
    return uplink->output_bytes < OUTPUT_SHARE_BYTES;
}

void uplink_emit(struct uplink *uplink, struct frame event)
{
    struct entry *entry = alloc_zeroed(sizeof(*entry));

    event.header.number = ++uplink->last_event;
    blob_retain(event.body);
    entry->event = event;
    STAILQ_INSERT_TAIL(&uplink->journal, entry, next);
    uplink->journal_bytes += entry_bytes(entry);
    uplink->output_bytes += entry_output_bytes(entry);
    if (uplink->flowing)
        link_send(uplink->link, &entry->event, NULL);
    review_pressure(uplink);
}

void uplink_emit_json(struct uplink *uplink, enum control_event type, uint32_t target, json_t *json)
{
    struct frame event = {{.type = (uint16_t)type, .target = target}, control_encode(json)};

    uplink_emit(uplink, event);
    blob_release(event.body);
}

void uplink_set_linger(struct uplink *uplink, int64_t linger_ms)
{
    uplink->linger_ms = linger_ms;
}

static void forget_through(struct uplink *uplink, uint64_t number)
{
    bool took_output = uplink_takes_output(uplink);
    struct entry *entry;

    while ((entry = STAILQ_FIRST(&uplink->journal)) && entry->event.header.number <= number) {
        STAILQ_REMOVE_HEAD(&uplink->journal, next);
        uplink->journal_bytes -= entry_bytes(entry);
        uplink->output_bytes -= entry_output_bytes(entry);
        blob_release(entry->event.body);
        free(entry);
    }
    if (!took_output && uplink_takes_output(uplink))
        uplink->handlers->on_output_room(uplink->context);
}

static void acknowledge(struct uplink *uplink, const struct frame *frame)
{
    struct error err;
    AUTO_JSON json_t *json = control_decode(frame, &err);
    struct entry *entry;

    forget_through(uplink, (uint64_t)json_integer_value(json_object_get(json, "through")));
    if (!uplink->flowing) {
        STAILQ_FOREACH (entry, &uplink->journal, next)
            link_send(uplink->link, &entry->event, NULL);
    }
    uplink->flowing = true;
    uplink->stalled = false;
    if (uplink->waiting)
        timer_start(uplink->stall, STALL_MS);
    review_pressure(uplink);
}

static void on_frame(const struct frame *frame, struct rights *rights, void *context)
{
    struct uplink *uplink = context;

    if (frame->header.type == REQUEST_ACKNOWLEDGE) {
        acknowledge(uplink, frame);
    } else if (frame->header.number > uplink->last_request) {
        uplink->last_request = frame->header.number;
        uplink->handlers->on_request(frame, rights, uplink->context);
    }
}

static void disconnect(struct uplink *uplink)
{
    link_free(TAKE(uplink->link));
    uplink->flowing = false;
    review_pressure(uplink);
}

static void on_close(const char *problem, void *context)
{
    struct uplink *uplink = context;

    if (problem)
        log_warning(NULL, "the link to the gateway broke: %s", problem);
    disconnect(uplink);
    timer_start(uplink->linger, uplink->linger_ms);
}

static void on_arrival(void *context)
{
    static const struct link_handlers handlers = {on_frame, on_close};
    struct uplink *uplink = context;
    int socket = accept4(uplink->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (socket < 0)
        return;
    disconnect(uplink);
    timer_stop(uplink->linger);
    uplink->link = link_new(uplink->loop, socket, uplink->max_body_bytes, &handlers, uplink);

    json_t *json =
        json_pack("{si sI sI}", "version", CONTROL_VERSION, "last_request",
                  (json_int_t)uplink->last_request, "last_event", (json_int_t)uplink->last_event);
    struct frame hello = {{.type = EVENT_HELLO}, control_encode(json)};
    int port = fcntl(uplink->proxy_port, F_DUPFD_CLOEXEC, 0);
    link_send(uplink->link, &hello, port >= 0 ? &(struct rights){{port}, 1} : NULL);
    blob_release(hello.body);
}

struct uplink *uplink_new(struct event_base *loop, int listener, int proxy_port,
                          size_t max_body_bytes, int64_t linger_ms,
                          const struct uplink_handlers *handlers, void *context)
{
    struct uplink *uplink = alloc_zeroed(sizeof(*uplink));

    uplink->loop = loop;
    uplink->listener = listener;
    uplink->proxy_port = proxy_port;
    uplink->max_body_bytes = max_body_bytes;
    uplink->linger_ms = linger_ms;
    uplink->handlers = handlers;
    uplink->context = context;
    uplink->arrivals = watch_readable(loop, listener, on_arrival, uplink);
    uplink->linger = timer_new(loop, handlers->on_abandoned, context);
    uplink->stall = timer_new(loop, on_stall, uplink);
    STAILQ_INIT(&uplink->journal);
    return uplink;
}
