#include "gateway/fronts/e2b/rpc.h"

#include <stdlib.h>

#include "gateway/fronts/common/argument.h"
#include "gateway/fronts/common/event_stream.h"
#include "gateway/fronts/e2b/frames.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

#define UNARY_TYPE "application/json"
#define STREAMING_TYPE "application/connect+json"
#define TIMEOUT_HEADER "Connect-Timeout-Ms"
#define MAX_TIMEOUT_MS 9999999999

struct code {
    const char *reason;
    const char *name;
    int status;
};

/* The SDKs take "unavailable" to mean that the sandbox has ended, so nothing else may say it. */
static const struct code codes[] = {
    {"invalid_request", "invalid_argument", 400},
    {"conflict", "failed_precondition", 400},
    {"unauthorized", "unauthenticated", 401},
    {"forbidden", "permission_denied", 403},
    {"not_found", "not_found", 404},
    {"already_exists", "already_exists", 409},
    {"too_large", "resource_exhausted", 429},
    {"over_quota", "resource_exhausted", 429},
    {"unavailable", "resource_exhausted", 429},
    {"disk_full", "resource_exhausted", 429},
    {"not_supported", "unimplemented", 501},
    {"not_running", "unavailable", 503},
    {"deadline_exceeded", "deadline_exceeded", 504},
};

struct rpc_stream {
    struct event_stream *events;
    struct buffer keepalive;
    struct timer *deadline;
    const struct http_stream_handlers *handlers;
    void *context;
};

static struct code code_of(const char *reason)
{
    for (size_t i = 0; i < ARRAY_LEN(codes); i++) {
        if (strcmp(codes[i].reason, reason) == 0)
            return codes[i];
    }
    return (struct code){reason, "internal", 500};
}

static json_t *error_model(const char *reason, const char *message)
{
    return json_pack("{ss so}", "code", code_of(reason).name, "message",
                     json_lossy_string(message));
}

static void add_last_frame(struct buffer *out, const char *reason, const char *message)
{
    AUTO_JSON json_t *end =
        json_pack("{so*}", "error", reason ? error_model(reason, message) : NULL);
    AUTO_FREE char *text = json_to_text(end);

    frame_add(out, FRAME_LAST, bytes_of(text));
}

static void fail_unary(struct http_request *request, int status, const char *reason,
                       const char *message)
{
    http_respond_json(request, code_of(reason).status, error_model(reason, message));
}

static void fail_streaming(struct http_request *request, int status, const char *reason,
                           const char *message)
{
    AUTO_BUFFER struct buffer body = {0};

    add_last_frame(&body, reason, message);
    http_respond(request, 200, STREAMING_TYPE, buffer_bytes(&body));
}

static bool check_headers(const struct http_request *request, enum rpc_kind kind, struct error *err)
{
    const char *name = kind == RPC_UNARY ? "Content-Encoding" : "Connect-Content-Encoding";
    const char *encoding = http_request_header(request, name);
    const char *version = http_request_header(request, "Connect-Protocol-Version");

    if (encoding && strcasecmp(encoding, "identity") != 0)
        return error_set(err, ERROR_UNSUPPORTED, "%s is not supported, but for identity", name);
    if (version && strcmp(version, "1") != 0)
        return error_set(err, ERROR_INVALID, "Connect-Protocol-Version must be 1");
    return argument_read_integer(TIMEOUT_HEADER, http_request_header(request, TIMEOUT_HEADER), 0,
                                 MAX_TIMEOUT_MS, &(int64_t){0}, err);
}

bool rpc_accept(struct http_request *request, enum rpc_kind kind)
{
    const char *wanted = kind == RPC_UNARY ? UNARY_TYPE : STREAMING_TYPE;
    const char *type = http_request_header(request, "Content-Type") ?: "";
    struct error err;

    if (strcspn(type, "; ") != strlen(wanted) || strncasecmp(type, wanted, strlen(wanted)) != 0) {
        http_response_header(request, "Accept-Post", wanted);
        http_respond_problem(request, 415, "not_supported",
                             "a Content-Type other than %s is not supported", wanted);
        return false;
    }
    http_response_problem_form(request, kind == RPC_UNARY ? fail_unary : fail_streaming);
    if (check_headers(request, kind, &err))
        return true;
    http_respond_error(request, &err);
    return false;
}

int64_t rpc_timeout_ms(const struct http_request *request)
{
    return strtoll(http_request_header(request, TIMEOUT_HEADER) ?: "0", NULL, 10);
}

void rpc_answer_streamed(struct http_request *request)
{
    AUTO_BUFFER struct buffer body = {0};

    frame_add(&body, 0, BYTES("{}"));
    add_last_frame(&body, NULL, NULL);
    http_respond(request, 200, STREAMING_TYPE, buffer_bytes(&body));
}

static void stream_free(struct rpc_stream *stream)
{
    timer_free(stream->deadline);
    buffer_clear(&stream->keepalive);
    free(stream);
}

static void on_writable(void *context)
{
    const struct rpc_stream *stream = context;

    stream->handlers->on_writable(stream->context);
}

static void on_close(void *context)
{
    struct rpc_stream gone = *(struct rpc_stream *)context;

    stream_free(context);
    gone.handlers->on_close(gone.context);
}

static void on_deadline(void *context)
{
    struct rpc_stream gone = *(struct rpc_stream *)context;

    rpc_stream_end(context, "deadline_exceeded", "the call reached its time limit");
    gone.handlers->on_close(gone.context);
}

struct rpc_stream *rpc_stream_open(const struct e2b *e2b, struct http_request *request,
                                   const char *keepalive,
                                   const struct http_stream_handlers *handlers, void *context)
{
    static const struct http_stream_handlers own_handlers = {on_writable, on_close};
    struct rpc_stream *stream = alloc_zeroed(sizeof(*stream));
    int64_t timeout_ms = rpc_timeout_ms(request);

    stream->handlers = handlers;
    stream->context = context;
    stream->deadline = timer_new(e2b->loop, on_deadline, stream);
    if (timeout_ms > 0)
        timer_start(stream->deadline, timeout_ms);
    frame_add(&stream->keepalive, 0, bytes_of(keepalive));
    stream->events = event_stream_open_framed(
        e2b->loop, request,
        (struct event_framing){STREAMING_TYPE, buffer_bytes(&stream->keepalive)}, e2b->keepalive_ms,
        &own_handlers, stream);
    return stream;
}

bool rpc_stream_is_writable(const struct rpc_stream *stream)
{
    return event_stream_is_writable(stream->events);
}

void rpc_stream_send(struct rpc_stream *stream, struct bytes message)
{
    AUTO_BUFFER struct buffer frame = {0};

    frame_add(&frame, 0, message);
    event_stream_write(stream->events, buffer_bytes(&frame));
}

void rpc_stream_end(struct rpc_stream *stream, const char *reason, const char *message)
{
    AUTO_BUFFER struct buffer frame = {0};

    add_last_frame(&frame, reason, message);
    event_stream_write(stream->events, buffer_bytes(&frame));
    event_stream_end(stream->events);
    stream_free(stream);
}
