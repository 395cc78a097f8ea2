#include "gateway/client/creation.h"

#include "gateway/client/address.h"
#include "gateway/client/console.h"
#include "gateway/client/listing.h"
#include "gateway/client/sse.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

#define MAX_MODEL_BYTES (8 * MIB)

/* The answer is the model itself, or events of which the last has it. */
struct answer {
    struct sse_parser events;
    bool has_begun;
    bool is_stream;
    bool is_quiet;
    struct buffer model;
};

static void answer_clear(struct answer *answer)
{
    sse_clear(&answer->events);
    buffer_clear(&answer->model);
}

static bool take_event(const struct sse_event *event, void *context, struct error *err)
{
    struct answer *answer = context;
    AUTO_JSON json_t *data = json_parse_object(event->data, err);

    if (bytes_is(event->name, "error"))
        return error_set(err, ERROR_FAILED, "%s", listing_text(data, "message"));
    if (bytes_is(event->name, "session") || bytes_is(event->name, "kernels"))
        buffer_append(&answer->model, event->data);
    else if (bytes_is(event->name, "progress") && !answer->is_quiet)
        console_say("%s", listing_text(data, "text"));
    return true;
}

static bool take_piece(struct bytes piece, void *context, struct error *err)
{
    struct answer *answer = context;

    if (!answer->has_begun && piece.len > 0) {
        answer->has_begun = true;
        answer->is_stream = piece.data[0] != '{' && piece.data[0] != '\n';
    }
    if (answer->is_stream)
        return sse_feed(&answer->events, piece, err);
    buffer_append(&answer->model, piece);
    return answer->model.len <= MAX_MODEL_BYTES ||
           error_set(err, ERROR_TOO_LARGE, "the answer is over %zu bytes", MAX_MODEL_BYTES);
}

static json_t *ask(struct api *api, struct api_request request, bool is_quiet, struct error *err)
{
    CLEANUP(answer_clear)
    struct answer answer = {
        .events = {.max_event_bytes = MAX_MODEL_BYTES, .take = take_event, .context = &answer},
        .is_quiet = is_quiet};

    request.take = take_piece;
    request.context = &answer;
    request.prefers_events = true;
    if (!api_send(api, &request, err))
        return NULL;

    /* What is no model has no id, which the caller reports. */
    return json_parse_object(buffer_bytes(&answer.model), err) ?: json_object();
}

json_t *creation_request(struct api *api, const json_t *body, bool is_quiet, struct error *err)
{
    AUTO_FREE char *text = json_to_text(body);

    return ask(api, (struct api_request){"POST", "/v1/sessions", .body = bytes_of(text)}, is_quiet,
               err);
}

json_t *creation_list_kernels(struct api *api, const char *profile, const char *image,
                              bool is_quiet, struct error *err)
{
    AUTO_FREE char *own_profile = address_escape(profile ?: "");
    AUTO_FREE char *own_image = address_escape(image ?: "");
    AUTO_FREE char *path =
        alloc_format("/v1/kernels?%s%s%s%s%s", profile ? "profile=" : "", own_profile,
                     profile && image ? "&" : "", image ? "image=" : "", own_image);

    return ask(api, (struct api_request){"GET", path, .body = BYTES("")}, is_quiet, err);
}
