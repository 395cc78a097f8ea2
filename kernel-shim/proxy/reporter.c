#include "kernel-shim/proxy/reporter.h"

#include <errno.h>

#include "kernel-shim/proxy/timer.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/packet.h"

enum {
    NO_SERIAL = -1
};

struct proxy_reporter {
    int socket;
    struct event *writable;
    struct event *period;
    int sent[EGRESS_VERDICT_COUNT]; /* in this period */
    int64_t omitted;
    int64_t owed_serial;
};

/* False if it is worth trying again. Nothing is owed to a gateway that has gone. */
static bool deliver(struct proxy_reporter *reporter, const struct egress_event *event)
{
    AUTO_JSON json_t *packet = egress_event_packet(event);
    struct error err;

    return packet_send(reporter->socket, packet, NULL, &err) || err.errnum != EAGAIN;
}

static bool send_serial(struct proxy_reporter *reporter)
{
    struct egress_event event = {.kind = EGRESS_EVENT_APPLIED, .serial = reporter->owed_serial};

    if (event.serial != NO_SERIAL && !deliver(reporter, &event))
        return false;
    reporter->owed_serial = NO_SERIAL;
    return true;
}

static bool send_count(struct proxy_reporter *reporter)
{
    struct egress_event event = {.kind = EGRESS_EVENT_OMITTED, .count = reporter->omitted};

    if (event.count > 0 && !deliver(reporter, &event))
        return false;
    reporter->omitted = 0;
    return true;
}

bool proxy_reporter_flush(struct proxy_reporter *reporter)
{
    if (send_serial(reporter) && send_count(reporter))
        return true;
    event_add(reporter->writable, NULL);
    return false;
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    proxy_reporter_flush(context);
}

static void on_period_end(evutil_socket_t fd, short what, void *context)
{
    struct proxy_reporter *reporter = context;

    (void)fd, (void)what;
    memset(reporter->sent, 0, sizeof(reporter->sent));
    proxy_reporter_flush(reporter);
}

struct proxy_reporter *proxy_reporter_new(struct event_base *base, int socket)
{
    struct proxy_reporter *reporter = alloc_zeroed(sizeof(*reporter));

    reporter->socket = socket;
    reporter->writable = alloc_check(event_new(base, socket, EV_WRITE, on_writable, reporter));
    reporter->period = alloc_check(evtimer_new(base, on_period_end, reporter));
    reporter->owed_serial = NO_SERIAL;
    return reporter;
}

void proxy_reporter_decision(struct proxy_reporter *reporter, const struct egress_event *decision)
{
    int *sent = &reporter->sent[decision->verdict];

    if (!evtimer_pending(reporter->period, NULL))
        proxy_timer_set(reporter->period, EGRESS_REPORT_PERIOD_MS);
    if (*sent < EGRESS_REPORTS_PER_PERIOD && deliver(reporter, decision))
        (*sent)++;
    else
        reporter->omitted++;
}

void proxy_reporter_applied(struct proxy_reporter *reporter, int64_t serial)
{
    reporter->owed_serial = serial;
    if (!send_serial(reporter))
        event_add(reporter->writable, NULL);
}
