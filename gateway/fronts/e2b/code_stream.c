#include "gateway/fronts/e2b/code_stream.h"

#include <stdlib.h>

#include "gateway/fronts/common/event_stream.h"
#include "gateway/fronts/common/found.h"
#include "gateway/fronts/e2b/code_lines.h"
#include "gateway/fronts/e2b/dialects.h"
#include "gateway/fronts/e2b/lease.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "sessions/executions/runner.h"

#define BATCH_BYTES (64 * KIB)

#define LOSS_NOTICE                                                                              \
    "{\"name\":\"stderr\",\"text\":\"[cellblock] The sandbox could not stay in memory while it " \
    "was paused. Its files are kept, and its variables and processes are gone.\\n\"}"

/* Lines are read from the store, so a slow client costs no memory. */
struct reader {
    struct e2b *e2b;
    struct uuid sandbox;
    struct runner *runner; /* valid for as long as the watcher is watching */
    struct watcher watcher;
    int64_t key;
    int64_t after;
    struct event_stream *stream;
    struct buffer batch;
};

static void reader_free(void *context)
{
    struct reader *reader = context;
    bool is_unfinished = reader->watcher.is_watching;

    watcher_remove(&reader->watcher);
    if (is_unfinished)
        runner_cancel(reader->runner, reader->key);
    buffer_clear(&reader->batch);
    free(reader);
}

/* The SDKs take any clean end for success. After a broken one they ask whether the sandbox runs. */
static void break_off(struct reader *reader)
{
    watcher_remove(&reader->watcher);
    event_stream_abort(reader->stream);
    reader_free(reader);
}

static void flush(struct reader *reader)
{
    if (reader->batch.len > 0)
        event_stream_write(reader->stream, buffer_bytes(&reader->batch));
    buffer_clear(&reader->batch);
}

static bool take_output(const struct output_event *event, void *context)
{
    struct reader *reader = context;

    code_lines_add_output(event, clock_wall_us(), &reader->batch);
    reader->after = event->number;
    if (reader->batch.len >= BATCH_BYTES)
        flush(reader);
    return event_stream_is_writable(reader->stream);
}

static bool add_ending(struct reader *reader, struct error *err)
{
    struct execution_outcome outcome = {0};

    if (!found_running(reader->e2b->manager, reader->sandbox.text))
        return error_set(err, ERROR_NOT_FOUND, "the sandbox has ended");
    if (!history_read_outcome(reader->e2b->store, reader->key, &outcome, err))
        return false;
    code_lines_add_ending(&outcome, &reader->batch);
    buffer_clear(&outcome.error);
    return true;
}

static void pump(void *context)
{
    struct reader *reader = context;
    struct error err;

    if (!event_stream_is_writable(reader->stream))
        return;

    bool is_read =
        history_replay(reader->e2b->store, reader->key, reader->after, take_output, reader, &err);
    bool is_over = !reader->watcher.is_watching && event_stream_is_writable(reader->stream);

    if (!is_read || (is_over && !add_ending(reader, &err))) {
        if (err.kind == ERROR_FAILED)
            log_error(reader->sandbox.text, "send an execution: %s", err.message);
        break_off(reader);
        return;
    }
    flush(reader);
    if (is_over) {
        event_stream_end(reader->stream);
        reader_free(reader);
    }
}

static void on_progress(bool finished, const struct error *err, void *context)
{
    if (err)
        break_off(context);
    else
        pump(context);
}

void code_stream_answer(const struct call *call, int64_t key)
{
    static const struct http_stream_handlers handlers = {pump, reader_free};
    struct lease *lease = call->subject;
    struct event_framing framing = {"application/x-ndjson", BYTES(CODE_KEEPALIVE_LINE)};
    struct reader *reader = alloc_zeroed(sizeof(*reader));

    *reader = (struct reader){
        .e2b = lease->e2b,
        .sandbox = lease->id,
        .runner = session_runner(e2b_session(call)),
        .watcher = {.on_progress = on_progress, .context = reader},
        .key = key,
        .stream = event_stream_open_framed(lease->e2b->loop, call->request, framing,
                                           lease->e2b->keepalive_ms, &handlers, reader),
    };
    if (lease->lost_memory) {
        code_lines_add_output(&(struct output_event){0, BYTES("stream"), BYTES(LOSS_NOTICE)},
                              clock_wall_us(), &reader->batch);
        lease->lost_memory = false;
    }
    if (!runner_watch(reader->runner, key, &reader->watcher))
        pump(reader);
}
