#include "gateway/cluster/handover.h"

#include <stdlib.h>

#include "gateway/cluster/dispatch.h"
#include "gateway/cluster/relay.h"
#include "gateway/cluster/sending.h"
#include "gateway/fronts/jupyter/parking.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"

enum {
    USUAL_SENDINGS = 8,
    MAX_SENDINGS = 16, /* with those that a request is waiting for */
    STEP_MS = 5,
    SURVEY_EVERY_MS = 200,
    RETRY_MS = 5000,
    LOOK_AGAIN_MS = 25,
    LAST_ANSWERS_MS = 20 * 1000, /* for requests that were passed on after their session */
};

struct job {
    LIST_ENTRY(job) entry;
    struct sending *sending;
};

struct handover {
    struct cluster *cluster;
    struct timer *timer;
    LIST_HEAD(, job) jobs;

    bool is_active;
    int64_t patient_until_ms;
    struct string_list queue; /* of subjects, as of the last survey */
    size_t next;
    int64_t surveyed_ms;
    int64_t moved;
    int64_t moved_ms;
    json_t *failures; /* by subject: when it may be tried again */
    char *trouble;
};

static bool is_patient(const struct handover *handover)
{
    return clock_now_ms() < handover->patient_until_ms;
}

static struct sending *find(const struct handover *handover, const char *subject)
{
    const struct job *job;

    LIST_FOREACH (job, &handover->jobs, entry) {
        if (strcmp(sending_subject(job->sending), subject) == 0)
            return job->sending;
    }
    return NULL;
}

static size_t count_working(const struct handover *handover)
{
    const struct job *job;
    size_t count = 0;

    LIST_FOREACH (job, &handover->jobs, entry)
        count += !sending_taker(job->sending);
    return count;
}

static void add_job(struct handover *handover, struct sending *sending)
{
    struct job *job = alloc_zeroed(sizeof(*job));

    job->sending = sending;
    LIST_INSERT_HEAD(&handover->jobs, job, entry);
    timer_start(handover->timer, 0);
}

static void job_free(struct job *job)
{
    LIST_REMOVE(job, entry);
    sending_free(job->sending);
    free(job);
}

static bool has_just_failed(const struct handover *handover, const char *subject)
{
    return clock_now_ms() < json_integer_value(json_object_get(handover->failures, subject));
}

static void note_failure(struct handover *handover, const char *subject, struct error *err)
{
    error_wrap(err, "%s stays", subject);
    if (!json_object_get(handover->failures, subject))
        log_warning(NULL, "%s", err->message);
    json_object_set_new(handover->failures, subject, json_integer(clock_now_ms() + RETRY_MS));
    alloc_replace(&handover->trouble, err->message);
}

/* NULL if it cannot start now. If that is because a volume must go first, `volume` gets its
 * subject, which the caller frees. */
static struct departure *prepare(struct handover *handover, const char *subject, char **volume)
{
    struct error err;

    if (has_just_failed(handover, subject))
        return NULL;

    struct departure *departure = departure_new(handover->cluster->moves, subject, &err);
    if (!departure && err.kind != ERROR_NOT_FOUND)
        note_failure(handover, subject, &err);
    *volume = departure ? alloc_string(departure_awaited_volume(departure)) : NULL;
    if (*volume && json_object_get(handover->failures, *volume))
        json_object_set_new(handover->failures, subject, json_integer(0)); /* it stays with that */
    else if (*volume)
        json_object_del(handover->failures, subject);
    if (*volume || (departure && departure_is_busy(departure, is_patient(handover))))
        departure_free(TAKE(departure));
    return departure;
}

static void survey(struct handover *handover)
{
    struct error err;

    string_list_clear(&handover->queue);
    handover->next = 0;
    handover->surveyed_ms = clock_now_ms();
    if (!moves_list_subjects(handover->cluster->setting.manager, &handover->queue, &err))
        alloc_replace(&handover->trouble, err.message);
}

static void start_more(struct handover *handover)
{
    if (!is_patient(handover))
        departures_force_sleep(handover->cluster->moves);
    if (handover->next == handover->queue.count &&
        clock_now_ms() - handover->surveyed_ms >= SURVEY_EVERY_MS)
        survey(handover);
    while (handover->next < handover->queue.count && count_working(handover) < USUAL_SENDINGS) {
        const char *subject = handover->queue.items[handover->next++];
        AUTO_FREE char *volume = NULL;
        struct departure *departure =
            find(handover, subject) ? NULL : prepare(handover, subject, &volume);

        if (departure)
            add_job(handover, sending_new(handover->cluster, departure));
    }
}

static void take_step(void *context)
{
    struct handover *handover = context;
    struct error err;

    for (struct job *job = LIST_FIRST(&handover->jobs), *next; job; job = next) {
        const char *subject = sending_subject(job->sending);
        enum sending_outcome result = sending_step(job->sending, is_patient(handover), &err);

        next = LIST_NEXT(job, entry);
        if (result == SENDING_FAILED)
            note_failure(handover, subject, &err);
        if (result == SENDING_MOVED) {
            json_object_del(handover->failures, subject);
            handover->moved++;
            handover->moved_ms = clock_now_ms();
        }
        if (result != SENDING_UNDER_WAY)
            job_free(job);
    }
    if (handover->is_active && !manager_is_shutting_down(handover->cluster->setting.manager))
        start_more(handover);
    if (handover_is_under_way(handover))
        timer_start(handover->timer, LIST_EMPTY(&handover->jobs) ? SURVEY_EVERY_MS : STEP_MS);
}

static void begin(void *context, double wait_s)
{
    struct handover *handover = context;
    int64_t until_ms = clock_now_ms() + (int64_t)(wait_s * 1000);
    struct error err;

    /* Asking again must not put the deadline off. */
    if (!handover->is_active || until_ms < handover->patient_until_ms)
        handover->patient_until_ms = until_ms;
    if (handover->is_active)
        return;
    handover->is_active = true;
    handover->moved = 0;
    json_object_clear(handover->failures);
    alloc_replace(&handover->trouble,
                  departures_begin(handover->cluster->moves, &err) ? NULL : err.message);
    survey(handover);
    timer_start(handover->timer, 0);

    /* A message on such a socket could wake nothing here, but a new connection waits for a move. */
    parking_send_away(handover->cluster->setting.jupyter, NULL);
}

static void end(void *context)
{
    struct handover *handover = context;

    handover->is_active = false;
    handover->patient_until_ms = INT64_MAX;
}

static bool is_finished(const struct handover *handover, const struct string_list *left)
{
    const struct job *job;

    for (size_t i = 0; i < left->count; i++) {
        if (!json_object_get(handover->failures, left->items[i]))
            return false;
    }
    LIST_FOREACH (job, &handover->jobs, entry) {
        if (sending_taker(job->sending))
            return false;
    }
    return handover->cluster->followers == 0 ||
           clock_now_ms() - handover->moved_ms > LAST_ANSWERS_MS;
}

static json_t *describe(void *context)
{
    struct handover *handover = context;
    AUTO_STRINGS struct string_list left = {0};

    if (!handover->is_active)
        return NULL;
    moves_list_subjects(handover->cluster->setting.manager, &left, &(struct error){0});
    return json_pack("{sI sI sb ss?}", "moved", (json_int_t)handover->moved, "left",
                     (json_int_t)left.count, "finished", is_finished(handover, &left), "trouble",
                     left.count > 0 ? handover->trouble : NULL);
}

struct drain_mover handover_mover(struct handover *handover)
{
    return (struct drain_mover){begin, end, describe, handover};
}

bool handover_is_under_way(const struct handover *handover)
{
    return handover->is_active || !LIST_EMPTY(&handover->jobs);
}

/* What is asleep cannot wake on a draining node, so it goes ahead of the rest. */
static bool hurry(struct handover *handover, const char *subject)
{
    AUTO_FREE char *volume = NULL;
    struct departure *departure = handover->is_active ? prepare(handover, subject, &volume) : NULL;

    if (volume && find(handover, volume))
        return true;
    if (volume)
        departure = prepare(handover, volume, &(char *){NULL});

    bool is_asleep = departure && !departure_has_running(departure);

    if (is_asleep && count_working(handover) < MAX_SENDINGS)
        add_job(handover, sending_new(handover->cluster, departure));
    else if (departure)
        departure_free(departure);
    return is_asleep;
}

bool handover_divert(struct handover *handover, const struct forward *forward, const char *subject)
{
    const struct sending *sending = find(handover, subject);
    const char *taker = sending ? sending_taker(sending) : NULL;
    const char *awaited = sending ? sending_awaited(sending) : NULL;
    const struct member *member =
        awaited ? members_find(handover->cluster->members, tag_of_name(awaited)) : NULL;

    if (taker)
        relay_follow(forward, tag_of_name(taker));
    else if (awaited &&
             (!member || (member->state != MEMBER_ANSWERING && !member_may_be_restarting(member))))
        forward_refuse(forward, "this was moving to the node %s, which does not answer", awaited);
    else if (sending || hurry(handover, subject))
        forward_await_time(forward, LOOK_AGAIN_MS, dispatch_place);
    else
        return false;
    return true;
}

static void take_up(struct departure *departure, const char *node, void *context)
{
    struct handover *handover = context;

    add_job(handover, sending_recover(handover->cluster, departure, node));
}

struct handover *handover_new(struct cluster *cluster, struct error *err)
{
    struct handover *handover = alloc_zeroed(sizeof(*handover));

    handover->cluster = cluster;
    handover->timer = timer_new(cluster->setting.loop, take_step, handover);
    handover->failures = json_object();
    if (!departures_recover(cluster->moves, take_up, handover, err))
        handover_free(TAKE(handover));
    return handover;
}

void handover_free(struct handover *handover)
{
    if (!handover)
        return;
    for (struct job *job = LIST_FIRST(&handover->jobs), *next; job; job = next) {
        next = LIST_NEXT(job, entry);
        job_free(job);
    }
    timer_free(handover->timer);
    string_list_clear(&handover->queue);
    json_decref(handover->failures);
    free(handover->trouble);
    free(handover);
}
