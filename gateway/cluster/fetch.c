#include "gateway/cluster/fetch.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"

struct fetch {
    struct hop *hop;
    struct timer *deadline;
    struct buffer body;
    size_t max_bytes;
    void (*done)(void *context, const struct fetch_result *result);
    void *context;
};

static void finish(struct fetch *fetch, const char *failure, bool timed_out)
{
    fetch->done(fetch->context, &(struct fetch_result){failure, timed_out, hop_reply(fetch->hop),
                                                       buffer_bytes(&fetch->body)});
    fetch_cancel(fetch);
}

static void on_change(void *context)
{
    struct fetch *fetch = context;
    enum http_parse_step step = hop_read(fetch->hop, &fetch->body);

    if (step == HTTP_PARSE_HEAD)
        step = hop_read(fetch->hop, &fetch->body);
    if (fetch->body.len > fetch->max_bytes)
        finish(fetch, "its answer is too large", false);
    else if (step != HTTP_PARSE_MORE)
        finish(fetch, hop_failure(fetch->hop), false);
}

static void on_deadline(void *context)
{
    finish(context, "it did not answer within peer_timeout_s", true);
}

struct fetch *fetch_start(const struct fetch_plan *plan)
{
    struct fetch *fetch = alloc_zeroed(sizeof(*fetch));

    *fetch =
        (struct fetch){.max_bytes = plan->max_bytes, .done = plan->done, .context = plan->context};
    fetch->deadline = timer_new(plan->peering->loop, on_deadline, fetch);
    timer_start(fetch->deadline, plan->peering->timeout_ms);
    fetch->hop = hop_new(plan->peer, plan->method, on_change, fetch);
    hop_write(fetch->hop, plan->request);
    hop_flush(fetch->hop, true);
    return fetch;
}

void fetch_cancel(struct fetch *fetch)
{
    if (!fetch)
        return;
    hop_free(fetch->hop);
    timer_free(fetch->deadline);
    buffer_clear(&fetch->body);
    free(fetch);
}
