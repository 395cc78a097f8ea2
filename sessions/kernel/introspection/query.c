#include "sessions/kernel/introspection/query.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "protocol/base/timer.h"
#include "sessions/kernel/internal_requests.h"
#include "sessions/kernel/kernel_state.h"

/* Replies are told apart by their parent, so any client number will do. */
#define CLIENT UINT64_MAX

struct query {
    struct kernel *kernel;
    uint64_t key;
    double timeout_s;
    struct timer *timer;
    struct observer asker;   /* hears the answers */
    struct observer watcher; /* hears of the kernel's fate */
    bool is_for_next_process;
    bool expects_display;
    bool replied, idle;
    bool owns_context;
    void (*done)(const struct message *reply, const struct error *err, void *context);
    void *context;
};

static void stop_listening(struct query *query)
{
    observer_remove(&query->asker);
    observer_remove(&query->watcher);
    timer_free(TAKE(query->timer));
}

void query_cancel(struct query *query)
{
    if (!query)
        return;
    stop_listening(query);
    if (query->owns_context)
        free(query->context);
    free(query);
}

static void finish(struct query *query, const struct message *reply, const struct error *err)
{
    stop_listening(query);
    query->done(reply, err, query->context);
    query_cancel(query);
}

static void fail(struct query *query, const char *why, const char *detail)
{
    struct error err;

    error_set(&err, ERROR_CONFLICT, "%s%s%s", why, detail[0] ? ": " : "", detail);
    finish(query, NULL, &err);
}

static void take_reply(struct query *query, const struct message *reply)
{
    struct bytes status = message_field(reply, PART_CONTENT, "status");
    AUTO_BUFFER struct buffer cause = {0};

    if (json_raw_says(status, "error")) {
        json_raw_decode(message_field(reply, PART_CONTENT, "evalue"), &cause);
        fail(query, "the kernel failed to answer", buffer_bytes(&cause).data);
    } else if (json_raw_says(status, "aborted") || json_raw_says(status, "abort")) {
        fail(query, "the kernel dropped the request, because a cell before it failed", "");
    } else {
        finish(query, reply, NULL);
    }
}

static void on_message(struct message *message, uint64_t client, void *context)
{
    struct query *query = context;
    bool is_reply = message->channel == CHANNEL_SHELL;

    if (message_key(message->parts[PART_PARENT]) != query->key)
        return;
    query->replied |= is_reply;
    query->idle |= message_is_status(message, "idle");

    /* A display travels on another channel than the reply, and may come after it. */
    bool is_ok = is_reply && json_raw_says(message_field(message, PART_CONTENT, "status"), "ok");
    if (is_reply && !(is_ok && query->expects_display))
        take_reply(query, message);
    else if (query->expects_display && message_is(message, "display_data"))
        finish(query, message, NULL);
    else if (query->replied && query->idle)
        fail(query, "the kernel gave no answer", "");
}

static void on_change(enum kernel_change change, void *context)
{
    struct query *query = context;
    const struct death *death = kernel_death(query->kernel);

    /* The shim keeps the request for the next process, unless it has gone too. */
    if (change == KERNEL_EXITED && query->is_for_next_process &&
        sandbox_shim(query->kernel->set->sandbox))
        query->is_for_next_process = false;
    else if (change == KERNEL_DEAD)
        fail(query, "the kernel is dead", death ? death->text : "");
    else if (change != KERNEL_READY)
        fail(query, "the kernel ended before it answered", "");
}

static void on_timeout(void *context)
{
    struct query *query = context;
    struct error err;

    error_set(&err, ERROR_UNAVAILABLE, "the kernel did not answer within %g s%s", query->timeout_s,
              kernel_is_busy(query->kernel) ? ", because it is busy" : "");
    finish(query, NULL, &err);
}

static bool has_room(struct kernel *kernel, struct error *err)
{
    size_t waiting = 0;
    struct observer *asker;

    TAILQ_FOREACH (asker, &kernel_internal_requests(kernel)->askers.all, entry)
        waiting++;
    return waiting < QUERY_MAX_WAITING ||
           error_set(err, ERROR_UNAVAILABLE, "%d questions already wait for the kernel",
                     QUERY_MAX_WAITING);
}

struct query *
query_send(struct kernel *kernel, const char *msg_type, struct bytes content, double timeout_s,
           void (*done)(const struct message *reply, const struct error *err, void *context),
           void *context, struct error *err)
{
    AUTO_MESSAGE struct message *request =
        compose_message(&internal_requests_author, CHANNEL_SHELL, msg_type, BYTES("{}"), content);

    if (!has_room(kernel, err) || !kernel_send(kernel, request, CLIENT, 0, NULL, err))
        return NULL;

    struct query *query = alloc_zeroed(sizeof(*query));
    *query = (struct query){
        .kernel = kernel,
        .key = message_key(request->parts[PART_HEADER]),
        .timeout_s = timeout_s,
        .timer = timer_new(kernel->set->part->loop, on_timeout, query),
        .asker = {.on_message = on_message, .context = query},
        .watcher = {.on_change = on_change, .context = query},
        .is_for_next_process = kernel_is_stopping(kernel),
        .done = done,
        .context = context,
    };
    observers_add(&kernel_internal_requests(kernel)->askers, &query->asker);
    kernel_observe(kernel, &query->watcher);
    timer_start(query->timer, (int64_t)(timeout_s * 1000));
    return query;
}

void query_post(struct kernel *kernel, struct bytes content)
{
    AUTO_MESSAGE struct message *request = compose_message(&internal_requests_author, CHANNEL_SHELL,
                                                           "execute_request", BYTES("{}"), content);

    kernel_send(kernel, request, CLIENT, 0, NULL, &(struct error){0});
}

void query_write_silent(struct buffer *content, struct bytes code, const char *answer)
{
    MEMBERS_WRITE(content, MEMBER_BOOL("silent", true), MEMBER_BOOL("store_history", false),
                  MEMBER_BOOL("allow_stdin", false), MEMBER_BOOL("stop_on_error", false),
                  MEMBER_STRING("code", code),
                  answer ? MEMBER_OBJECT("user_expressions", MEMBER_TEXT("answer", answer))
                         : MEMBER_LITERAL("user_expressions", "{}"));
}

void query_tell(struct kernel *kernel, struct bytes code)
{
    AUTO_BUFFER struct buffer content = {0};

    query_write_silent(&content, code, NULL);
    query_post(kernel, buffer_bytes(&content));
}

void query_expect_display(struct query *query)
{
    query->expects_display = true;
}

void query_own_context(struct query *query)
{
    query->owns_context = true;
}
