/* A request whose body goes to a command's standard input. */

#include "gateway/fronts/v1/command_clients.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"

struct feeder {
    struct command_watcher watcher;
    struct http_request *request;
    struct buffer pending; /* one piece of the body at most */
    bool body_ended;
    bool close;
};

static void feeder_free(void *context)
{
    struct feeder *feeder = context;

    command_unwatch(&feeder->watcher);
    buffer_clear(&feeder->pending);
    free(feeder);
}

/* `err` is NULL on success. */
static void conclude(struct feeder *feeder, const struct error *err)
{
    if (err)
        http_respond_error(feeder->request, err);
    else
        http_respond_empty(feeder->request, 204);
    feeder_free(feeder);
}

static void on_gone(const struct command *command, void *context)
{
    struct error err;

    error_set(&err, ERROR_CONFLICT, "the command has ended");
    conclude(context, &err);
}

static void advance(void *context)
{
    struct feeder *feeder = context;
    bool *closes = feeder->body_ended ? &feeder->close : NULL;
    struct error err;

    if (!command_offer(feeder->watcher.command, &feeder->pending, closes, &err))
        conclude(feeder, &err);
    else if (feeder->pending.len > 0)
        http_request_pause_body(feeder->request);
    else if (!feeder->body_ended)
        http_request_resume_body(feeder->request);
    else if (!feeder->close)
        conclude(feeder, NULL);
}

static void on_data(void *context, struct bytes piece)
{
    struct feeder *feeder = context;

    buffer_append(&feeder->pending, piece);
    advance(feeder);
}

static void on_end(void *context)
{
    struct feeder *feeder = context;

    feeder->body_ended = true;
    advance(feeder);
}

void v1_command_feed(const struct call *call, struct command *command, bool close)
{
    static const struct http_body_handlers handlers = {on_data, on_end};
    struct feeder *feeder = alloc_zeroed(sizeof(*feeder));

    feeder->watcher =
        (struct command_watcher){.on_change = advance, .on_gone = on_gone, .context = feeder};
    feeder->request = call->request;
    feeder->close = close;
    command_watch(command, &feeder->watcher);
    http_request_on_cancel(call->request, feeder_free, feeder);
    http_request_stream_body(call->request, &handlers, feeder);
}
