#include "sessions/sandbox/egress/network.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"
#include "sessions/sandbox/egress/proxy.h"
#include "sessions/sandbox/egress/sealed_secrets.h"
#include "sessions/store/public.h"

enum {
    /* A proxy that has not taken up new rules by then is killed, which enforces any rules. */
    APPLY_TIMEOUT_MS = 5000,
    /* The client that woke a failed proxy is still waiting, and would wake the next at once. */
    MIN_START_INTERVAL_MS = 1000,
};

struct network {
    const struct part_context *part;
    void (*on_use)(void *context);
    void *context;
    uid_t host_id;
    json_t *secrets;
    struct egress_rules allow;
    int64_t serial;  /* of `allow` */
    int64_t applied; /* the newest serial known to be in force */
    TAILQ_HEAD(, network_change) changes;
    struct timer *settlement;

    int listener;
    struct watch *callers; /* paused while there is a proxy, and while it rests */
    struct proxy *proxy;
    struct timer *deadline;
    struct timer *rest;
    int64_t started_at_ms;
};

static const struct network_policy *profile_policy(const struct network *network)
{
    return &network->part->profile->network;
}

/* It borrows both its lists. */
static struct egress_policy current_policy(const struct network *network)
{
    return (struct egress_policy){network->allow, profile_policy(network)->allow_private};
}

static void settle_changes(void *context)
{
    struct network *network = context;
    struct network_change *change;

    while ((change = TAILQ_FIRST(&network->changes)) && change->serial <= network->applied) {
        network_cancel_change(change);
        change->done(change->context);
    }
}

static void note_applied(struct network *network, int64_t serial)
{
    if (serial <= network->applied || serial > network->serial)
        return;
    network->applied = serial;
    timer_start(network->settlement, 0);
    if (serial == network->serial)
        timer_stop(network->deadline);
    else
        timer_start(network->deadline, APPLY_TIMEOUT_MS);
}

static void await_callers(void *context)
{
    struct network *network = context;

    if (network->callers)
        watch_resume(network->callers);
}

/* With no proxy there are no connections, so the newest rules hold. */
static void drop_proxy(void *context)
{
    struct network *network = context;
    int64_t rest_ms = network->started_at_ms + MIN_START_INTERVAL_MS - clock_now_ms();

    proxy_free(TAKE(network->proxy));
    note_applied(network, network->serial);
    timer_start(network->rest, rest_ms > 0 ? rest_ms : 0);
}

static const char *unless_empty(const char *text)
{
    return text[0] ? text : NULL;
}

static void record_refusal(const struct part_context *part, const struct egress_event *event)
{
    struct error err;

    log_info(part->record->id.text, "refused a connection: %s", event->reason);

    /* A spare has no row. */
    if (part->record->key != 0 && !refusals_add(part->store, part->record->key, event->host,
                                                event->port, event->reason, &err))
        log_debug(part->record->id.text, "store a refusal: %s", err.message);
}

static void record_decision(const struct network *network, const struct egress_event *event)
{
    if (event->verdict == EGRESS_REFUSED)
        record_refusal(network->part, event);
    audit_record(audit_on(network->part->record, NULL), "egress",
                 json_pack("{ss ss si ss* ss*}", "verdict", egress_verdict_name(event->verdict),
                           "host", event->host, "port", (int)event->port, "address",
                           unless_empty(event->address), "reason", unless_empty(event->reason)));
}

static void on_event(const struct egress_event *event, void *context)
{
    struct network *network = context;

    switch (event->kind) {
    case EGRESS_EVENT_APPLIED:
        note_applied(network, event->serial);
        break;
    case EGRESS_EVENT_DECISION:
        record_decision(network, event);
        if (event->verdict != EGRESS_REFUSED)
            network->on_use(network->context);
        break;
    case EGRESS_EVENT_OMITTED:
        audit_record(audit_on(network->part->record, NULL), "egress_omitted",
                     json_pack("{sI}", "count", (json_int_t)event->count));
        break;
    case EGRESS_EVENT_FATAL:
        log_error(network->part->record->id.text, "the proxy failed: %s", event->reason);
        drop_proxy(network);
        break;
    }
}

static void on_caller(void *context)
{
    static const struct proxy_handlers handlers = {on_event, drop_proxy};
    struct network *network = context;
    struct egress_settings settings = {.host_id = network->host_id,
                                       .nameservers = profile_policy(network)->nameservers};
    struct egress_policy policy = current_policy(network);
    AUTO_JSON json_t *start = egress_start_packet(&settings, &policy, network->serial);
    struct error err;

    json_object_set(start, "upstream", profile_policy(network)->upstream ?: json_null());
    if (!sealed_secrets_open(network->secrets, network->part, start, &err))
        log_error(network->part->record->id.text, "it goes without its secrets: %s", err.message);
    watch_pause(network->callers);
    network->started_at_ms = clock_now_ms();
    network->proxy =
        proxy_start(network->part->loop, network->listener, start, &handlers, network, &err);
    if (!network->proxy) {
        log_error(network->part->record->id.text, "the proxy could not start: %s", err.message);
        drop_proxy(network);
    }
}

void network_use_listener(struct network *network, int listener)
{
    drop_proxy(network);
    timer_stop(network->rest);
    watch_free(TAKE(network->callers));
    fd_close(&network->listener);
    network->listener = listener;
    if (listener >= 0)
        network->callers = watch_readable(network->part->loop, listener, on_caller, network);
}

static void announce(struct network *network)
{
    struct egress_policy policy = current_policy(network);

    if (!network->proxy) {
        note_applied(network, network->serial);
        return;
    }
    proxy_update(network->proxy, egress_update_packet(&policy, network->serial));
    if (!timer_is_running(network->deadline))
        timer_start(network->deadline, APPLY_TIMEOUT_MS);
}

void network_assign(struct network *network, struct egress_rules *rules)
{
    egress_rules_clear(&network->allow);
    network->allow = *rules;
    *rules = (struct egress_rules){0};
}

bool network_set(struct network *network, json_t *wish, const char *actor,
                 struct network_change *change, struct error *err)
{
    struct egress_rules rules = {0};

    if (!network_policy_grant(profile_policy(network), wish, &rules, err)) {
        egress_rules_clear(&rules);
        return false;
    }
    network_assign(network, &rules);
    network->serial++;
    if (change) {
        change->network = network;
        change->serial = network->serial;
        TAILQ_INSERT_TAIL(&network->changes, change, entry);
    }
    audit_record(audit_on(network->part->record, actor), "network_change",
                 network_to_json(network));
    announce(network);
    return true;
}

void network_cancel_change(struct network_change *change)
{
    struct network *network = TAKE(change->network);

    if (network)
        TAILQ_REMOVE(&network->changes, change, entry);
}

int network_proxy_pidfd(const struct network *network)
{
    return network->proxy ? proxy_pidfd(network->proxy) : -1;
}

json_t *network_secrets(const struct network *network)
{
    return network->secrets;
}

json_t *network_to_json(const struct network *network)
{
    return json_pack("{so}", "allow", egress_rules_to_json(&network->allow));
}

struct network *network_new(const struct part_context *part, uid_t host_id,
                            struct egress_rules *rules, json_t *secrets,
                            void (*on_use)(void *context), void *context)
{
    struct network *network = alloc_zeroed(sizeof(*network));

    network->part = part;
    network->on_use = on_use;
    network->context = context;
    network->host_id = host_id;
    network->secrets = json_incref(secrets);
    network_assign(network, rules);
    TAILQ_INIT(&network->changes);
    network->settlement = timer_new(part->loop, settle_changes, network);
    network->listener = -1;
    network->deadline = timer_new(part->loop, drop_proxy, network);
    network->rest = timer_new(part->loop, await_callers, network);
    return network;
}

void network_free(struct network *network)
{
    if (!network)
        return;
    network_use_listener(network, -1);
    settle_changes(network);
    timer_free(network->settlement);
    timer_free(network->deadline);
    timer_free(network->rest);
    egress_rules_clear(&network->allow);
    json_decref(network->secrets);
    free(network);
}
