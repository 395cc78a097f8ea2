#include "sessions/executions/host_calls.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/members.h"
#include "protocol/base/timer.h"
#include "sessions/executions/execution.h"
#include "sessions/executions/runner.h"

/* The kernel holds further calls back: see cellblock_seed/call_link.py. One of any size is let in
 * while less than this is open. */
#define MAX_OPEN_BYTES (16 * MIB)

enum {
    MAX_OPEN = 64,
    MAX_DEPTH = 128,
    ENVELOPE_BYTES = 256, /* by which a call may be longer than its arguments */
    ABSENCE_MS = 10 * 1000,
    REVIEW_MS = 500,
};

struct open_call {
    TAILQ_ENTRY(open_call) entry;
    struct host_call call; /* it points into `message` */
    struct message *message;
    struct buffer early_answer; /* in place of `message`, until the kernel has repeated the call */
    size_t bytes;
    int64_t due_ms;
    int64_t attended_ms; /* when a caller was last known to be there */
    bool is_claimed;
};

TAILQ_HEAD(open_calls, open_call);

struct call_list {
    struct open_calls items;
    size_t count;
    size_t bytes;
};

struct host_calls {
    struct execution *execution;
    struct kernel *kernel;
    uint64_t client;
    struct call_list open;
    int64_t latest_id;
    struct timer *review;

    /* After a takeover, a client may be quicker with an answer than the kernel with its calls. */
    bool is_taken_over;
    bool awaits_reply;
    struct call_list early;
};

static struct open_call *list_add(struct call_list *list, int64_t id, size_t bytes)
{
    struct open_call *open = alloc_zeroed(sizeof(*open));

    open->call.id = id;
    open->bytes = bytes;
    TAILQ_INSERT_TAIL(&list->items, open, entry);
    list->count++;
    list->bytes += bytes;
    return open;
}

static void list_remove(struct call_list *list, struct open_call *open)
{
    if (!open)
        return;
    TAILQ_REMOVE(&list->items, open, entry);
    list->count--;
    list->bytes -= open->bytes;
    message_release(open->message);
    buffer_clear(&open->early_answer);
    free(open);
}

static void list_clear(struct call_list *list)
{
    struct open_call *next;

    for (struct open_call *open = TAILQ_FIRST(&list->items); open; open = next) {
        next = TAILQ_NEXT(open, entry);
        list_remove(list, open);
    }
}

static struct open_call *list_find(const struct call_list *list, int64_t id)
{
    struct open_call *open;

    TAILQ_FOREACH (open, &list->items, entry) {
        if (open->call.id == id)
            break;
    }
    return open;
}

static bool list_has_room(const struct call_list *list)
{
    return list->count < MAX_OPEN &&
           list->bytes < MAX_OPEN_BYTES + MAX_OPEN * (size_t)ENVELOPE_BYTES;
}

static bool send_message(const struct host_calls *calls, const char *type, struct bytes parent,
                         struct bytes content, struct error *err)
{
    AUTO_MESSAGE struct message *message =
        compose_message(&(struct author){0}, CHANNEL_STDIN, type, parent, content);

    return kernel_send(calls->kernel, message, calls->client, 0, NULL, err);
}

static bool send_answer(const struct host_calls *calls, const struct message *call,
                        struct bytes content, struct error *err)
{
    return send_message(calls, "cellblock_answer", call->parts[PART_HEADER], content, err);
}

static bool send_failure(const struct host_calls *calls, const struct message *call,
                         const char *ename, const char *evalue)
{
    AUTO_BUFFER struct buffer content = {0};

    MEMBERS_WRITE(&content, MEMBER_OBJECT("error", MEMBER_TEXT("ename", ename),
                                          MEMBER_TEXT("evalue", evalue)));
    return send_answer(calls, call, buffer_bytes(&content), &(struct error){0});
}

static bool is_attended(const struct host_calls *calls)
{
    const struct watcher *watcher;

    LIST_FOREACH (watcher, &calls->execution->watchers, entry) {
        if (watcher->takes_calls)
            return true;
    }
    return false;
}

/* Returns false if the kernel cannot be told yet. */
static bool fail_overdue(const struct host_calls *calls, const struct open_call *open,
                         bool is_absent)
{
    struct bytes name = json_raw_inside(open->call.name);
    AUTO_FREE char *why =
        is_absent
            ? alloc_format("the caller that offered %.*s() is not there to take the call",
                           (int)name.len, name.data)
            : alloc_format("the caller did not answer %.*s() within %g s (call_timeout_s)",
                           (int)name.len, name.data, calls->execution->options.call_timeout_s);

    return send_failure(calls, open->message, is_absent ? "CallerAbsent" : "TimeoutError", why);
}

static void review(void *context)
{
    struct host_calls *calls = context;
    bool has_caller = is_attended(calls);
    int64_t now_ms = clock_now_ms();
    int64_t wait_ms = REVIEW_MS;
    struct open_call *next;

    for (struct open_call *open = TAILQ_FIRST(&calls->open.items); open; open = next) {
        bool is_absent = !has_caller && !open->is_claimed;

        next = TAILQ_NEXT(open, entry);
        if (!is_absent)
            open->attended_ms = now_ms;
        if (now_ms < MIN(open->due_ms, open->attended_ms + ABSENCE_MS))
            wait_ms = MIN(wait_ms, open->due_ms - now_ms);
        else if (fail_overdue(calls, open, is_absent))
            list_remove(&calls->open, open);
    }
    if (calls->open.count > 0)
        timer_start(calls->review, wait_ms);
}

/* Returns what is wrong with it, or NULL. The kernel's own checks come first, so only code that
 * writes to the socket itself meets these. */
static const char *read_call(const struct host_calls *calls, struct bytes content,
                             struct host_call *call)
{
    static const char *const keys[] = {"name", "args", "kwargs"};
    const struct execution_options *options = &calls->execution->options;
    struct bytes values[ARRAY_LEN(keys)];

    if (content.len > (size_t)options->max_call_bytes + ENVELOPE_BYTES)
        return "the call is too large";
    if (!list_has_room(&calls->open))
        return "too many calls are open";
    members_pick(content, keys, ARRAY_LEN(keys), values);
    *call = (struct host_call){call->id, values[0], values[1], values[2]};
    if (!json_raw_is_array(call->args) || !json_raw_is_object(call->kwargs) ||
        members_nest_deeper(content, MAX_DEPTH))
        return "the call is malformed";

    /* The offer's names need no escapes, so each has one spelling. */
    struct json_raw_cursor offered = {.container = bytes_of(options->functions)};
    while (json_raw_next(&offered)) {
        if (bytes_equal(offered.key, call->name))
            return NULL;
    }
    return "no such function was offered";
}

static void wake_callers(const struct host_calls *calls)
{
    struct watcher *next;

    for (struct watcher *each = LIST_FIRST(&calls->execution->watchers); each; each = next) {
        next = LIST_NEXT(each, entry);
        if (each->takes_calls)
            each->on_progress(false, NULL, each->context);
    }
}

static bool use_early_answer(struct host_calls *calls, int64_t id, const struct message *call)
{
    struct open_call *early = list_find(&calls->early, id);
    bool is_sent =
        early && send_answer(calls, call, buffer_bytes(&early->early_answer), &(struct error){0});

    list_remove(&calls->early, early);
    return is_sent;
}

static void take_call(struct host_calls *calls, int64_t id, struct message *message)
{
    struct host_call call = {.id = id};

    if (calls->awaits_reply || id <= calls->latest_id)
        return;
    calls->latest_id = id;
    if (use_early_answer(calls, id, message))
        return;

    const char *fault = read_call(calls, message->parts[PART_CONTENT], &call);
    if (fault) {
        send_failure(calls, message, "CallRefused", fault);
        return;
    }

    struct open_call *open = list_add(&calls->open, id, message->parts[PART_CONTENT].len);
    int64_t timeout_ms = llround(calls->execution->options.call_timeout_s * 1000);
    open->call = call;
    open->message = message_retain(message);
    open->attended_ms = clock_now_ms();
    open->due_ms = open->attended_ms + timeout_ms;
    if (!timer_is_running(calls->review))
        timer_start(calls->review, MIN(timeout_ms, REVIEW_MS));
    wake_callers(calls);
}

bool host_calls_is_for(const struct message *message)
{
    return message->channel == CHANNEL_STDIN && bytes_starts_with(message->type, "cellblock_call");
}

void host_calls_take(struct host_calls *calls, struct message *message)
{
    int64_t id = 0;

    if (!calls || message->part_count > PART_BUFFERS || message->parts[PART_METADATA].len > 2)
        return; /* they would be kept without being counted */
    json_raw_integer(message_field(message, PART_CONTENT, "id"), &id);
    if (message_is(message, "cellblock_call"))
        take_call(calls, id, message);
    else if (message_is(message, "cellblock_call_withdrawn"))
        list_remove(&calls->open, list_find(&calls->open, id));
    else if (message_is(message, "cellblock_calls_reply"))
        calls->awaits_reply = false;
}

bool host_calls_next(struct host_calls *calls, int64_t after, bool is_claimed,
                     struct host_call *out)
{
    struct open_call *open;

    if (!calls)
        return false;
    TAILQ_FOREACH (open, &calls->open.items, entry) {
        if (open->call.id > after) {
            open->is_claimed |= is_claimed;
            *out = open->call;
            return true;
        }
    }
    return false;
}

static bool keep_early_answer(struct host_calls *calls, int64_t id, struct buffer *content,
                              struct error *err)
{
    if (!list_has_room(&calls->early))
        return error_set(err, ERROR_UNAVAILABLE, "the kernel has yet to say which calls are open");
    list_add(&calls->early, id, content->len)->early_answer = *content;
    *content = (struct buffer){0};
    return true;
}

bool host_calls_answer(struct host_calls *calls, int64_t id, const struct host_answer *answer,
                       struct error *err)
{
    struct open_call *open = calls ? list_find(&calls->open, id) : NULL;
    bool is_early =
        calls && calls->is_taken_over && id > calls->latest_id && !list_find(&calls->early, id);
    AUTO_BUFFER struct buffer content = {0};

    if (!open && !is_early) {
        return error_set(err, ERROR_CONFLICT,
                         "call %" PRId64 " is not open: it has been answered or given up", id);
    }

    size_t bytes = answer->result.len + answer->ename.len + answer->evalue.len;
    if (bytes > (size_t)calls->execution->options.max_call_bytes) {
        return error_set(err, ERROR_TOO_LARGE,
                         "the answer is %zu bytes of JSON, and the limit is %" PRId64, bytes,
                         calls->execution->options.max_call_bytes);
    }
    if (answer->result.len > 0)
        MEMBERS_WRITE(&content, MEMBER_RAW("result", answer->result));
    else
        MEMBERS_WRITE(&content, MEMBER_OBJECT("error", MEMBER_RAW("ename", answer->ename),
                                              MEMBER_RAW("evalue", answer->evalue)));
    if (!open)
        return keep_early_answer(calls, id, &content, err);
    if (!send_answer(calls, open->message, buffer_bytes(&content), err))
        return false;
    list_remove(&calls->open, open);
    return true;
}

void host_calls_ask_again(struct host_calls *calls)
{
    calls->is_taken_over = true;
    calls->awaits_reply = send_message(calls, "cellblock_calls_request", BYTES("{}"), BYTES("{}"),
                                       &(struct error){0});
}

struct host_calls *host_calls_new(struct event_base *loop, struct execution *execution,
                                  struct kernel *kernel, uint64_t client)
{
    struct host_calls *calls = alloc_zeroed(sizeof(*calls));

    calls->execution = execution;
    calls->kernel = kernel;
    calls->client = client;
    calls->review = timer_new(loop, review, calls);
    TAILQ_INIT(&calls->open.items);
    TAILQ_INIT(&calls->early.items);
    return calls;
}

void host_calls_free(struct host_calls *calls)
{
    if (!calls)
        return;
    list_clear(&calls->open);
    list_clear(&calls->early);
    timer_free(calls->review);
    free(calls);
}
