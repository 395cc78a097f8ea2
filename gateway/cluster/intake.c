#include "gateway/cluster/intake.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "gateway/cluster/forward.h"
#include "gateway/cluster/tarball_digest.h"
#include "gateway/fronts/common/argument.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "protocol/base/watch.h"

#define MAX_OFFERED_BYTES (INT64_C(1) << 50)

enum {
    MAX_RECEPTIONS = 64,
    STEP_MS = 5,
    RETRY_MS = 1000,
    SILENT_TIMEOUTS = 3, /* so many times peer_timeout_s without a word, and the sender has gone */
};

struct reception {
    LIST_ENTRY(reception) entry;
    struct intake *intake;
    struct uuid id;
    struct arrival *arrival; /* NULL once all that is left is the refusal */
    struct timer *timer;
    int64_t heard_ms;
    enum {
        AWAITED,
        STREAMING,
        STREAMED,
        VOUCHED_FOR,
        READY,
        TAKING,
        REFUSED,
    } stage;
    struct error refusal;

    struct http_request *upload;
    struct buffer unwritten; /* at most one piece of it */
    struct watch *writable;
    struct tarball_digest digest;
};

struct intake {
    struct cluster *cluster;
    LIST_HEAD(, reception) receptions;
    size_t count;
};

static void stop_streaming(struct reception *reception)
{
    watch_free(TAKE(reception->writable));
    buffer_clear(&reception->unwritten);
    tarball_digest_end(&reception->digest);
}

static void reception_free(struct reception *reception)
{
    LIST_REMOVE(reception, entry);
    stop_streaming(reception);
    if (reception->arrival) {
        arrival_free(reception->arrival);
        reception->intake->count--;
    }
    timer_free(reception->timer);
    free(reception);
}

static void refuse(struct reception *reception, const struct error *why)
{
    log_warning(NULL, "a move to this node failed: %s", why->message);
    reception->stage = REFUSED;
    reception->refusal = *why;
    stop_streaming(reception);
    if (reception->upload)
        http_respond_problem(TAKE(reception->upload), 409, "conflict", "%s", why->message);
}

static void refuse_with(struct reception *reception, const char *why)
{
    struct error err;

    error_set(&err, ERROR_FAILED, "%s", why);
    refuse(reception, &err);
}

static bool is_forsaken(const struct reception *reception)
{
    return clock_now_ms() - reception->heard_ms >
           SILENT_TIMEOUTS * reception->intake->cluster->setting.options->timeout_ms;
}

static void finish(struct reception *reception)
{
    struct error err;
    enum move_progress progress =
        reception->arrival ? arrival_end(reception->arrival, &err) : MOVE_READY;

    if (progress == MOVE_FAILED)
        log_warning(NULL, "finish a move: %s", err.message);
    if (progress != MOVE_WORKING)
        timer_start(reception->timer, RETRY_MS);
    if (progress != MOVE_READY)
        return;
    if (reception->stage == TAKING || is_forsaken(reception)) {
        reception_free(reception);
    } else if (reception->arrival) {
        arrival_free(TAKE(reception->arrival));
        reception->intake->count--;
    }
}

static void take_step(void *context)
{
    struct reception *reception = context;
    struct error err;

    timer_start(reception->timer, STEP_MS);
    if (reception->stage == TAKING || reception->stage == REFUSED) {
        finish(reception);
        return;
    }

    enum move_progress progress = arrival_unpack(reception->arrival, &err);
    if (progress == MOVE_READY && reception->stage == VOUCHED_FOR)
        progress = arrival_prepare(reception->arrival, &err);
    if (progress == MOVE_FAILED)
        refuse(reception, &err);
    else if (progress == MOVE_READY && reception->stage == VOUCHED_FOR)
        reception->stage = READY;
    else if (reception->stage != STREAMING && is_forsaken(reception))
        refuse_with(reception, "the sender fell silent");
}

static struct reception *find(const struct intake *intake, const char *id)
{
    struct reception *reception;

    LIST_FOREACH (reception, &intake->receptions, entry) {
        if (strcmp(reception->id.text, id) == 0)
            break;
    }
    return reception;
}

/* Returns whether all of it went. If the unpacker has failed, its verdict ends the upload. */
static bool write_some(struct reception *reception)
{
    struct buffer *unwritten = &reception->unwritten;
    ssize_t len =
        send(arrival_stream(reception->arrival), unwritten->data, unwritten->len, MSG_NOSIGNAL);

    if (len >= 0 || errno != EAGAIN)
        buffer_drop(unwritten, len < 0 ? unwritten->len : (size_t)len);
    return unwritten->len == 0;
}

static void on_writable(void *context)
{
    struct reception *reception = context;

    if (!write_some(reception))
        return;
    watch_pause(reception->writable);
    http_request_resume_body(reception->upload);
}

static void on_data(void *context, struct bytes piece)
{
    struct reception *reception = context;

    tarball_digest_add(&reception->digest, piece);
    buffer_append(&reception->unwritten, piece);
    if (write_some(reception))
        return;
    watch_resume(reception->writable);
    http_request_pause_body(reception->upload);
}

static void on_end(void *context)
{
    struct reception *reception = context;

    shutdown(arrival_stream(reception->arrival), SHUT_WR);
    stop_streaming(reception);
    reception->stage = STREAMED;
    reception->heard_ms = clock_now_ms();
    http_respond_empty(TAKE(reception->upload), 204);
}

static void on_cancel(void *context)
{
    struct reception *reception = context;

    reception->upload = NULL;
    refuse_with(reception, "the tarball was cut short");
}

bool intake_receive(const struct call *call, struct error *err)
{
    static const struct http_body_handlers handlers = {on_data, on_end};
    const struct cluster *cluster = call->front;
    struct reception *reception =
        find(cluster->intake, http_request_query(call->request, "move") ?: "");

    if (!question_is_genuine(&cluster->asker, call->request))
        return error_set(err, ERROR_FORBIDDEN, "this route is for nodes that share the token");
    if (!reception || reception->stage != AWAITED)
        return error_set(err, ERROR_CONFLICT, "no such tarball is awaited");
    if (!http_request_tag_connection(call->request, cluster))
        return true;
    reception->stage = STREAMING;
    reception->upload = call->request;
    reception->writable = watch_writable(cluster->setting.loop, arrival_stream(reception->arrival),
                                         on_writable, reception);
    watch_pause(reception->writable);
    http_request_on_cancel(call->request, on_cancel, reception);
    http_request_stream_body(call->request, &handlers, reception);
    return true;
}

static bool read_offer(const struct intake *intake, const struct http_request *question,
                       struct move_offer *offer, struct error *err)
{
    offer->node = http_request_query(question, "node") ?: "";
    offer->owner = http_request_query(question, "owner") ?: "";
    offer->workspace = http_request_query(question, "workspace");
    offer->snapshot = http_request_query(question, "snapshot");
    string_list_split(&offer->profiles, http_request_query(question, "profiles"), '\n');
    if (!uuid_is_valid(offer->id) || !tag_name_is_valid(offer->node))
        return error_set(err, ERROR_INVALID, "the offer is malformed");
    if (!keyring_find_by_name(&intake->cluster->setting.access->keyring, offer->owner))
        return error_set(err, ERROR_NOT_FOUND, "it has no token \"%.64s\"", offer->owner);
    return argument_read_integer("sessions", http_request_query(question, "sessions"), 0, INT32_MAX,
                                 &offer->sessions, err) &&
           argument_read_integer("bytes", http_request_query(question, "bytes"), 0,
                                 MAX_OFFERED_BYTES, &offer->bytes, err);
}

static bool accept_offer(struct intake *intake, const struct move_offer *offer, struct error *err)
{
    if (intake->count >= MAX_RECEPTIONS)
        return error_set(err, ERROR_UNAVAILABLE, "it is taking %d others", MAX_RECEPTIONS);

    struct arrival *arrival = arrival_new(intake->cluster->moves, offer, err);
    if (!arrival)
        return false;

    struct reception *reception = alloc_zeroed(sizeof(*reception));
    *reception = (struct reception){
        .intake = intake, .id = uuid_of(offer->id), .arrival = arrival, .heard_ms = clock_now_ms()};
    reception->timer = timer_new(intake->cluster->setting.loop, take_step, reception);
    timer_start(reception->timer, STEP_MS);
    LIST_INSERT_HEAD(&intake->receptions, reception, entry);
    intake->count++;
    return true;
}

static enum move_answer follow(struct reception *reception, const struct http_request *question,
                               const char *step, struct error *err)
{
    const char *digest = http_request_query(question, "digest");

    reception->heard_ms = clock_now_ms();
    if (reception->stage == STREAMED && digest && strcmp(digest, reception->digest.text) == 0)
        reception->stage = VOUCHED_FOR;
    else if (reception->stage == STREAMED)
        refuse_with(reception, "the tarball was changed on its way");
    if (reception->stage == READY && strcmp(step, "take") == 0) {
        if (arrival_take(reception->arrival, err))
            reception->stage = TAKING;
        else
            refuse(reception, err);
    }
    *err = reception->refusal;
    return reception->stage == REFUSED ? MOVE_ANSWER_REFUSED
           : reception->stage == READY ? MOVE_ANSWER_READY
                                       : MOVE_ANSWER_WORKING;
}

static enum move_answer answer(struct intake *intake, const struct http_request *question,
                               struct error *err)
{
    const char *step = http_request_query(question, "step") ?: "";
    struct move_offer offer = {.id = http_request_query(question, "move") ?: ""};
    struct reception *reception = find(intake, offer.id);
    bool is_probe = strcmp(step, "probe") == 0;
    enum move_state state;

    if (reception)
        return follow(reception, question, step, err);
    if (!move_log_read(manager_store(intake->cluster->setting.manager), offer.id, &state, err))
        return MOVE_ANSWER_WORKING;
    if (state == MOVE_TAKEN)
        return MOVE_ANSWER_TAKEN;
    if (!is_probe && strcmp(step, "offer") != 0) {
        error_set(err, ERROR_NOT_FOUND, "it has restarted, or given up waiting");
        return MOVE_ANSWER_REFUSED;
    }

    bool is_welcome = read_offer(intake, question, &offer, err) &&
                      (is_probe ? arrival_check(intake->cluster->moves, &offer, err)
                                : accept_offer(intake, &offer, err));
    string_list_clear(&offer.profiles);
    return is_welcome ? MOVE_ANSWER_READY : MOVE_ANSWER_REFUSED;
}

void intake_answer(struct intake *intake, const struct http_request *question,
                   struct report *report)
{
    struct error err = {0};

    if (strcmp(http_request_query(question, "about") ?: "", MOVE_ABOUT) != 0)
        return;
    report->move = answer(intake, question, &err);
    if (report->move == MOVE_ANSWER_REFUSED)
        snprintf(report->refusal, sizeof(report->refusal), "%s", err.message);
}

struct intake *intake_new(struct cluster *cluster)
{
    struct intake *intake = alloc_zeroed(sizeof(*intake));

    intake->cluster = cluster;
    return intake;
}

void intake_free(struct intake *intake)
{
    for (struct reception *each = intake ? LIST_FIRST(&intake->receptions) : NULL, *next; each;
         each = next) {
        next = LIST_NEXT(each, entry);
        reception_free(each);
    }
    free(intake);
}
