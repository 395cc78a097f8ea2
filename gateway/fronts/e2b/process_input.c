/* Requests that write to a command's input, no faster than it reads. */

#include <stdlib.h>

#include "gateway/fronts/e2b/frames.h"
#include "gateway/fronts/e2b/processes.h"
#include "gateway/fronts/e2b/rpc.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/json_field.h"

enum {
    MAX_FRAME_PUNCTUATION = 1024
};

struct feeder {
    struct command_watcher watcher;
    struct http_request *request;
    struct buffer pending; /* one message's input at most */
    bool closes;

    /* For a stream of messages, whose first names the command. */
    bool is_streamed;
    struct e2b *e2b;
    struct uuid sandbox;
    struct buffer frames;
    bool body_ended;
};

static void feeder_free(void *context)
{
    struct feeder *feeder = context;

    command_unwatch(&feeder->watcher);
    buffer_clear(&feeder->pending);
    buffer_clear(&feeder->frames);
    free(feeder);
}

/* `err` is NULL on success. */
static void conclude(struct feeder *feeder, const struct error *err)
{
    if (err)
        http_respond_error(feeder->request, err);
    else if (feeder->is_streamed)
        rpc_answer_streamed(feeder->request);
    else
        http_respond_json(feeder->request, 200, json_object());
    feeder_free(feeder);
}

static void on_gone(const struct command *command, void *context)
{
    struct error err;

    error_set(&err, ERROR_NOT_FOUND, "the process has ended");
    conclude(context, &err);
}

static bool check_input(const struct command *command, struct error *err)
{
    return command_check_input(command, err) || !command_is_running(command) ||
           error_set(err, ERROR_CONFLICT,
                     "the process's input is closed; the option \"stdin\" keeps it open");
}

static bool read_input(const json_t *message, struct buffer *out, struct error *err)
{
    json_t *input = NULL;
    const char *text = "";

    return json_field_require(message, "input", err) &&
           json_field_object(message, "input", &input, err) &&
           json_field_string(input, "stdin", &text, err) &&
           json_field_string(input, "pty", &text, err) &&
           (base64_decode(bytes_of(text), out) ||
            error_set(err, ERROR_INVALID, "\"input\" is not in base64"));
}

static bool follow(struct feeder *feeder, const json_t *message, struct error *err)
{
    const struct lease *lease = lease_find(feeder->e2b, feeder->sandbox.text);

    if (!lease || !lease_session(lease))
        return error_set(err, ERROR_NOT_FOUND, "the sandbox is not running");

    struct command *command = process_find(lease, message, err);
    if (!command || !check_input(command, err))
        return false;
    command_watch(command, &feeder->watcher);
    return true;
}

/* Each of these would cost jansson far more than its one byte. */
static bool is_flat(struct bytes json)
{
    size_t count = 0;

    for (size_t i = 0; i < json.len; i++)
        count += json.data[i] == ',' || json.data[i] == '[' || json.data[i] == '{';
    return count <= MAX_FRAME_PUNCTUATION;
}

static bool take_message(struct feeder *feeder, struct bytes text, struct error *err)
{
    json_t *start = NULL;
    json_t *data = NULL;

    if (!is_flat(text))
        return error_set(err, ERROR_TOO_LARGE, "a frame holds too many keys and values");

    AUTO_JSON json_t *message = json_parse_object(text, err);
    if (!message || !json_field_object(message, "start", &start, err) ||
        !json_field_object(message, "data", &data, err))
        return false;
    if (!start == !feeder->watcher.command)
        return error_set(err, ERROR_INVALID, "the first frame must be \"start\", and no other");
    return start ? follow(feeder, start, err) : !data || read_input(data, &feeder->pending, err);
}

/* Passes on messages until one has to wait for the command, or for more of the body. */
static bool pass_on(struct feeder *feeder, struct error *err)
{
    struct bytes rest = buffer_bytes(&feeder->frames);
    struct bytes message;
    enum frame_step step = FRAME_FOUND;

    while (step == FRAME_FOUND) {
        if (feeder->watcher.command &&
            !command_offer(feeder->watcher.command, &feeder->pending, &feeder->closes, err))
            return false;
        if (feeder->pending.len > 0)
            break;
        step = frame_take(&rest, &message, err);
        if (step == FRAME_FAILED || (step == FRAME_FOUND && !take_message(feeder, message, err)))
            return false;
    }
    if (rest.len < feeder->frames.len)
        buffer_drop(&feeder->frames, feeder->frames.len - rest.len);
    if (step == FRAME_UNFINISHED && feeder->body_ended && rest.len > 0)
        return error_set(err, ERROR_INVALID, "a frame is cut short");
    return true;
}

static void advance(void *context)
{
    struct feeder *feeder = context;
    struct error err;

    if (!pass_on(feeder, &err)) {
        conclude(feeder, &err);
    } else if (!feeder->body_ended) {
        (feeder->pending.len > 0 ? http_request_pause_body
                                 : http_request_resume_body)(feeder->request);
    } else if (feeder->pending.len == 0 && !feeder->closes) {
        conclude(feeder, NULL);
    }
}

static struct feeder *feeder_new(const struct call *call)
{
    const struct lease *lease = call->subject;
    struct feeder *feeder = alloc_zeroed(sizeof(*feeder));

    *feeder = (struct feeder){
        .watcher = {.on_change = advance, .on_gone = on_gone, .context = feeder},
        .request = call->request,
        .e2b = lease->e2b,
        .sandbox = lease->id,
    };
    http_request_on_cancel(call->request, feeder_free, feeder);
    return feeder;
}

static bool feed_once(const struct call *call, bool closes, struct error *err)
{
    struct feeder *feeder = feeder_new(call);

    feeder->closes = closes;
    feeder->body_ended = true;
    if (follow(feeder, call->body, err) &&
        (closes || read_input(call->body, &feeder->pending, err)))
        return true;
    feeder_free(feeder);
    return false;
}

bool process_send_input(const struct call *call, struct error *err)
{
    return feed_once(call, false, err);
}

bool process_close_input(const struct call *call, struct error *err)
{
    return feed_once(call, true, err);
}

static void on_data(void *context, struct bytes piece)
{
    struct feeder *feeder = context;

    buffer_append(&feeder->frames, piece);
    advance(feeder);
}

static void on_end(void *context)
{
    struct feeder *feeder = context;

    feeder->body_ended = true;
    advance(feeder);
}

bool process_stream_input(const struct call *call, struct error *err)
{
    static const struct http_body_handlers handlers = {on_data, on_end};
    struct feeder *feeder = feeder_new(call);

    feeder->is_streamed = true;
    http_request_let_body_idle(call->request); /* the SDKs send a keep-alive every 50 s */
    http_request_stream_body(call->request, &handlers, feeder);
    return true;
}
