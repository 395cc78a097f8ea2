#include "gateway/fronts/e2b/code_stream.h"

#include <stdlib.h>

#include "gateway/fronts/common/event_stream.h"
#include "gateway/fronts/common/limit_advice.h"
#include "gateway/fronts/e2b/code_lines.h"
#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/lease.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/base/members.h"
#include "sessions/executions/public.h"
#include "sessions/session/public.h"

#define BATCH_BYTES (64 * KIB)

#define LOSS_NOTICE                                                                              \
    "{\"name\":\"stderr\",\"text\":\"[cellblock] The sandbox could not stay in memory while it " \
    "was paused. Its files are kept, and its variables and processes are gone.\\n\"}"

struct reader {
    struct e2b *e2b;
    struct uuid sandbox;
    struct owner *caller;
    int64_t key;
    struct follower *follower;
    struct event_stream *stream;
    struct buffer batch;
};

static void reader_free(struct reader *reader)
{
    follower_free(reader->follower);
    buffer_clear(&reader->batch);
    owner_release(reader->caller);
    free(reader);
}

static void on_hang_up(void *context)
{
    struct reader *reader = context;

    follower_cancel(TAKE(reader->follower), reader->caller);
    reader_free(reader);
}

static bool has_room(void *context)
{
    const struct reader *reader = context;

    return event_stream_is_writable(reader->stream);
}

static void resume(void *context)
{
    const struct reader *reader = context;

    follower_resume(reader->follower);
}

static void flush(void *context)
{
    struct reader *reader = context;

    if (reader->batch.len > 0)
        event_stream_write(reader->stream, buffer_bytes(&reader->batch));
    buffer_clear(&reader->batch);
}

static void take_output(const struct output_event *event, void *context)
{
    struct reader *reader = context;

    code_lines_add_output(event, clock_wall_us(), &reader->batch);
    if (reader->batch.len >= BATCH_BYTES)
        flush(reader);
}

/* In the error's value, which is all that many programs show. */
static void add_advice(const struct reader *reader, struct execution_outcome *outcome)
{
    struct bytes cause = json_raw_member(buffer_bytes(&outcome->error), "evalue");
    AUTO_FREE char *advice = outcome->status == EXECUTION_DIED
                                 ? limit_advice(FRONT_E2B, cause, reader->sandbox.text)
                                 : NULL;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer value = {0};
    struct buffer error = {0};

    if (!advice)
        return;
    json_raw_decode(cause, &text);
    buffer_format(&text, ". " LIMIT_ADVICE_LOSSES " %s", advice);
    json_raw_add_string(&value, buffer_bytes(&text));
    members_replace(buffer_bytes(&outcome->error), "evalue", buffer_bytes(&value), &error);
    buffer_clear(&outcome->error);
    outcome->error = error;
}

static bool add_ending(struct reader *reader, struct error *err)
{
    struct execution_outcome outcome = {0};

    if (!ops_running(reader->e2b->manager, reader->sandbox.text))
        return error_set(err, ERROR_NOT_FOUND, "the sandbox has ended");
    if (!history_read_outcome(reader->e2b->store, reader->key, &outcome, err))
        return false;
    add_advice(reader, &outcome);
    code_lines_add_ending(&outcome, &reader->batch);
    buffer_clear(&outcome.error);
    return true;
}

static void send_end(const struct follower_end *end, void *context)
{
    struct reader *reader = context;
    struct error err;

    if (!end->err && add_ending(reader, &err)) {
        flush(reader);
        event_stream_end(reader->stream);
    } else {
        const struct error *failure = end->err ?: &err;

        if (failure->kind == ERROR_FAILED)
            log_error(reader->sandbox.text, "send an execution: %s", failure->message);

        /* The SDKs take any clean end for success. After a broken one they ask whether the sandbox
         * runs. */
        event_stream_abort(reader->stream);
    }
    reader_free(reader);
}

void code_stream_answer(const struct call *call, int64_t key)
{
    static const struct http_stream_handlers client = {resume, on_hang_up};
    static const struct follower_handlers handlers = {send_end, has_room, .on_output = take_output,
                                                      .flush = flush};
    struct lease *lease = call->subject;
    struct event_framing framing = {"application/x-ndjson", BYTES(CODE_KEEPALIVE_LINE)};
    struct followed_executions what = {lease->e2b->store, e2b_session(call), &key, .count = 1};
    struct reader *reader = alloc_zeroed(sizeof(*reader));

    *reader = (struct reader){
        .e2b = lease->e2b,
        .sandbox = lease->id,
        .caller = owner_retain(call->caller),
        .key = key,
        .follower = follow_executions(lease->e2b->loop, &what, &handlers, reader),
        .stream = event_stream_open_framed(lease->e2b->loop, call->request, framing,
                                           lease->e2b->keepalive_ms, &client, reader),
    };
    if (lease->lost_memory) {
        code_lines_add_output(&(struct output_event){0, BYTES("stream"), BYTES(LOSS_NOTICE)},
                              clock_wall_us(), &reader->batch);
        lease->lost_memory = false;
    }
}
