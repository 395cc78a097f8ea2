#include "sessions/executions/pending_writes.h"

#include <errno.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/executions/execution.h"

/* No execution is accepted while the store is full, so the queues' limits bound their number. */
#define MAX_OUTPUT_BYTES (64 * MIB)

enum {
    RETRY_MS = 250
};

struct pending {
    STAILQ_ENTRY(pending) entry;
    struct execution *execution; /* or NULL, for a stop */
    size_t output_bytes;
    struct record record; /* only what record_save writes */
};

struct pending_writes {
    struct store *store;
    struct timer *retry;
    STAILQ_HEAD(, pending) list; /* oldest first */
    size_t output_bytes;
};

static void remove_first(struct pending_writes *writes)
{
    struct pending *pending = STAILQ_FIRST(&writes->list);

    STAILQ_REMOVE_HEAD(&writes->list, entry);
    writes->output_bytes -= pending->output_bytes;
    execution_free(pending->execution);
    record_clear(&pending->record);
    free(pending);
}

bool pending_writes_settle(struct pending_writes *writes, struct error *err)
{
    for (struct pending *pending; (pending = STAILQ_FIRST(&writes->list)); remove_first(writes)) {
        if (pending->execution ? execution_save(pending->execution, writes->store, err)
                               : record_save(writes->store, &pending->record, err))
            continue;
        if (err->errnum == ENOSPC)
            return false;
        log_warning(NULL, "write what waited for room: %s", err->message);
    }
    return true;
}

bool pending_writes_are_settled(const struct pending_writes *writes)
{
    return STAILQ_EMPTY(&writes->list);
}

static void retry(void *context)
{
    struct pending_writes *writes = context;

    if (!pending_writes_settle(writes, &(struct error){0}))
        timer_start(writes->retry, RETRY_MS);
}

static struct pending *add(struct pending_writes *writes)
{
    struct pending *pending = alloc_zeroed(sizeof(*pending));

    STAILQ_INSERT_TAIL(&writes->list, pending, entry);
    if (!timer_is_running(writes->retry))
        timer_start(writes->retry, RETRY_MS);
    return pending;
}

static void count_output(struct pending_writes *writes, struct pending *pending)
{
    struct recording *recording = &pending->execution->recording;

    writes->output_bytes -= pending->output_bytes;
    if (writes->output_bytes + recording->pending_bytes > MAX_OUTPUT_BYTES)
        recording_give_up(recording);
    pending->output_bytes = recording->pending_bytes;
    writes->output_bytes += pending->output_bytes;
}

void pending_writes_add_execution(struct pending_writes *writes, struct execution *execution)
{
    struct pending *pending = add(writes);

    pending->execution = execution;
    count_output(writes, pending);
}

bool pending_writes_add_output(struct pending_writes *writes, int64_t session_key,
                               uint64_t message_key, struct message *message, uint64_t event)
{
    struct pending *pending;

    STAILQ_FOREACH (pending, &writes->list, entry) {
        struct execution *execution = pending->execution;

        if (execution && execution->message_key == message_key &&
            execution->recording.session_key == session_key) {
            execution->last_event = event;
            recording_add(&execution->recording, message);
            count_output(writes, pending);
            break;
        }
    }
    return pending != NULL;
}

void pending_writes_add_stop(struct pending_writes *writes, const struct record *record)
{
    add(writes)->record = (struct record){.key = record->key,
                                          .settings = json_incref(record->settings),
                                          .last_activity_us = record->last_activity_us,
                                          .stop_reason = alloc_string(record->stop_reason)};
}

struct pending_writes *pending_writes_new(struct event_base *loop, struct store *store)
{
    struct pending_writes *writes = alloc_zeroed(sizeof(*writes));

    writes->store = store;
    writes->retry = timer_new(loop, retry, writes);
    STAILQ_INIT(&writes->list);
    return writes;
}

void pending_writes_free(struct pending_writes *writes)
{
    struct error err;

    if (!writes)
        return;
    if (!STAILQ_EMPTY(&writes->list))
        store_make_room(writes->store);
    if (!pending_writes_settle(writes, &err))
        log_error(NULL, "results that waited for room are lost: %s", err.message);
    while (!STAILQ_EMPTY(&writes->list))
        remove_first(writes);
    timer_free(writes->retry);
    free(writes);
}
