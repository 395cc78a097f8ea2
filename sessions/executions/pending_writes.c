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

struct debt {
    STAILQ_ENTRY(debt) entry;
    struct execution *execution; /* or NULL, for a stop */
    size_t output_bytes;
    struct record record; /* only what record_save writes */
};

struct pending_writes {
    struct store *store;
    struct timer *retry;
    STAILQ_HEAD(, debt) debts; /* oldest first */
    size_t output_bytes;
};

static void remove_first(struct pending_writes *pending_writes)
{
    struct debt *debt = STAILQ_FIRST(&pending_writes->debts);

    STAILQ_REMOVE_HEAD(&pending_writes->debts, entry);
    pending_writes->output_bytes -= debt->output_bytes;
    execution_free(debt->execution);
    record_clear(&debt->record);
    free(debt);
}

bool pending_writes_settle(struct pending_writes *pending_writes, struct error *err)
{
    for (struct debt *debt; (debt = STAILQ_FIRST(&pending_writes->debts));
         remove_first(pending_writes)) {
        if (debt->execution ? execution_save(debt->execution, pending_writes->store, err)
                            : record_save(pending_writes->store, &debt->record, err))
            continue;
        if (err->errnum == ENOSPC)
            return false;
        log_warning(NULL, "write what waited for room: %s", err->message);
    }
    return true;
}

bool pending_writes_are_settled(const struct pending_writes *pending_writes)
{
    return STAILQ_EMPTY(&pending_writes->debts);
}

static void retry(void *context)
{
    struct pending_writes *pending_writes = context;

    if (!pending_writes_settle(pending_writes, &(struct error){0}))
        timer_start(pending_writes->retry, RETRY_MS);
}

static struct debt *add(struct pending_writes *pending_writes)
{
    struct debt *debt = alloc_zeroed(sizeof(*debt));

    STAILQ_INSERT_TAIL(&pending_writes->debts, debt, entry);
    if (!timer_is_running(pending_writes->retry))
        timer_start(pending_writes->retry, RETRY_MS);
    return debt;
}

static void count_output(struct pending_writes *pending_writes, struct debt *debt)
{
    struct recording *recording = &debt->execution->recording;

    pending_writes->output_bytes -= debt->output_bytes;
    if (pending_writes->output_bytes + recording->pending_bytes > MAX_OUTPUT_BYTES)
        recording_give_up(recording);
    debt->output_bytes = recording->pending_bytes;
    pending_writes->output_bytes += debt->output_bytes;
}

void pending_writes_add_execution(struct pending_writes *pending_writes,
                                  struct execution *execution)
{
    struct debt *debt = add(pending_writes);

    debt->execution = execution;
    count_output(pending_writes, debt);
}

bool pending_writes_add_output(struct pending_writes *pending_writes, int64_t session_key,
                               uint64_t message_key, struct message *message, uint64_t event)
{
    struct debt *debt;

    STAILQ_FOREACH (debt, &pending_writes->debts, entry) {
        struct execution *execution = debt->execution;

        if (execution && execution->message_key == message_key &&
            execution->recording.session_key == session_key) {
            execution->last_event = event;
            recording_add(&execution->recording, message);
            count_output(pending_writes, debt);
            break;
        }
    }
    return debt != NULL;
}

void pending_writes_add_stop(struct pending_writes *pending_writes, const struct record *record)
{
    add(pending_writes)->record = (struct record){.key = record->key,
                                                  .settings = json_incref(record->settings),
                                                  .last_activity_us = record->last_activity_us,
                                                  .stop_reason = alloc_string(record->stop_reason)};
}

struct pending_writes *pending_writes_new(struct event_base *loop, struct store *store)
{
    struct pending_writes *pending_writes = alloc_zeroed(sizeof(*pending_writes));

    pending_writes->store = store;
    pending_writes->retry = timer_new(loop, retry, pending_writes);
    STAILQ_INIT(&pending_writes->debts);
    return pending_writes;
}

void pending_writes_free(struct pending_writes *pending_writes)
{
    struct error err;

    if (!pending_writes)
        return;
    if (!STAILQ_EMPTY(&pending_writes->debts))
        store_make_room(pending_writes->store);
    if (!pending_writes_settle(pending_writes, &err))
        log_error(NULL, "results that waited for room are lost: %s", err.message);
    while (!STAILQ_EMPTY(&pending_writes->debts))
        remove_first(pending_writes);
    timer_free(pending_writes->retry);
    free(pending_writes);
}
