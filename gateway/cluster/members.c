#include "gateway/cluster/members.h"

#include <stdlib.h>
#include <sys/param.h>

#include "gateway/cluster/discovery.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/worker.h"

enum {
    ROUND_EVERY_MS = 1000,
    HURRIED_ROUND_EVERY_MS = 100,             /* however many requests wait for one */
    MAX_MEMBERS = 4 * DISCOVERY_MAX_ADDRESSES /* past it, those that left are forgotten at once */
};

/* The thread's, while `is_busy`. */
struct reading {
    bool is_busy;
    bool succeeded;
    struct discovery_list list;
    struct error err;
};

struct members {
    struct asker *asker;
    const struct cluster_options *options;
    TAILQ_HEAD(, member) all;
    size_t count;
    TAILQ_HEAD(, members_waiter) waiters;

    struct workers *reader;
    struct reading reading;
    char *discovery_trouble;

    struct timer *timer; /* starts a round, or ends its wait for the list */
    enum {
        RESTING,
        READING,
        ASKING,
        CLOSED
    } phase;
    int64_t round;
    int64_t round_began_ms;
    bool are_known;
};

static struct member *member_add(struct members *members, const char *label)
{
    struct member *member = alloc_zeroed(sizeof(*member));

    *member = (struct member){.members = members,
                              .label = alloc_string(label),
                              .trouble = alloc_string("it has not been asked yet"),
                              .seen_ms = clock_now_ms()};
    TAILQ_INSERT_TAIL(&members->all, member, entry);
    members->count++;
    return member;
}

static void member_remove(struct members *members, struct member *member)
{
    TAILQ_REMOVE(&members->all, member, entry);
    members->count--;
    question_cancel(member->question);
    peer_free(member->peer);
    free(member->label);
    free(member->trouble);
    free(member);
}

static void member_name(struct member *member, const char *name)
{
    alloc_replace(&member->label, name);
    member->tag = tag_of_name(name);
    member->is_named = true;
}

static bool is_self(const struct member *member)
{
    return member == TAILQ_FIRST(&member->members->all);
}

/* A node may have several entries: this one's own address, both of IPv4 and IPv6, an old port. */
struct member *members_find(const struct members *members, uint32_t tag)
{
    struct member *latest = NULL;
    struct member *member;

    TAILQ_FOREACH (member, &members->all, entry) {
        if (!member->is_named || member->tag != tag)
            continue;
        if (member->state == MEMBER_ANSWERING)
            return member;
        if (!latest || member->seen_ms > latest->seen_ms)
            latest = member;
    }
    return latest;
}

struct member *members_next(const struct members *members, const struct member *previous)
{
    struct member *member = previous ? TAILQ_NEXT(previous, entry) : TAILQ_FIRST(&members->all);

    while (member && (member->is_named ? members_find(members, member->tag) != member
                                       : !member->is_listed || member->state == MEMBER_UNASKED))
        member = TAILQ_NEXT(member, entry);
    return member;
}

size_t members_count(const struct members *members)
{
    return members->count;
}

bool member_may_be_restarting(const struct member *member)
{
    return member->state == MEMBER_DOWN &&
           clock_now_ms() - member->lost_ms < member->members->options->grace_ms;
}

bool members_are_known(const struct members *members)
{
    return members->are_known;
}

static void plan_round(struct members *members)
{
    int64_t every_ms = TAILQ_EMPTY(&members->waiters) ? ROUND_EVERY_MS : HURRIED_ROUND_EVERY_MS;

    timer_start(members->timer, MAX(0, members->round_began_ms + every_ms - clock_now_ms()));
}

static void end_round_if_answered(struct members *members)
{
    const struct member *member;
    struct members_waiter *waiter;

    if (members->phase != ASKING)
        return;
    TAILQ_FOREACH (member, &members->all, entry) {
        if (member->question && member->state != MEMBER_HUNG)
            return;
    }
    members->phase = RESTING;
    members->are_known = true;
    while ((waiter = TAILQ_FIRST(&members->waiters)) && waiter->round <= members->round) {
        members_stop_waiting(waiter);
        waiter->on_fresh(waiter->context);
    }
    plan_round(members);
}

/* Its clients should hear that it is away, not that their sessions never were. */
static void remember_displaced(const struct member *member)
{
    struct member *displaced = member_add(member->members, member->label);

    member_name(displaced, member->label);
    displaced->state = MEMBER_DOWN;
    alloc_replace(&displaced->trouble, "another node has its address");
}

static void announce(const struct member *member)
{
    const struct member *other;

    TAILQ_FOREACH (other, &member->members->all, entry) {
        if (other == member || other->state != MEMBER_ANSWERING || other->tag != member->tag)
            continue;
        if (other->report.instance.text[0] &&
            strcmp(other->report.instance.text, member->report.instance.text) != 0)
            log_error(NULL, "the nodes %s and %s, at %s:%u, have one tag: give each its own name",
                      other->label, member->label, member->address.host.text, member->address.port);
        return;
    }
    log_info(NULL, "the node %s answers at %s:%u", member->label, member->address.host.text,
             member->address.port);
}

static void take_report(struct member *member, const struct report *report)
{
    bool is_other = member->is_named && strcmp(member->label, report->name) != 0;
    bool is_news = is_other || member->state != MEMBER_ANSWERING;

    if (is_other)
        remember_displaced(member);
    member->report = *report;
    member->state = MEMBER_ANSWERING;
    member->seen_ms = clock_now_ms();
    if (is_news) {
        member_name(member, report->name);
        announce(member);
    }
}

/* A machine that has vanished closes no connections. One time-out may be our own stall. */
static void take_failure(struct member *member, const struct fetch_result *result)
{
    if (result->timed_out && member->state == MEMBER_HUNG)
        peer_cut(member->peer, result->failure);
    if (member->state == MEMBER_ANSWERING || member->state == MEMBER_UNASKED) {
        log_warning(NULL, "the node %s does not answer: %s", member->label, result->failure);
        member->lost_ms = clock_now_ms();
    }
    member->state = result->timed_out ? MEMBER_HUNG : MEMBER_DOWN;
    alloc_replace(&member->trouble, result->failure);
}

static void on_answer(void *context, const struct report *report, const struct fetch_result *result)
{
    struct member *member = context;

    member->question = NULL;
    if (report)
        take_report(member, report);
    else if (!is_self(member))
        take_failure(member, result);
    end_round_if_answered(member->members);
}

static void ask_all(struct members *members)
{
    int64_t now_ms = clock_now_ms();

    members->phase = ASKING;
    for (struct member *member = TAILQ_FIRST(&members->all), *next; member; member = next) {
        next = TAILQ_NEXT(member, entry);
        if (member->is_listed) {
            member->seen_ms = now_ms;
        } else if (member->state != MEMBER_ANSWERING &&
                   (!member->is_named || members->count > MAX_MEMBERS ||
                    members_find(members, member->tag) != member ||
                    now_ms - member->seen_ms >= members->options->forget_ms)) {
            member_remove(members, member);
            continue;
        }
        if (!member->peer || member->question)
            continue;
        peer_sweep(member->peer);
        member->question = question_ask(members->asker, member->peer, "GET",
                                        &(struct string_list){0}, on_answer, member);
    }
}

static struct member *member_at(struct members *members, const struct egress_target *address)
{
    struct member *member;

    TAILQ_FOREACH (member, &members->all, entry) {
        if (discovery_is_same_address(&member->address, address))
            return member;
    }

    AUTO_FREE char *label = alloc_format("%s:%u", address->host.text, address->port);
    member = member_add(members, label);
    member->address = *address;
    member->peer = peer_new(&members->asker->peering, address);
    return member;
}

static void take_list(struct members *members, const struct reading *reading)
{
    struct member *member;

    if (!reading->succeeded) {
        if (!members->discovery_trouble ||
            strcmp(members->discovery_trouble, reading->err.message) != 0)
            log_warning(NULL, "the list of nodes stays as it was: %s", reading->err.message);
        alloc_replace(&members->discovery_trouble, reading->err.message);
        return;
    }
    alloc_replace(&members->discovery_trouble, NULL);
    TAILQ_FOREACH (member, &members->all, entry)
        member->is_listed = is_self(member);
    for (size_t i = 0; i < reading->list.count; i++)
        member_at(members, &reading->list.items[i])->is_listed = true;
}

static void read_list(void *context)
{
    struct members *members = context;
    struct reading *reading = &members->reading;

    reading->succeeded = discovery_read(members->options, &reading->list, &reading->err);
}

static void on_list(void *context)
{
    struct members *members = context;

    take_list(members, &members->reading);
    discovery_list_clear(&members->reading.list);
    members->reading.is_busy = false;
    if (members->phase != READING)
        return;
    timer_stop(members->timer);
    ask_all(members);
}

/* A name server that hangs must not stop the watch on the nodes that are known. */
static void on_timer(void *context)
{
    struct members *members = context;

    if (members->phase == RESTING) {
        members->round++;
        members->round_began_ms = clock_now_ms();
    }
    if (members->reading.is_busy) {
        ask_all(members);
        return;
    }
    members->phase = READING;
    members->reading.is_busy = true;
    workers_run(members->reader, read_list, on_list, members);
    timer_start(members->timer, members->options->timeout_ms);
}

struct members *members_new(struct asker *asker, const struct cluster_options *options,
                            struct error *err)
{
    struct workers *reader = workers_new(asker->peering.loop, 1, err);

    if (!reader)
        return NULL;

    struct members *members = alloc_zeroed(sizeof(*members));
    *members = (struct members){.asker = asker, .options = options, .reader = reader};
    TAILQ_INIT(&members->all);
    TAILQ_INIT(&members->waiters);

    struct member *self = member_add(members, options->node);
    member_name(self, options->node);
    self->peer = peer_new(&asker->peering, NULL);
    self->state = MEMBER_ANSWERING;
    self->is_listed = true;
    self->report.max_sessions = 1;

    members->timer = timer_new(asker->peering.loop, on_timer, members);
    timer_start(members->timer, 0);
    return members;
}

void members_free(struct members *members)
{
    if (!members)
        return;
    members->phase = CLOSED;
    workers_free(members->reader);
    for (struct member *member = TAILQ_FIRST(&members->all), *next; member; member = next) {
        next = TAILQ_NEXT(member, entry);
        member_remove(members, member);
    }
    timer_free(members->timer);
    free(members->discovery_trouble);
    free(members);
}

void members_refresh(struct members *members, struct members_waiter *waiter,
                     void (*on_fresh)(void *context), void *context)
{
    *waiter = (struct members_waiter){
        .members = members, .round = members->round + 1, .on_fresh = on_fresh, .context = context};
    TAILQ_INSERT_TAIL(&members->waiters, waiter, entry);
    if (members->phase == RESTING)
        plan_round(members);
}

void members_stop_waiting(struct members_waiter *waiter)
{
    struct members *members = TAKE(waiter->members);

    if (members)
        TAILQ_REMOVE(&members->waiters, waiter, entry);
}
