#include "gateway/client/follow.h"

#include <errno.h>
#include <stdlib.h>

#include "gateway/client/console.h"
#include "gateway/client/event_source.h"
#include "gateway/client/interrupts.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"

enum {
    CANCEL_PATIENCE_MS = 10000,
    MAX_REASON_CHARACTERS = 400
};

struct follower {
    struct job *job;
    const struct follow_plan *plan;
    struct buffer *result;
    char *path;
    int64_t cancelled_ms; /* 0 until then */
};

static void follower_clear(struct follower *follower)
{
    free(follower->path);
}

static bool take_event(const struct sse_event *event, void *context, struct error *err)
{
    struct follower *follower = context;
    const struct follow_plan *plan = follower->plan;

    if (bytes_is(event->name, "done"))
        buffer_append(follower->result, event->data);

    bool is_output = bytes_is(event->name, "output") || bytes_is(event->name, "update_display");
    return !is_output || !plan->on_output || plan->on_output(event->data, plan->context, err);
}

static bool go_on(void *context)
{
    const struct follower *follower = context;

    if (follower->plan->on_tick)
        follower->plan->on_tick(follower->plan->context);
    if (!follower->cancelled_ms)
        return interrupts_count() == 0;
    return interrupts_count() < 2 && clock_now_ms() - follower->cancelled_ms < CANCEL_PATIENCE_MS;
}

static bool submit(struct follower *follower, struct error *err)
{
    const struct job *job = follower->job;
    AUTO_FREE char *path = alloc_format("%s%s", job->path, follower->plan->route);
    AUTO_BUFFER struct buffer reply = {0};
    AUTO_BUFFER struct buffer id = {0};

    json_object_set_new(follower->plan->body, "mode", json_string("detach"));

    AUTO_FREE char *body = json_to_text(follower->plan->body);
    if (!api_call(job->server.api, "POST", path, bytes_of(body), &reply, err))
        return false;
    json_raw_decode(json_raw_member(buffer_bytes(&reply), "id"), &id);

    AUTO_FREE char *segment = address_escape(buffer_bytes(&id).data);
    follower->path = alloc_format("%s/executions/%s", job->path, segment);
    return true;
}

static bool cancel(struct follower *follower, struct error *err)
{
    AUTO_FREE char *path = alloc_format("%s/cancel", follower->path);
    AUTO_JSON json_t *reply = api_json(follower->job->server.api, "POST", path, NULL, err);

    follower->cancelled_ms = clock_now_ms();
    return reply != NULL;
}

/* Deals with what ended the stream early, if that can be done. */
static bool recover(struct follower *follower, struct error *err)
{
    if (err->errnum == ECANCELED)
        return !follower->cancelled_ms && cancel(follower, err);

    /* Nobody will read the rest, and the session may outlive this command. */
    if (err->errnum != ECONNRESET)
        cancel(follower, &(struct error){0});
    return false;
}

bool follow_execution(struct job *job, const struct follow_plan *plan, struct buffer *result,
                      struct error *err)
{
    CLEANUP(follower_clear) struct follower follower = {job, plan, .result = result};

    if (interrupts_count() > 0)
        return error_set(err, ERROR_FAILED, "interrupted");
    if (!submit(&follower, err))
        return false;

    AUTO_FREE char *path = alloc_format("%s/events?", follower.path);
    CLEANUP(event_source_clear)
    struct event_source source = {job, path, take_event, go_on, .context = &follower};

    while (!event_source_read(&source, err)) {
        if (!recover(&follower, err))
            return false;
    }
    return true;
}

int follow_exit_status(struct bytes execution)
{
    struct bytes status = json_raw_member(execution, "status");

    if (json_raw_says(status, "ok"))
        return EXIT_SUCCESS;
    if (json_raw_says(status, "timeout"))
        return EXIT_TIMEOUT;
    if (json_raw_says(status, "aborted"))
        return EXIT_NOT_RUN;
    return json_raw_says(status, "died") ? EXIT_KERNEL_DIED : EXIT_CODE_FAILED;
}

int follow_requested_status(struct bytes error)
{
    struct bytes value = json_raw_inside(json_raw_member(error, "evalue"));
    struct bytes name = json_raw_member(error, "ename");
    int64_t status;

    /* The second is xeus-python's. */
    if (!json_raw_says(name, "SystemExit") && !json_raw_says(name, "<class 'SystemExit'>"))
        return -1;
    if (value.len == 0 || bytes_is(value, "None") || bytes_is(value, "False"))
        return EXIT_SUCCESS;
    return json_raw_integer(value, &status) ? (int)(status & 0xff) : -1;
}

/* `limit` is the member of an execution that died of one, or is absent. */
static char *advise(struct bytes limit)
{
    struct bytes name = json_raw_inside(json_raw_member(limit, "name"));
    AUTO_FREE char *shown = console_excerpt(name, MAX_REASON_CHARACTERS);

    if (name.len == 0)
        return alloc_string("");
    return alloc_format(". Its variables are gone, and the files are kept. Raise the limit with "
                        "--limit %s=N%s",
                        shown,
                        bytes_is(json_raw_member(limit, "at_ceiling"), "true")
                            ? ", under a --profile whose \"ceilings\" allow it"
                            : "");
}

char *follow_explain(struct bytes execution)
{
    struct bytes status = json_raw_member(execution, "status");
    struct bytes name = json_raw_member(json_raw_member(execution, "error"), "ename");
    AUTO_BUFFER struct buffer value = {0};
    AUTO_BUFFER struct buffer reason = {0};

    if (json_raw_says(name, "InputRequired"))
        return alloc_string("the code asked for input; answer it with --input");
    if (json_raw_says(status, "timeout"))
        return alloc_string("the time limit passed; raise it with --timeout");
    if (json_raw_says(status, "interrupted"))
        return alloc_string("interrupted");
    json_raw_decode(json_raw_member(json_raw_member(execution, "error"), "evalue"), &value);
    json_raw_decode(name.len > 0 ? name : status, &reason);
    buffer_add(&reason, value.len > 0 ? ": " : "");
    buffer_append(&reason, buffer_bytes(&value));

    AUTO_FREE char *excerpt = console_excerpt(buffer_bytes(&reason), MAX_REASON_CHARACTERS);
    AUTO_FREE char *advice = advise(json_raw_member(execution, "limit"));
    return alloc_format("%s%s", excerpt, advice);
}
