#include "gateway/cluster/placement.h"

#include <stdlib.h>
#include <sys/param.h>

#include "gateway/cluster/handover.h"
#include "gateway/cluster/holdings.h"
#include "gateway/cluster/outbound.h"
#include "gateway/cluster/relay.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"

#define MAX_IGNORED_BYTES (64 * KIB)
#define LATE_DIVISOR 10 /* a new session waits this part of the time-out for a node's count */
#define ASK_AGAIN_MS 50

/* A node's standing for one request. */
struct candidate {
    struct poll *poll;
    uint32_t tag;
    uint64_t preference;
    int64_t sessions;
    int64_t placed_before;
    bool is_listed;
    bool has_room; /* false until it says so */
    bool holds;
    bool has_id;
    struct key_history key;
    bool is_silent;
    struct question *question;
    struct fetch *notice;
};

/* A request that waits for every node's word. */
struct poll {
    struct forward forward;
    const char *about;
    struct string_list subject; /* of a claim */
    enum doubt doubt;
    const char *bound_to;
    char *silent;               /* the name of a node that did not answer */
    void (*settle)(void *poll); /* runs after the last answer, and frees it */
    struct timer *deadline;     /* optional: settles it sooner, or asks again */
    size_t waiting;
    size_t unnamed; /* listed addresses that have never answered, and so are no candidates */
    size_t count;
    struct candidate candidates[];
};

void place_here(const struct forward *forward)
{
    if (forward->has_body)
        relay_start(forward, &forward->cluster->tag, 1);
    else
        router_pass(forward->cluster->setting.router, forward->request);
}

static struct poll *poll_new(const struct forward *forward)
{
    const struct members *members = forward->cluster->members;
    struct poll *poll =
        alloc_zeroed(sizeof(*poll) + members_count(members) * sizeof(struct candidate));

    poll->forward = *forward;
    for (const struct member *member = NULL; (member = members_next(members, member));) {
        if (member->state != MEMBER_ANSWERING)
            alloc_replace(&poll->silent, member->label);
        poll->unnamed += !member->is_named;
        if (member->is_named)
            poll->candidates[poll->count++] =
                (struct candidate){.poll = poll,
                                   .tag = member->tag,
                                   .sessions = member->report.sessions,
                                   .placed_before = member->placed,
                                   .is_listed = member->is_listed,
                                   .is_silent = member->state != MEMBER_ANSWERING};
    }
    return poll;
}

static void poll_free(void *context)
{
    struct poll *poll = context;

    for (size_t i = 0; i < poll->count; i++) {
        question_cancel(poll->candidates[i].question);
        fetch_cancel(poll->candidates[i].notice);
    }
    timer_free(poll->deadline);
    string_list_clear(&poll->subject);
    free(poll->silent);
    free(poll);
}

static struct member *member_of(const struct candidate *candidate)
{
    return members_find(candidate->poll->forward.cluster->members, candidate->tag);
}

/* A silent node is ranked as if it had room. A full or late one is still tried, last. */
static int standing(const struct candidate *candidate)
{
    if (candidate->holds)
        return 3 + candidate->has_room; /* of two, one is giving it away */
    if (candidate->is_silent)
        return 2;
    return candidate->is_listed ? 1 + candidate->has_room : 0;
}

static int compare_candidates(const void *first, const void *second)
{
    const struct candidate *a = first;
    const struct candidate *b = second;

    if (standing(a) != standing(b))
        return standing(b) - standing(a);
    return (a->preference < b->preference) - (a->preference > b->preference);
}

static void relay_in_order(struct poll *poll)
{
    AUTO_FREE uint32_t *tags = alloc_resize(NULL, poll->count, sizeof(*tags));
    size_t count = 0;

    for (size_t i = 0; i < poll->count; i++) {
        const struct candidate *candidate = &poll->candidates[i];

        if (!candidate->is_silent && standing(candidate) > 0)
            tags[count++] = candidate->tag;
    }

    struct member *first = count > 0 ? members_find(poll->forward.cluster->members, tags[0]) : NULL;
    if (first && !poll->candidates[0].holds)
        first->placed++;
    relay_start(&poll->forward, tags, poll->candidates[0].holds ? 1 : count);
}

static void rank(struct poll *poll)
{
    http_request_on_cancel(poll->forward.request, NULL, NULL);
    qsort(poll->candidates, poll->count, sizeof(struct candidate), compare_candidates);
}

static void on_report(void *context, const struct report *report, const struct fetch_result *result)
{
    struct candidate *candidate = context;
    struct poll *poll = candidate->poll;
    struct member *member = member_of(candidate);

    candidate->question = NULL;
    candidate->is_silent = !report || tag_of_name(report->name) != candidate->tag;
    if (!candidate->is_silent) {
        candidate->holds = report->holds;
        candidate->has_id = report->has_id;
        candidate->key = report->key;
        candidate->has_room = report->has_room;
        candidate->sessions = report->sessions;
    } else if (member) {
        alloc_replace(&member->trouble, result->failure ?: "another node has its address");
        alloc_replace(&poll->silent, member->label);
    }
    if (--poll->waiting == 0)
        poll->settle(poll);
}

static void ask_all(struct poll *poll, const char *method, const struct string_list *subject)
{
    for (size_t i = 0; i < poll->count; i++) {
        struct candidate *candidate = &poll->candidates[i];

        if (candidate->is_silent)
            continue;
        poll->waiting++;
        candidate->question =
            question_ask(&poll->forward.cluster->asker, member_of(candidate)->peer, method, subject,
                         on_report, candidate);
    }
    http_request_on_cancel(poll->forward.request, poll_free, poll);
}

static const struct member *find_unnamed(const struct members *members)
{
    const struct member *member = members_next(members, NULL);

    while (member && member->is_named)
        member = members_next(members, member);
    return member;
}

static void place_by_tag(const struct forward *forward, const void *detail);
static void place_when_fresh(const struct forward *forward, uint32_t tag);

/* Whether the node of the tag has been asked already, and does not have the id. */
static bool is_past_home(const struct forward *forward, uint32_t tag)
{
    return tag == forward->cluster->tag || forward->route.passes > 0;
}

/* A node that may have the id, which none of those that answer has. */
static const struct member *find_likely_holder(const struct forward *forward, uint32_t tag)
{
    const struct members *members = forward->cluster->members;
    const struct member *member = is_past_home(forward, tag) ? NULL : members_find(members, tag);

    if (member || !move_log_has_any(manager_store(forward->cluster->setting.manager)))
        return member;
    while ((member = members_next(members, member)) && member->state == MEMBER_ANSWERING) {
    }
    return member;
}

static void place_unfound(const struct forward *forward, uint32_t tag)
{
    const struct member *member = find_likely_holder(forward, tag);
    const struct member *unnamed =
        member || is_past_home(forward, tag) ? NULL : find_unnamed(forward->cluster->members);
    bool is_stale = forward->on_unreachable && !is_past_home(forward, tag) &&
                    (!member || member->state == MEMBER_DOWN);

    if (is_stale)
        place_when_fresh(forward, tag);
    else if (member && member->state == MEMBER_ANSWERING)
        relay_start(forward, &tag, 1);
    else if (member && member_may_be_restarting(member))
        forward_await_members(forward, place_by_tag, &tag, sizeof(tag));
    else if (member)
        forward_refuse_for(forward, member->label, member->trouble);
    else if (unnamed)
        forward_refuse(forward, "no node that answers has this id, and %s does not answer (%s)",
                       unnamed->label, unnamed->trouble);
    else
        place_here(forward);
}

/* Returns whether this node has the id, and so has taken the request. */
static bool place_if_held(const struct forward *forward)
{
    const struct cluster *cluster = forward->cluster;
    const char *id = forward->route.id.text;

    if (!handover_is_under_way(cluster->handover) && ops_running(cluster->setting.manager, id)) {
        place_here(forward);
        return true;
    }

    AUTO_FREE char *subject = holdings_subject_of_id(&cluster->setting, id);
    if (subject && !handover_divert(cluster->handover, forward, subject))
        place_here(forward);
    return subject != NULL;
}

/* A node that is giving the id away still has it, and has no room. */
static void settle_search(void *context)
{
    struct poll *poll = context;
    const struct candidate *holder = NULL;
    uint32_t tag = 0;

    http_request_on_cancel(poll->forward.request, NULL, NULL);
    for (const struct candidate *each = poll->candidates + 1; each < poll->candidates + poll->count;
         each++) {
        if (each->has_id && (!holder || each->has_room))
            holder = each;
    }
    tag_parse(poll->forward.route.id.text, &tag);

    bool has_arrived = place_if_held(&poll->forward);
    if (!has_arrived && holder)
        relay_follow(&poll->forward, holder->tag);
    else if (!has_arrived)
        place_unfound(&poll->forward, tag);
    poll_free(poll);
}

static void place_by_tag(const struct forward *forward, const void *detail)
{
    uint32_t tag = *(const uint32_t *)detail;
    const struct member *member = members_find(forward->cluster->members, tag);

    if (member && member->state == MEMBER_ANSWERING && !member->report.is_giving &&
        !is_past_home(forward, tag)) {
        relay_start(forward, &tag, 1);
    } else if (!forward->route.id.text[0]) {
        place_unfound(forward, tag);
    } else {
        struct poll *poll = poll_new(forward);

        string_list_add(&poll->subject, "id");
        string_list_add(&poll->subject, forward->route.id.text);
        poll->settle = settle_search;
        ask_all(poll, "GET", &poll->subject);
    }
}

/* The node may have started, stopped or come back since it was last asked. */
static void place_when_fresh(const struct forward *forward, uint32_t tag)
{
    struct forward last_try = *forward;

    last_try.on_unreachable = NULL;
    forward_await_members(&last_try, place_by_tag, &tag, sizeof(tag));
}

void place_by_id(const struct forward *forward, const char *id)
{
    struct forward first_try = *forward;
    struct uuid own = uuid_of(id ?: ""); /* a resource's address goes on after it */
    uint32_t tag;

    if (!tag_parse(id, &tag)) {
        place_here(forward);
        return;
    }
    first_try.may_follow = uuid_is_valid(own.text);
    first_try.route.id = first_try.may_follow ? own : (struct uuid){0};
    first_try.on_unreachable = place_when_fresh;
    if (!first_try.may_follow || !place_if_held(&first_try))
        place_by_tag(&first_try, &tag);
}

/* Sessions that this node placed while it asked count too, so that a burst is spread. */
static uint64_t load_of(const struct candidate *candidate)
{
    const struct member *member = member_of(candidate);

    if (candidate->is_silent || !member)
        return 0;

    int64_t sessions = candidate->sessions + MAX(0, member->placed - candidate->placed_before);
    return ((uint64_t)sessions << 30) / (uint64_t)MAX(1, member->report.max_sessions);
}

static void settle_by_load(void *context)
{
    struct poll *poll = context;

    /* Among equals this node comes first, which saves a hop. */
    for (size_t i = 0; i < poll->count; i++)
        poll->candidates[i].preference = UINT64_MAX - 2 * load_of(&poll->candidates[i]) - (i > 0);
    rank(poll);
    relay_in_order(poll);
    poll_free(poll);
}

/* Sessions come and go within the second between two reports. Going by those, every node would
 * send all of them to the same one. */
void place_anywhere(const struct forward *forward)
{
    struct poll *poll = poll_new(forward);

    poll->settle = settle_by_load;
    poll->deadline = timer_new(forward->cluster->setting.loop, settle_by_load, poll);
    timer_start(poll->deadline, forward->cluster->setting.options->timeout_ms / LATE_DIVISOR);
    ask_all(poll, "GET", &(struct string_list){0});
}

static void ask_about_claim(void *context)
{
    struct poll *poll = context;
    bool is_post = strcmp(http_request_method(poll->forward.request), "POST") == 0;

    /* A node may have been lost or forgotten since the last time. */
    for (struct candidate *each = poll->candidates + 1; each < poll->candidates + poll->count;
         each++) {
        const struct member *member = member_of(each);

        if (member && member->state == MEMBER_ANSWERING)
            continue;
        each->is_silent = true;
        if (member)
            alloc_replace(&poll->silent, member->label);
    }
    ask_all(poll, is_post ? "POST" : "GET", &poll->subject);
}

/* The node that the name picks, whether or not it has room; with `must_answer`, of those that do.
 */
static const struct candidate *find_home(const struct poll *poll, bool must_answer)
{
    const struct candidate *home = NULL;

    for (const struct candidate *each = poll->candidates; each < poll->candidates + poll->count;
         each++) {
        if (!(must_answer && each->is_silent) && (!home || each->preference > home->preference))
            home = each;
    }
    return home;
}

/* Any two sets of over half the nodes have one in common, which was asked both times. Two exact
 * halves may not, so only the one with the key's home takes it. */
static bool is_surely_new(const struct poll *poll)
{
    size_t all = poll->count + poll->unnamed;
    size_t answering = 0;

    for (size_t i = 0; i < poll->count; i++) {
        if (poll->candidates[i].key.was_asked)
            return false;
        answering += !poll->candidates[i].is_silent;
    }
    return 2 * answering > all ||
           (2 * answering == all && poll->unnamed == 0 && !find_home(poll, false)->is_silent);
}

/* Requests that race with one key could go to different nodes, as those fill up. One node lets one
 * of them through, and the others then find it. */
static bool must_wait_for_twin(const struct poll *poll)
{
    const struct candidate *home = find_home(poll, true);

    for (size_t i = 0; i < poll->count; i++) {
        if (poll->candidates[i].holds)
            return false;
    }
    return home && home->key.is_being_placed;
}

static void place_unless_held(const struct poll *poll)
{
    bool is_held_apart = poll->candidates[0].holds;

    for (size_t i = 0; i < poll->count; i++)
        is_held_apart &= !(poll->candidates[i].holds && poll->candidates[i].has_id);
    if (is_held_apart)
        http_respond_problem(poll->forward.request, 409, "conflict",
                             "another node has a %s of that name: delete it first", poll->about);
    else
        place_by_id(&poll->forward, poll->bound_to);
}

static void settle_claim(void *context)
{
    struct poll *poll = context;
    const struct candidate *first = &poll->candidates[0];

    if (must_wait_for_twin(poll)) {
        timer_start(poll->deadline, ASK_AGAIN_MS);
        return;
    }
    rank(poll);
    poll->forward.may_follow = first->holds;

    const struct member *likely = first->is_silent ? member_of(first) : NULL;
    bool is_in_doubt = !first->holds && poll->silent;
    if (likely && poll->doubt == DOUBT_REFUSES_IF_LIKELY)
        forward_refuse_for(&poll->forward, likely->label, likely->trouble);
    else if (is_in_doubt && poll->doubt == DOUBT_REFUSES)
        forward_refuse(&poll->forward, "no node that answers has this %s, and %s does not answer",
                       poll->about, poll->silent);
    else if (is_in_doubt && poll->doubt == DOUBT_REFUSES_IF_RETRY && !is_surely_new(poll))
        forward_refuse(&poll->forward,
                       "a request with this Idempotency-Key may have run on %s, which does not "
                       "answer; one that has never been sent before can use another key",
                       poll->silent);
    else if (poll->bound_to)
        place_unless_held(poll);
    else
        relay_in_order(poll);
    poll_free(poll);
}

static void describe(const struct claim *claim, const struct http_request *request,
                     struct string_list *subject)
{
    const char *const words[] = {"about", claim->about, "owner", claim->owner, "name", claim->name};

    for (size_t i = 0; i < (claim->name ? ARRAY_LEN(words) : 2); i++)
        string_list_add(subject, words[i]);
    if (claim->doubt == DOUBT_REFUSES_IF_RETRY) {
        string_list_add(subject, HOLDING_ONCE);
        string_list_add(subject, "1");
    }
    if (claim->bound_to && uuid_is_valid(claim->bound_to)) {
        string_list_add(subject, "id");
        string_list_add(subject, claim->bound_to);
    }
    if (!claim->name)
        string_list_extend(subject, &http_request_head(request)->target.parameters);
}

/* Returns whether it has taken the request. A key that was passed here has been asked about. */
static bool place_during_handover(const struct forward *forward, const struct claim *claim)
{
    const struct cluster *cluster = forward->cluster;
    AUTO_FREE char *subject =
        handover_is_under_way(cluster->handover) && !claim->bound_to
            ? holdings_subject_of_name(&cluster->setting, claim->about, claim->owner, claim->name,
                                       forward->request)
            : NULL;

    if (subject && handover_divert(cluster->handover, forward, subject))
        return true;
    if (forward->route.passes == 0 || (!subject && claim->doubt != DOUBT_REFUSES_IF_RETRY))
        return false;
    place_here(forward);
    return true;
}

void place_by_claim(const struct forward *forward, const struct claim *claim)
{
    if (place_during_handover(forward, claim))
        return;

    struct poll *poll = poll_new(forward);
    AUTO_FREE char *key = alloc_format("%s/%s", claim->owner ?: "", claim->name ?: "");

    describe(claim, forward->request, &poll->subject);
    poll->about = claim->about;
    poll->doubt = claim->doubt;
    poll->bound_to = claim->bound_to;
    poll->settle = settle_claim;
    poll->deadline = timer_new(forward->cluster->setting.loop, ask_about_claim, poll);
    for (size_t i = 0; i < poll->count; i++)
        poll->candidates[i].preference = tag_affinity(poll->candidates[i].tag, key);
    ask_about_claim(poll);
}

static void on_noticed(void *context, const struct fetch_result *result)
{
    struct candidate *candidate = context;
    struct poll *poll = candidate->poll;

    candidate->notice = NULL;
    if (--poll->waiting > 0)
        return;
    http_respond_empty(poll->forward.request, 202);
    poll_free(poll);
}

void place_everywhere(const struct forward *forward)
{
    struct poll *poll = poll_new(forward);

    for (size_t i = 0; i < poll->count; i++) {
        struct candidate *candidate = &poll->candidates[i];
        AUTO_BUFFER struct buffer text = {0};

        if (candidate->is_silent)
            continue;
        poll->waiting++;
        outbound_write(
            &(struct outbound){forward->request, candidate->tag, NULL, &forward->body, NULL},
            &text);
        candidate->notice = fetch_start(
            &(struct fetch_plan){&forward->cluster->asker.peering, member_of(candidate)->peer,
                                 http_request_method(forward->request), buffer_bytes(&text),
                                 MAX_IGNORED_BYTES, on_noticed, candidate});
    }
    http_request_on_cancel(forward->request, poll_free, poll);
}
