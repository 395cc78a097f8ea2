#include "kernel-shim/shim/requests.h"

#include <sys/queue.h>

#include "kernel-shim/shim/output_limit.h"
#include "protocol/base/alloc.h"

enum {
    MAX_REQUESTS = 16384,
    GRACE_MS = 3000,
    /* How long after its reply an idle status is given up for lost. */
    LOST_IDLE_MS = 250,
    /* The same where no loss is known. A tick counts only if the shim was there to listen. */
    SILENT_TICK_MS = 1000,
    MAX_SILENT_TICKS = 10,
    /* And the other way round: ipykernel answers a malformed request with its status alone. */
    LOST_REPLY_MS = 5000,
};

struct request {
    TAILQ_ENTRY(request) entry;
    struct requests *requests;
    uint64_t key;
    uint64_t client;
    enum channel channel;
    struct blob *header;
    uint32_t timeout_ms;
    bool is_code;
    bool started, replied, idle;
    bool overdue;
    bool may_lack_idle;
    unsigned silent_ticks; /* since its reply, or its last message on IOPub */
    struct deadline *timer;
    struct output_limit output;
};

struct requests {
    struct deadlines *clock;
    struct outbox *outbox;
    const size_t *output_bytes;
    struct output_sink sink;
    void (*on_overrun)(enum overrun overrun, void *context);
    void *context;
    TAILQ_HEAD(, request) requests;
    size_t count;
    uint64_t last_client;
};

static void forget(struct requests *requests, struct request *request)
{
    TAILQ_REMOVE(&requests->requests, request, entry);
    requests->count--;
    deadline_free(request->timer);
    output_limit_clear(&request->output);
    blob_release(request->header);
    free(request);
}

static void finish_output(struct request *request)
{
    output_limit_finish(&request->output, blob_bytes(request->header), &request->requests->sink);
}

static void announce_idle(struct request *request)
{
    struct outbox *outbox = request->requests->outbox;

    finish_output(request);
    outbox_publish(outbox, compose_status(&outbox->author, blob_bytes(request->header), "idle"));
}

static void report_left_out(struct requests *requests, struct bytes parent, const char *fault)
{
    outbox_publish(requests->outbox, compose_mark(compose_notice(&requests->outbox->author, parent,
                                                                 "Output was left out: %s.", fault),
                                                  MARK_LEFT_OUT));
}

/* A kernel whose queue overflows drops the idle status along with the end of its output. */
static bool still_awaits_idle(struct request *request)
{
    if (request->may_lack_idle)
        return false;
    if (uplink_is_pressed(request->requests->outbox->uplink) ||
        ++request->silent_ticks < MAX_SILENT_TICKS) {
        deadline_start(request->timer, SILENT_TICK_MS);
        return true;
    }
    finish_output(request);
    report_left_out(request->requests, blob_bytes(request->header),
                    "the kernel dropped the end of it, having written faster than it was read");
    return false;
}

static void on_timer(void *context)
{
    struct request *request = context;
    struct requests *requests = request->requests;

    if (request->replied) {
        if (still_awaits_idle(request))
            return;
        announce_idle(request);
        forget(requests, request);
    } else if (request->idle) {
        outbox_fail(requests->outbox, request->channel, blob_bytes(request->header),
                    request->client, "ReplyLost",
                    "the kernel sent no reply; is the request's content complete?");
        forget(requests, request);
    } else if (request->overdue) {
        requests->on_overrun(OVERRUN_GRACE, requests->context);
    } else {
        request->overdue = true;
        deadline_start(request->timer, GRACE_MS);
        outbox_publish(
            requests->outbox,
            compose_mark(compose_notice(&requests->outbox->author, blob_bytes(request->header),
                                        "This cell has reached its time limit of %g s (timeout_s), "
                                        "and is being interrupted.",
                                        request->timeout_ms / 1000.0),
                         MARK_DEADLINE));
        requests->on_overrun(OVERRUN_DEADLINE, requests->context);
    }
}

static void start_timer(struct request *request, int64_t delay_ms)
{
    if (!request->timer)
        request->timer = deadline_new(request->requests->clock, on_timer, request);
    deadline_start(request->timer, delay_ms);
}

/* Code is done once both its reply and its idle status have come, in either order. */
static void settle(struct requests *requests, struct request *request)
{
    if (!request->replied) {
        if (request->idle && request->is_code)
            start_timer(request, LOST_REPLY_MS);
    } else if (request->idle || !request->is_code) {
        forget(requests, request);
    } else {
        start_timer(request, request->may_lack_idle ? LOST_IDLE_MS : SILENT_TICK_MS);
    }
}

bool requests_has_room(struct requests *requests)
{
    struct request *request;
    struct request *oldest_other = NULL;

    if (requests->count < MAX_REQUESTS)
        return true;

    /* A request of a type that the kernel does not know gets a status and no reply. */
    TAILQ_FOREACH (request, &requests->requests, entry) {
        if (request->replied || (request->idle && !request->is_code)) {
            forget(requests, request);
            return true;
        }
        if (!oldest_other && !request->is_code)
            oldest_other = request;
    }

    /* Or it gets nothing at all, and must not keep code out for ever. */
    if (oldest_other) {
        outbox_fail(requests->outbox, oldest_other->channel, blob_bytes(oldest_other->header),
                    oldest_other->client, "ReplyLost", "too many requests wait for the kernel");
        forget(requests, oldest_other);
    }
    return oldest_other != NULL;
}

static bool expects_reply(const struct message *message)
{
    return message->channel != CHANNEL_STDIN && !message_is(message, "comm_open") &&
           !message_is(message, "comm_msg") && !message_is(message, "comm_close");
}

void requests_enter(struct requests *requests, const struct message *message, uint64_t client,
                    uint32_t timeout_ms)
{
    if (message->channel == CHANNEL_SHELL)
        requests->last_client = client;
    if (!expects_reply(message))
        return;

    struct request *request = alloc_zeroed(sizeof(*request));
    request->requests = requests;
    request->key = message_key(message->parts[PART_HEADER]);
    request->client = client;
    request->channel = message->channel;
    request->header = blob_copy(message->parts[PART_HEADER]);
    request->is_code = message_is(message, "execute_request");
    request->timeout_ms = request->is_code ? timeout_ms : 0;
    TAILQ_INSERT_TAIL(&requests->requests, request, entry);
    requests->count++;
}

/* Clients may reuse an id, so take the oldest request that still waits for such a message. */
static struct request *find_cause(const struct requests *requests, const struct message *message)
{
    uint64_t key = message_key(message->parts[PART_PARENT]);
    struct request *request;

    TAILQ_FOREACH (request, &requests->requests, entry) {
        bool waits = message->channel == CHANNEL_IOPUB ? !request->idle : !request->replied;

        if (request->key == key && waits)
            return request;
    }
    return NULL;
}

static void relay_published(struct requests *requests, struct request *request,
                            struct message *message)
{
    request->silent_ticks = 0;
    if (message_is(message, "stream")) {
        output_limit_pass(&request->output, *requests->output_bytes, message, &requests->sink);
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
    outbox_send(requests->outbox, message, 0);
    settle(requests, request);
}

void requests_relay(struct requests *requests, struct message *message)
{
    struct request *request = find_cause(requests, message);

    if (!request) {
        /* A widget's callback may prompt, though no request of its client is open. */
        outbox_send(requests->outbox, message,
                    message->channel == CHANNEL_STDIN ? requests->last_client : 0);
    } else if (message->channel == CHANNEL_IOPUB) {
        relay_published(requests, request, message);
    } else {
        outbox_send(requests->outbox, message, request->client);
        request->replied = message->channel == request->channel;
        settle(requests, request);
    }
}

static struct request *oldest_waiting_on(const struct requests *requests, enum channel channel)
{
    bool carries_replies = channel == CHANNEL_SHELL || channel == CHANNEL_CONTROL;
    struct request *request;

    TAILQ_FOREACH (request, &requests->requests, entry) {
        if (carries_replies ? request->channel == channel && !request->replied
                            : request->is_code && !request->idle)
            return request;
    }
    return NULL;
}

void requests_relay_text(struct requests *requests, const char *stream, struct bytes text)
{
    struct request *request = oldest_waiting_on(requests, CHANNEL_IOPUB);

    if (!request)
        return;

    AUTO_MESSAGE struct message *message =
        compose_stream(&requests->outbox->author, blob_bytes(request->header), stream, text);
    output_limit_pass(&request->output, *requests->output_bytes, message, &requests->sink);
}

void requests_report_fault(struct requests *requests, enum channel channel,
                           const struct message *headers, const char *fault)
{
    struct request *request =
        headers ? find_cause(requests, headers) : oldest_waiting_on(requests, channel);
    struct bytes parent = request   ? blob_bytes(request->header)
                          : headers ? headers->parts[PART_PARENT]
                                    : BYTES("{}");

    if (request && request->channel == channel) {
        outbox_fail(requests->outbox, channel, parent, request->client, "ReplyLost", fault);
        forget(requests, request);
        return;
    }
    report_left_out(requests, parent, fault);
}

void requests_expect_no_idle(struct requests *requests)
{
    struct request *next;

    for (struct request *request = TAILQ_FIRST(&requests->requests); request; request = next) {
        next = TAILQ_NEXT(request, entry);
        request->may_lack_idle = true;
        settle(requests, request);
    }
}

static void emit_abandoned(struct requests *requests, const struct request *request)
{
    struct frame_header header = {.type = EVENT_REQUEST_ABANDONED,
                                  .target = requests->outbox->kernel_number,
                                  .argument = request->channel,
                                  .client = request->client};

    uplink_emit(requests->outbox->uplink, (struct frame){header, request->header});
}

void requests_abandon(struct requests *requests)
{
    struct request *request;

    while ((request = TAILQ_FIRST(&requests->requests))) {
        finish_output(request);
        if (request->replied)
            announce_idle(request);
        else if (request->is_code || !request->idle)
            emit_abandoned(requests, request);
        forget(requests, request);
    }
}

bool requests_is_running_code(const struct requests *requests)
{
    return oldest_waiting_on(requests, CHANNEL_IOPUB) != NULL;
}

void requests_report(const struct requests *requests)
{
    const struct request *request;

    TAILQ_FOREACH (request, &requests->requests, entry) {
        struct frame_header header = {.type = EVENT_REPORT_CELL,
                                      .target = requests->outbox->kernel_number,
                                      .argument = request->replied,
                                      .client = request->client};

        if (request->is_code)
            uplink_emit(requests->outbox->uplink, (struct frame){header, request->header});
    }
}

static void publish(struct message *message, void *outbox)
{
    outbox_send(outbox, message, 0);
}

struct requests *requests_new(struct deadlines *clock, struct outbox *outbox,
                              const size_t *output_bytes,
                              void (*on_overrun)(enum overrun overrun, void *context),
                              void *context)
{
    struct requests *requests = alloc_zeroed(sizeof(*requests));

    requests->clock = clock;
    requests->outbox = outbox;
    requests->output_bytes = output_bytes;
    requests->sink = (struct output_sink){&outbox->author, publish, outbox};
    requests->on_overrun = on_overrun;
    requests->context = context;
    TAILQ_INIT(&requests->requests);
    return requests;
}

void requests_free(struct requests *requests)
{
    if (!requests)
        return;
    while (!TAILQ_EMPTY(&requests->requests))
        forget(requests, TAILQ_FIRST(&requests->requests));
    free(requests);
}
