#include "gateway/cluster/token_sync.h"

#include <stdlib.h>

#include "gateway/cluster/listing.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"

#define MAX_BYTES (8 * MIB)

enum {
    REVIEW_MS = 1000,
    FIRST_REVIEW_MS = 10,
};

struct exchange {
    struct round *round;
    struct question *question;
    char *node;
};

/* Exchanges with several nodes at once. */
struct round {
    struct token_sync *sync;
    void (*finish)(struct round *round);
    struct buffer silent; /* the names of those that have not had the entries */

    struct http_request *request; /* these three for a change that waits to be answered */
    int status;
    json_t *model;

    size_t waiting;
    size_t count;
    struct exchange exchanges[];
};

struct token_sync {
    struct cluster *cluster;
    struct timer *timer;
    struct round *review;
    bool is_settled;
};

static void round_free(void *context)
{
    struct round *round = context;

    for (size_t i = 0; i < round->count; i++) {
        question_cancel(round->exchanges[i].question);
        free(round->exchanges[i].node);
    }
    json_decref(round->model);
    buffer_clear(&round->silent);
    free(round);
}

static void note_silent(struct round *round, const char *node)
{
    buffer_format(&round->silent, "%s%s", round->silent.len > 0 ? ", " : "", node);
}

static void on_answer(void *context, const struct report *unused, const struct fetch_result *result)
{
    struct exchange *exchange = context;
    struct round *round = exchange->round;
    struct error err;

    exchange->question = NULL;
    if (result->failure)
        note_silent(round, exchange->node);
    else if (!issued_tokens_merge(round->sync->cluster->setting.tokens, result->body, &err))
        log_warning(NULL, "take up the tokens of the node %s: %s", exchange->node, err.message);
    if (--round->waiting == 0)
        round->finish(round);
}

/* A node of an earlier release has no such tokens, and reports no summary. */
static bool differs(const struct cluster *cluster, const struct member *member)
{
    return member->state == MEMBER_ANSWERING && member->report.tokens.text[0] &&
           strcmp(member->report.tokens.text,
                  issued_tokens_summary(cluster->setting.tokens).text) != 0;
}

/* With every node that may be there, or else only with those that differ. The caller finishes a
 * round that waits for none. */
static struct round *round_start(struct token_sync *sync, bool with_all,
                                 void (*finish)(struct round *round))
{
    struct cluster *cluster = sync->cluster;
    const struct members *members = cluster->members;
    struct round *round =
        alloc_zeroed(sizeof(*round) + members_count(members) * sizeof(struct exchange));
    AUTO_FREE char *entries = NULL;

    round->sync = sync;
    round->finish = finish;
    for (const struct member *each = members_next(members, NULL);
         (each = members_next(members, each));) {
        if (!with_all && !differs(cluster, each))
            continue;
        if (each->state != MEMBER_ANSWERING) {
            note_silent(round, each->label);
            continue;
        }

        struct exchange *exchange = &round->exchanges[round->count++];
        entries = entries ?: issued_tokens_export(cluster->setting.tokens);
        *exchange =
            (struct exchange){round,
                              question_exchange(&cluster->asker, each->peer, TOKEN_SYNC_PATH,
                                                bytes_of(entries), MAX_BYTES, on_answer, exchange),
                              alloc_string(each->label)};
    }
    round->waiting = round->count;
    return round;
}

static void finish_review(struct round *round)
{
    struct token_sync *sync = round->sync;

    round_free(TAKE(sync->review));
    sync->is_settled = true;
    timer_start(sync->timer, REVIEW_MS);
}

static void review(void *context)
{
    struct token_sync *sync = context;

    if (!members_are_known(sync->cluster->members)) {
        timer_start(sync->timer, FIRST_REVIEW_MS);
        return;
    }
    sync->review = round_start(sync, false, finish_review);
    if (sync->review->waiting == 0)
        finish_review(sync->review);
}

static void answer_change(struct round *round)
{
    if (round->silent.len > 0)
        http_response_header(round->request, LISTING_SILENT_HEADER, round->silent.data);
    if (round->model)
        http_respond_json(round->request, round->status, TAKE(round->model));
    else
        http_respond_empty(round->request, round->status);
    round_free(round);
}

/* A change that waits until the nodes have been asked afresh, so that none that is there is passed
 * over. If its client leaves, the next review spreads it. */
struct token_change {
    struct token_sync *sync;
    struct members_waiter waiter;
    struct http_request *request;
    int status;
    json_t *model;
};

static void change_free(void *context)
{
    struct token_change *change = context;

    members_stop_waiting(&change->waiter);
    json_decref(change->model);
    free(change);
}

static void spread_change(void *context)
{
    AUTO_FREE struct token_change *change = context;
    struct round *round = round_start(change->sync, true, answer_change);

    round->request = change->request;
    round->status = change->status;
    round->model = change->model;
    http_request_on_cancel(round->request, round_free, round);
    if (round->waiting == 0)
        answer_change(round);
}

void token_sync_spread(void *context, struct http_request *request, int status, json_t *model)
{
    struct token_sync *sync = context;
    struct token_change *change = alloc_zeroed(sizeof(*change));

    *change =
        (struct token_change){.sync = sync, .request = request, .status = status, .model = model};
    http_request_on_cancel(request, change_free, change);
    members_refresh(sync->cluster->members, &change->waiter, spread_change, change);
}

static void on_entries(struct http_request *request, struct bytes body, void *context)
{
    const struct cluster *cluster = context;
    struct error err;

    if (!question_covers_body(request, body)) {
        http_respond_problem(request, 403, "forbidden", "the body is not the one that was signed");
    } else if (!issued_tokens_merge(cluster->setting.tokens, body, &err)) {
        http_respond_error(request, &err);
    } else {
        AUTO_FREE char *entries = issued_tokens_export(cluster->setting.tokens);

        question_answer_text(&cluster->asker, request, bytes_of(entries));
    }
}

bool token_sync_receive(const struct call *call, struct error *err)
{
    struct cluster *cluster = call->front;

    if (!question_is_genuine(&cluster->asker, call->request))
        return error_set(err, ERROR_FORBIDDEN, "this route is for nodes that share the token");
    if (http_request_tag_connection(call->request, cluster))
        http_request_read_body(call->request, MAX_BYTES, on_entries, cluster);
    return true;
}

bool token_sync_is_settled(const struct token_sync *sync)
{
    return sync->is_settled || !issued_tokens_are_in_use(sync->cluster->setting.tokens);
}

struct token_sync *token_sync_new(struct cluster *cluster)
{
    struct token_sync *sync = alloc_zeroed(sizeof(*sync));

    *sync = (struct token_sync){.cluster = cluster,
                                .timer = timer_new(cluster->setting.loop, review, sync)};
    timer_start(sync->timer, FIRST_REVIEW_MS);
    return sync;
}

void token_sync_free(struct token_sync *sync)
{
    if (!sync)
        return;
    if (sync->review)
        round_free(sync->review);
    timer_free(sync->timer);
    free(sync);
}
