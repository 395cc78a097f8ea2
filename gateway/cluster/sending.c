#include "gateway/cluster/sending.h"

#include <inttypes.h>
#include <stdlib.h>

#include "gateway/cluster/intake.h"
#include "gateway/cluster/shipment.h"
#include "gateway/fronts/jupyter/parking.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"

enum {
    SETTLE_MS = 100, /* for requests that were let through just before to show as work */
    RETRY_MS = 250,

    /* Nodes are asked one after another for a listing or an id, so for a moment both have it. */
    OVERLAP_MS = 1000,
};

enum stage {
    PROBING, /* so that nothing is put to sleep or packed in vain */
    SETTLING,
    SEALING,
    OFFERING,
    SHIPPING,
    CHECKING,
    COMMITTING,
    TAKING,
    ENDING,
};

struct sending {
    struct cluster *cluster;
    struct departure *departure;
    enum stage stage;
    int64_t resume_ms;
    char *node;                  /* the one that is being tried */
    struct string_list refusers; /* names */
    enum sending_outcome result; /* once it is ending */
    struct error trouble;

    struct question *question;
    bool is_answered;
    enum move_answer answer;
    struct shipment *shipment;
    struct tarball_digest digest;
};

struct sending *sending_new(struct cluster *cluster, struct departure *departure)
{
    struct sending *sending = alloc_zeroed(sizeof(*sending));

    *sending = (struct sending){.cluster = cluster, .departure = departure, .stage = PROBING};
    error_set(&sending->trouble, ERROR_UNAVAILABLE, "no other node answers");
    return sending;
}

struct sending *sending_recover(struct cluster *cluster, struct departure *departure,
                                const char *node)
{
    struct sending *sending = sending_new(cluster, departure);

    sending->stage = TAKING;
    sending->node = alloc_string(node);
    return sending;
}

void sending_free(struct sending *sending)
{
    question_cancel(sending->question);
    shipment_free(sending->shipment);
    departure_free(sending->departure);
    string_list_clear(&sending->refusers);
    free(sending->node);
    free(sending);
}

const char *sending_subject(const struct sending *sending)
{
    return departure_subject(sending->departure);
}

const char *sending_taker(const struct sending *sending)
{
    return sending->result == SENDING_MOVED ? sending->node : NULL;
}

const char *sending_awaited(const struct sending *sending)
{
    return sending->stage == TAKING ? sending->node : NULL;
}

static void end(struct sending *sending, enum sending_outcome result)
{
    sending->stage = ENDING;
    sending->result = result;
}

static void pause_for(struct sending *sending, int64_t delay_ms)
{
    sending->resume_ms = clock_now_ms() + delay_ms;
}

static bool choose_node(struct sending *sending)
{
    const struct cluster *cluster = sending->cluster;
    const char *key = departure_affinity(sending->departure);
    const char *bound = departure_bound_node(sending->departure);
    const struct member *best = NULL;

    for (const struct member *each = NULL; (each = members_next(cluster->members, each));) {
        if (each->state == MEMBER_ANSWERING && each->is_listed && each->tag != cluster->tag &&
            !string_list_has(&sending->refusers, each->label) &&
            (!bound || strcmp(bound, each->label) == 0) &&
            (!best || tag_affinity(each->tag, key) > tag_affinity(best->tag, key)))
            best = each;
    }
    sending->node = best ? alloc_string(best->label) : NULL;
    return best != NULL;
}

static void try_another(struct sending *sending, enum stage stage)
{
    error_wrap(&sending->trouble, "the node %s", sending->node);
    string_list_add(&sending->refusers, sending->node);
    alloc_replace(&sending->node, NULL);
    sending->stage = stage;
}

static struct peer *find_peer(struct sending *sending)
{
    const struct member *member =
        members_find(sending->cluster->members, tag_of_name(sending->node));

    if (member && member->state == MEMBER_ANSWERING)
        return member->peer;
    error_set(&sending->trouble, ERROR_UNAVAILABLE, "it does not answer");
    return NULL;
}

static void on_answer(void *context, const struct report *report, const struct fetch_result *result)
{
    struct sending *sending = context;
    bool is_from_node = report && strcmp(report->name, sending->node) == 0;

    sending->question = NULL;
    sending->is_answered = true;
    sending->answer = is_from_node ? report->move : MOVE_ANSWER_NONE;
    if (sending->answer == MOVE_ANSWER_REFUSED)
        error_set(&sending->trouble, ERROR_FAILED, "%s", report->refusal);
    else if (sending->answer == MOVE_ANSWER_NONE)
        error_set(&sending->trouble, ERROR_FAILED, "%s", result->failure ?: "it takes no moves");
}

static void add(struct string_list *subject, const char *name, const char *value)
{
    if (!value)
        return;
    string_list_add(subject, name);
    string_list_add(subject, value);
}

static void describe(const struct sending *sending, struct string_list *subject)
{
    const struct move_offer *offer = departure_offer(sending->departure);
    AUTO_FREE char *sessions = alloc_format("%" PRId64, offer->sessions);
    AUTO_FREE char *bytes = alloc_format("%" PRId64, offer->bytes);
    AUTO_BUFFER struct buffer profiles = {0};

    for (size_t i = 0; i < offer->profiles.count; i++)
        buffer_format(&profiles, "%s\n", offer->profiles.items[i]);
    add(subject, "about", MOVE_ABOUT);
    add(subject, "move", offer->id);
    add(subject, "node", sending->cluster->setting.options->node);
    add(subject, "owner", offer->owner);
    add(subject, "workspace", offer->workspace);
    add(subject, "snapshot", offer->snapshot);
    add(subject, "profiles", profiles.data);
    add(subject, "sessions", sessions);
    add(subject, "bytes", bytes);
    add(subject, "digest", sending->digest.text);
}

/* MOVE_ANSWER_WORKING also stands for an answer that is on its way. */
static enum move_answer ask(struct sending *sending, const char *step)
{
    AUTO_STRINGS struct string_list subject = {0};

    if (sending->question)
        return MOVE_ANSWER_WORKING;
    if (sending->is_answered) {
        sending->is_answered = false;
        return sending->answer;
    }

    struct peer *peer = find_peer(sending);
    if (!peer)
        return MOVE_ANSWER_NONE;
    describe(sending, &subject);
    add(&subject, "step", step);
    sending->question =
        question_ask(&sending->cluster->asker, peer, "POST", &subject, on_answer, sending);
    return MOVE_ANSWER_WORKING;
}

/* Returns whether a node has said yes. */
static bool ask_around(struct sending *sending, const char *step, enum stage after_refusal)
{
    if (!sending->node && !choose_node(sending)) {
        end(sending, SENDING_FAILED);
        return false;
    }

    enum move_answer answer = ask(sending, step);
    if (answer != MOVE_ANSWER_READY && answer != MOVE_ANSWER_WORKING)
        try_another(sending, after_refusal);
    return answer == MOVE_ANSWER_READY;
}

/* They connect again, and that request waits for the move. */
static void send_clients_away(const struct sending *sending)
{
    const struct string_list *ids = departure_sessions(sending->departure);

    for (size_t i = 0; i < ids->count; i++)
        parking_send_away(sending->cluster->setting.jupyter, ids->items[i]);
}

static void settle(struct sending *sending, bool is_patient)
{
    if (departure_is_busy(sending->departure, is_patient)) {
        end(sending, SENDING_POSTPONED);
    } else {
        send_clients_away(sending);
        sending->stage = SEALING;
    }
}

/* Returns whether the step is done. */
static bool note(struct sending *sending, enum move_progress progress, const struct error *err)
{
    if (progress == MOVE_FAILED) {
        sending->trouble = *err;
        end(sending, SENDING_FAILED);
    }
    return progress == MOVE_READY;
}

static void ship(struct sending *sending)
{
    struct error err;

    if (!sending->shipment) {
        struct peer *peer = find_peer(sending);
        struct packer *packer = peer ? departure_pack(sending->departure, &err) : NULL;

        if (packer)
            sending->shipment = shipment_start(&sending->cluster->asker, peer,
                                               departure_offer(sending->departure)->id, packer);
        else if (peer)
            note(sending, MOVE_FAILED, &err);
        else
            try_another(sending, OFFERING);
        return;
    }

    enum move_progress progress = shipment_poll(sending->shipment, &sending->digest, &err);
    if (progress == MOVE_WORKING)
        return;
    shipment_free(TAKE(sending->shipment));
    sending->stage = CHECKING;
    if (progress == MOVE_FAILED) {
        sending->trouble = err;
        try_another(sending, OFFERING);
    }
}

/* Silence settles nothing here, however long it lasts. */
static void have_it_taken(struct sending *sending)
{
    enum move_answer answer = ask(sending, "take");

    if (answer == MOVE_ANSWER_TAKEN) {
        end(sending, SENDING_MOVED);
        pause_for(sending, OVERLAP_MS);
    } else if (answer == MOVE_ANSWER_REFUSED) {
        error_wrap(&sending->trouble, "the node %s", sending->node);
        end(sending, SENDING_FAILED);
    } else if (answer == MOVE_ANSWER_NONE) {
        pause_for(sending, RETRY_MS);
    }
}

static enum sending_outcome finish(struct sending *sending, struct error *err)
{
    enum move_progress progress = departure_end(sending->departure, sending_taker(sending), err);

    if (progress == MOVE_FAILED) {
        log_warning(NULL, "finish moving %s: %s", sending_subject(sending), err->message);
        pause_for(sending, OVERLAP_MS);
    }
    *err = sending->trouble;
    return progress == MOVE_READY ? sending->result : SENDING_UNDER_WAY;
}

enum sending_outcome sending_step(struct sending *sending, bool is_patient, struct error *err)
{
    struct departure *departure = sending->departure;

    if (clock_now_ms() < sending->resume_ms)
        return SENDING_UNDER_WAY;
    switch (sending->stage) {
    case PROBING:
        if (ask_around(sending, "probe", PROBING)) {
            sending->stage = SETTLING;
            pause_for(sending, departure_has_running(departure) ? SETTLE_MS : 0);
        }
        break;
    case SETTLING:
        settle(sending, is_patient);
        if (sending->stage != SEALING)
            break;
        __attribute__((fallthrough)); /* before anything else can start */
    case SEALING:
        if (note(sending, departure_seal(departure, err), err))
            sending->stage = OFFERING;
        break;
    case OFFERING:
        if (ask_around(sending, "offer", OFFERING))
            sending->stage = SHIPPING;
        break;
    case SHIPPING:
        ship(sending);
        break;
    case CHECKING:
        if (ask_around(sending, "check", OFFERING))
            sending->stage = COMMITTING;
        break;
    case COMMITTING:
        if (note(sending, departure_commit(departure, sending->node, err), err))
            sending->stage = TAKING;
        break;
    case TAKING:
        have_it_taken(sending);
        break;
    case ENDING:
        return finish(sending, err);
    }
    return SENDING_UNDER_WAY;
}
