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

struct arrears {
    struct store *store;
    struct timer *retry;
    STAILQ_HEAD(, debt) debts; /* oldest first */
    size_t output_bytes;
};

static void remove_first(struct arrears *arrears)
{
    struct debt *debt = STAILQ_FIRST(&arrears->debts);

    STAILQ_REMOVE_HEAD(&arrears->debts, entry);
    arrears->output_bytes -= debt->output_bytes;
    execution_free(debt->execution);
    record_clear(&debt->record);
    free(debt);
}

bool arrears_settle(struct arrears *arrears, struct error *err)
{
    for (struct debt *debt; (debt = STAILQ_FIRST(&arrears->debts)); remove_first(arrears)) {
        if (debt->execution ? execution_save(debt->execution, arrears->store, err)
                            : record_save(arrears->store, &debt->record, err))
            continue;
        if (err->errnum == ENOSPC)
            return false;
        log_warning(NULL, "write what waited for room: %s", err->message);
    }
    return true;
}

bool arrears_are_settled(const struct arrears *arrears)
{
    return STAILQ_EMPTY(&arrears->debts);
}

static void retry(void *context)
{
    struct arrears *arrears = context;

    if (!arrears_settle(arrears, &(struct error){0}))
        timer_start(arrears->retry, RETRY_MS);
}

static struct debt *add(struct arrears *arrears)
{
    struct debt *debt = alloc_zeroed(sizeof(*debt));

    STAILQ_INSERT_TAIL(&arrears->debts, debt, entry);
    if (!timer_is_running(arrears->retry))
        timer_start(arrears->retry, RETRY_MS);
    return debt;
}

static void count_output(struct arrears *arrears, struct debt *debt)
{
    struct recording *recording = &debt->execution->recording;

    arrears->output_bytes -= debt->output_bytes;
    if (arrears->output_bytes + recording->pending_bytes > MAX_OUTPUT_BYTES)
        recording_give_up(recording);
    debt->output_bytes = recording->pending_bytes;
    arrears->output_bytes += debt->output_bytes;
}

void arrears_add_execution(struct arrears *arrears, struct execution *execution)
{
    struct debt *debt = add(arrears);

    debt->execution = execution;
    count_output(arrears, debt);
}

bool arrears_add_output(struct arrears *arrears, int64_t session_key, uint64_t message_key,
                        struct message *message, uint64_t event)
{
    struct debt *debt;

    STAILQ_FOREACH (debt, &arrears->debts, entry) {
        struct execution *execution = debt->execution;

        if (execution && execution->message_key == message_key &&
            execution->recording.session_key == session_key) {
            execution->last_event = event;
            recording_add(&execution->recording, message);
            count_output(arrears, debt);
            break;
        }
    }
    return debt != NULL;
}

void arrears_add_stop(struct arrears *arrears, const struct record *record)
{
    add(arrears)->record = (struct record){.key = record->key,
                                           .settings = json_incref(record->settings),
                                           .last_activity_us = record->last_activity_us,
                                           .stop_reason = alloc_string(record->stop_reason)};
}

struct arrears *arrears_new(struct event_base *loop, struct store *store)
{
    struct arrears *arrears = alloc_zeroed(sizeof(*arrears));

    arrears->store = store;
    arrears->retry = timer_new(loop, retry, arrears);
    STAILQ_INIT(&arrears->debts);
    return arrears;
}

void arrears_free(struct arrears *arrears)
{
    struct error err;

    if (!arrears)
        return;
    if (!STAILQ_EMPTY(&arrears->debts))
        store_make_room(arrears->store);
    if (!arrears_settle(arrears, &err))
        log_error(NULL, "results that waited for room are lost: %s", err.message);
    while (!STAILQ_EMPTY(&arrears->debts))
        remove_first(arrears);
    timer_free(arrears->retry);
    free(arrears);
}
