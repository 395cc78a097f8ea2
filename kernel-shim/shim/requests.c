#include "kernel-shim/shim/requests.h"

#include <sys/queue.h>

#include "kernel-shim/shim/output_limit.h"
#include "protocol/base/alloc.h"

enum {
    MAX_REQUESTS = 16384,
    GRACE_MS = 3000,
    /* How long after its reply an idle status is given up for lost. */
    LOST_IDLE_MS = 250,
    /* And the other way round: ipykernel answers a malformed request with its status alone. */
    LOST_REPLY_MS = 5000,
};

struct request {
    TAILQ_ENTRY(request) entry;
    struct ledger *ledger;
    uint64_t key;
    uint64_t client;
    enum channel channel;
    struct blob *header;
    uint32_t timeout_ms;
    bool is_code;
    bool started, replied, idle;
    bool overdue;
    bool may_lack_idle;
    struct deadline *timer;
    struct output_limit output;
};

struct ledger {
    struct deadlines *clock;
    struct outbox *outbox;
    size_t output_bytes;
    struct output_sink sink;
    void (*on_overrun)(enum overrun overrun, void *context);
    void *context;
    TAILQ_HEAD(, request) requests;
    size_t count;
    uint64_t last_client;
};

static void forget(struct ledger *ledger, struct request *request)
{
    TAILQ_REMOVE(&ledger->requests, request, entry);
    ledger->count--;
    deadline_free(request->timer);
    output_limit_clear(&request->output);
    blob_release(request->header);
    free(request);
}

static void finish_output(struct request *request)
{
    output_limit_finish(&request->output, blob_bytes(request->header), &request->ledger->sink);
}

static void announce_idle(struct request *request)
{
    struct outbox *outbox = request->ledger->outbox;

    finish_output(request);
    outbox_publish(outbox, compose_status(&outbox->author, blob_bytes(request->header), "idle"));
}

static void on_timer(void *context)
{
    struct request *request = context;
    struct ledger *ledger = request->ledger;

    if (request->replied) {
        announce_idle(request);
        forget(ledger, request);
    } else if (request->idle) {
        outbox_fail(ledger->outbox, request->channel, blob_bytes(request->header), request->client,
                    "ReplyLost", "the kernel sent no reply; is the request's content complete?");
        forget(ledger, request);
    } else if (request->overdue) {
        ledger->on_overrun(OVERRUN_GRACE, ledger->context);
    } else {
        request->overdue = true;
        deadline_start(request->timer, GRACE_MS);
        outbox_publish(
            ledger->outbox,
            compose_mark(compose_notice(&ledger->outbox->author, blob_bytes(request->header),
                                        "This cell has reached its time limit of %g s (timeout_s), "
                                        "and is being interrupted.",
                                        request->timeout_ms / 1000.0),
                         MARK_DEADLINE));
        ledger->on_overrun(OVERRUN_DEADLINE, ledger->context);
    }
}

static void start_timer(struct request *request, int64_t delay_ms)
{
    if (!request->timer)
        request->timer = deadline_new(request->ledger->clock, on_timer, request);
    deadline_start(request->timer, delay_ms);
}

/* Code is done once both its reply and its idle status have come, in either order. */
static void settle(struct ledger *ledger, struct request *request)
{
    if (!request->replied) {
        if (request->idle && request->is_code)
            start_timer(request, LOST_REPLY_MS);
    } else if (request->idle || !request->is_code) {
        forget(ledger, request);
    } else if (request->may_lack_idle) {
        start_timer(request, LOST_IDLE_MS);
    } else if (request->timer) {
        deadline_stop(request->timer);
    }
}

bool ledger_has_room(struct ledger *ledger)
{
    struct request *request;
    struct request *oldest_other = NULL;

    if (ledger->count < MAX_REQUESTS)
        return true;

    /* A request of a type that the kernel does not know gets a status and no reply. */
    TAILQ_FOREACH (request, &ledger->requests, entry) {
        if (request->replied || (request->idle && !request->is_code)) {
            forget(ledger, request);
            return true;
        }
        if (!oldest_other && !request->is_code)
            oldest_other = request;
    }

    /* Or it gets nothing at all, and must not keep code out for ever. */
    if (oldest_other) {
        outbox_fail(ledger->outbox, oldest_other->channel, blob_bytes(oldest_other->header),
                    oldest_other->client, "ReplyLost", "too many requests wait for the kernel");
        forget(ledger, oldest_other);
    }
    return oldest_other != NULL;
}

static bool expects_reply(const struct message *message)
{
    return message->channel != CHANNEL_STDIN && !message_is(message, "comm_open") &&
           !message_is(message, "comm_msg") && !message_is(message, "comm_close");
}

void ledger_enter(struct ledger *ledger, const struct message *message, uint64_t client,
                  uint32_t timeout_ms)
{
    if (message->channel == CHANNEL_SHELL)
        ledger->last_client = client;
    if (!expects_reply(message))
        return;

    struct request *request = alloc_zeroed(sizeof(*request));
    request->ledger = ledger;
    request->key = message_key(message->parts[PART_HEADER]);
    request->client = client;
    request->channel = message->channel;
    request->header = blob_copy(message->parts[PART_HEADER]);
    request->is_code = message_is(message, "execute_request");
    request->timeout_ms = request->is_code ? timeout_ms : 0;
    TAILQ_INSERT_TAIL(&ledger->requests, request, entry);
    ledger->count++;
}

/* Clients may reuse an id, so take the oldest request that still waits for such a message. */
static struct request *find_cause(const struct ledger *ledger, const struct message *message)
{
    uint64_t key = message_key(message->parts[PART_PARENT]);
    struct request *request;

    TAILQ_FOREACH (request, &ledger->requests, entry) {
        bool waits = message->channel == CHANNEL_IOPUB ? !request->idle : !request->replied;

        if (request->key == key && waits)
            return request;
    }
    return NULL;
}

static void relay_published(struct ledger *ledger, struct request *request, struct message *message)
{
    if (message_is(message, "stream")) {
        output_limit_pass(&request->output, ledger->output_bytes, message, &ledger->sink);
        return;
    }
    if (message_is_status(message, "busy") && !request->started) {
        request->started = true;
        if (request->timeout_ms > 0 && !request->replied)
            start_timer(request, request->timeout_ms);
    } else if (message_is_status(message, "idle")) {
        request->idle = true;
        finish_output(request);
    }
    outbox_send(ledger->outbox, message, 0);
    settle(ledger, request);
}

void ledger_relay(struct ledger *ledger, struct message *message)
{
    struct request *request = find_cause(ledger, message);

    if (!request) {
        /* A widget's callback may prompt, though no request of its client is open. */
        outbox_send(ledger->outbox, message,
                    message->channel == CHANNEL_STDIN ? ledger->last_client : 0);
    } else if (message->channel == CHANNEL_IOPUB) {
        relay_published(ledger, request, message);
    } else {
        outbox_send(ledger->outbox, message, request->client);
        request->replied = message->channel == request->channel;
        settle(ledger, request);
    }
}

static struct request *oldest_waiting_on(const struct ledger *ledger, enum channel channel)
{
    bool carries_replies = channel == CHANNEL_SHELL || channel == CHANNEL_CONTROL;
    struct request *request;

    TAILQ_FOREACH (request, &ledger->requests, entry) {
        if (carries_replies ? request->channel == channel && !request->replied
                            : request->is_code && !request->idle)
            return request;
    }
    return NULL;
}

void ledger_relay_text(struct ledger *ledger, const char *stream, struct bytes text)
{
    struct request *request = oldest_waiting_on(ledger, CHANNEL_IOPUB);

    if (!request)
        return;

    AUTO_MESSAGE struct message *message =
        compose_stream(&ledger->outbox->author, blob_bytes(request->header), stream, text);
    output_limit_pass(&request->output, ledger->output_bytes, message, &ledger->sink);
}

void ledger_report_fault(struct ledger *ledger, enum channel channel, const struct message *headers,
                         const char *fault)
{
    struct request *request =
        headers ? find_cause(ledger, headers) : oldest_waiting_on(ledger, channel);
    struct bytes parent = request   ? blob_bytes(request->header)
                          : headers ? headers->parts[PART_PARENT]
                                    : BYTES("{}");

    if (request && request->channel == channel) {
        outbox_fail(ledger->outbox, channel, parent, request->client, "ReplyLost", fault);
        forget(ledger, request);
        return;
    }
    outbox_publish(ledger->outbox, compose_mark(compose_notice(&ledger->outbox->author, parent,
                                                               "Output was left out: %s.", fault),
                                                MARK_LEFT_OUT));
}

void ledger_expect_no_idle(struct ledger *ledger)
{
    struct request *next;

    for (struct request *request = TAILQ_FIRST(&ledger->requests); request; request = next) {
        next = TAILQ_NEXT(request, entry);
        request->may_lack_idle = true;
        settle(ledger, request);
    }
}

static void emit_abandoned(struct ledger *ledger, const struct request *request)
{
    struct frame_header header = {.type = EVENT_REQUEST_ABANDONED,
                                  .target = ledger->outbox->kernel_number,
                                  .argument = request->channel,
                                  .client = request->client};

    uplink_emit(ledger->outbox->uplink, (struct frame){header, request->header});
}

void ledger_abandon(struct ledger *ledger)
{
    struct request *request;

    while ((request = TAILQ_FIRST(&ledger->requests))) {
        finish_output(request);
        if (request->replied)
            announce_idle(request);
        else if (request->is_code || !request->idle)
            emit_abandoned(ledger, request);
        forget(ledger, request);
    }
}

bool ledger_is_running_code(const struct ledger *ledger)
{
    return oldest_waiting_on(ledger, CHANNEL_IOPUB) != NULL;
}

void ledger_report(const struct ledger *ledger)
{
    const struct request *request;

    TAILQ_FOREACH (request, &ledger->requests, entry) {
        struct frame_header header = {.type = EVENT_REPORT_CELL,
                                      .target = ledger->outbox->kernel_number,
                                      .argument = request->replied,
                                      .client = request->client};

        if (request->is_code)
            uplink_emit(ledger->outbox->uplink, (struct frame){header, request->header});
    }
}

static void publish(struct message *message, void *outbox)
{
    outbox_send(outbox, message, 0);
}

struct ledger *ledger_new(struct deadlines *clock, struct outbox *outbox, size_t output_bytes,
                          void (*on_overrun)(enum overrun overrun, void *context), void *context)
{
    struct ledger *ledger = alloc_zeroed(sizeof(*ledger));

    ledger->clock = clock;
    ledger->outbox = outbox;
    ledger->output_bytes = output_bytes;
    ledger->sink = (struct output_sink){&outbox->author, publish, outbox};
    ledger->on_overrun = on_overrun;
    ledger->context = context;
    TAILQ_INIT(&ledger->requests);
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    while (!TAILQ_EMPTY(&ledger->requests))
        forget(ledger, TAILQ_FIRST(&ledger->requests));
    free(ledger);
}
