#include "gateway/cluster/relay.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "gateway/cluster/outbound.h"
#include "gateway/cluster/tunnel.h"
#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "gateway/http/stream.h"
#include "protocol/base/alloc.h"

/* An answer up to this size is sent in one piece, or else replaced by an error. */
#define MAX_GATHERED_BYTES (64 * KIB)

struct relay {
    struct forward forward;     /* its request is NULL once the head has been passed back */
    struct http_stream *stream; /* from then on */
    struct hop *hop;
    char *node;
    struct buffer body;
    bool is_uploading;
    bool is_paused;
    bool is_follower;
    bool awaits_json; /* the stream is JSON, and has had only keep-alives: see slow_reply.h */

    size_t tried;
    size_t count;
    uint32_t tags[];
};

static void relay_free(void *context)
{
    struct relay *relay = context;

    relay->forward.cluster->followers -= relay->is_follower;
    hop_free(relay->hop);
    buffer_clear(&relay->body);
    free(relay->node);
    free(relay);
}

static bool is_set_here(const struct http_request *request, const char *name)
{
    /* Unless access_check_source has answered for CORS, what the node says of it stands. */
    if (strncasecmp(name, "Access-Control-", strlen("Access-Control-")) == 0)
        return http_response_has_header(request, name);
    return strcasecmp(name, "Date") == 0 || strcasecmp(name, "X-Content-Type-Options") == 0 ||
           outbound_is_per_hop(name);
}

static void copy_headers(struct http_request *request, const struct reply *reply)
{
    const struct string_list *headers = &reply->head.headers;

    for (size_t i = 0; i < headers->count; i += 2) {
        if (!is_set_here(request, headers->items[i]))
            http_response_header(request, headers->items[i], headers->items[i + 1]);
    }
}

void relay_answer(struct http_request *request, const struct reply *reply, struct bytes body)
{
    copy_headers(request, reply);
    http_respond(request, reply->status, NULL, body);
}

static void on_change(void *context);

static bool try_next(struct relay *relay)
{
    const struct forward *forward = &relay->forward;

    while (relay->tried < relay->count) {
        uint32_t tag = relay->tags[relay->tried++];
        const struct member *member = members_find(forward->cluster->members, tag);
        AUTO_BUFFER struct buffer head = {0};

        if (!member || member->state != MEMBER_ANSWERING)
            continue;
        hop_free(relay->hop);
        buffer_clear(&relay->body);
        alloc_replace(&relay->node, member->label);
        relay->hop = hop_new(member->peer, http_request_method(forward->request), on_change, relay);
        outbound_write(
            &(struct outbound){
                forward->request, tag, NULL, forward->has_body ? &forward->body : NULL,
                forward->may_follow && tag != forward->cluster->tag ? &forward->route : NULL},
            &head);
        hop_write(relay->hop, buffer_bytes(&head));
        hop_flush(relay->hop, !relay->is_uploading);
        return true;
    }
    return false;
}

static bool may_retry(const struct relay *relay)
{
    return relay->forward.request && !relay->is_uploading;
}

static void fail(struct relay *relay)
{
    if (may_retry(relay) && !hop_was_sent(relay->hop) && try_next(relay))
        return;

    AUTO_FREE char *message = alloc_format("the node %s was lost before it had answered (%s)",
                                           relay->node, hop_failure(relay->hop));
    AUTO_FREE char *problem = http_problem_text(FORWARD_AWAY_REASON, message);

    if (!hop_was_sent(relay->hop) && may_retry(relay) && relay->forward.on_unreachable) {
        relay->forward.on_unreachable(&relay->forward, relay->tags[relay->count - 1]);
    } else if (!hop_was_sent(relay->hop)) {
        forward_refuse_for(&relay->forward, relay->node, hop_failure(relay->hop));
    } else if (relay->forward.request) {
        http_request_note_effect(relay->forward.request);
        forward_refuse(&relay->forward, "%s", message);
    } else if (relay->awaits_json) {
        http_stream_write(relay->stream, bytes_of(problem));
        http_stream_end(relay->stream);
    } else {
        http_stream_abort(relay->stream);
    }
    relay_free(relay);
}

static void open_stream(struct relay *relay, const struct reply *reply)
{
    static const struct http_stream_handlers handlers = {on_change, relay_free};
    struct http_request *request = TAKE(relay->forward.request);
    const char *type = http_head_header(&reply->head, "Content-Type") ?: "";

    relay->awaits_json = reply->head.is_chunked && strcmp(type, HTTP_JSON_TYPE) == 0;
    copy_headers(request, reply);
    relay->stream = http_respond_stream(
        request, reply->status, NULL,
        reply->head.is_chunked ? -1 : (int64_t)reply->head.content_length, &handlers, relay);
}

/* A 503 can also follow code that has run, when the disk has no room for its result. */
static bool was_refused(const struct reply *reply)
{
    return reply->status == 421 ||
           (reply->status == 503 && http_head_header(&reply->head, "Retry-After"));
}

/* Returns whether to read on. Otherwise the relay has moved to another node, or is gone. */
static bool take_head(struct relay *relay)
{
    const struct reply *reply = hop_reply(relay->hop);
    struct http_request *request = relay->forward.request;
    bool only_head = strcmp(http_request_method(request), "HEAD") == 0;

    if (was_refused(reply) && may_retry(relay) && try_next(relay))
        return false;
    if (reply->status == 421) {
        forward_refuse_for(&relay->forward, relay->node, "another node has its address");
    } else if (reply->status == 101) {
        copy_headers(request, reply);
        http_response_header(request, "Connection", "Upgrade");
        tunnel_open(http_respond_upgrade(request), TAKE(relay->hop));
    } else if (only_head && http_status_has_body(reply->status)) {
        open_stream(relay, reply);
        http_stream_end(relay->stream);
    } else {
        if (!reply->has_no_body &&
            (reply->head.is_chunked || reply->head.content_length > MAX_GATHERED_BYTES))
            open_stream(relay, reply);
        return true;
    }
    relay_free(relay);
    return false;
}

static void pass_piece(struct relay *relay)
{
    struct bytes piece = buffer_bytes(&relay->body);

    relay->awaits_json = relay->awaits_json && strspn(piece.data, "\n") == piece.len;
    http_stream_write(relay->stream, piece);
    buffer_clear(&relay->body);
}

static void finish(struct relay *relay)
{
    if (relay->stream)
        http_stream_end(relay->stream);
    else
        relay_answer(relay->forward.request, hop_reply(relay->hop), buffer_bytes(&relay->body));
    relay_free(relay);
}

static void on_change(void *context)
{
    struct relay *relay = context;

    if (relay->is_paused && relay->forward.request && hop_is_writable(relay->hop)) {
        relay->is_paused = false;
        http_request_resume_body(relay->forward.request);
    }
    if (relay->stream && !http_stream_is_writable(relay->stream))
        return;

    enum http_parse_step step = hop_read(relay->hop, &relay->body);

    if (step == HTTP_PARSE_HEAD) {
        if (!take_head(relay))
            return;
        step = hop_read(relay->hop, &relay->body);
    }
    if (relay->stream)
        pass_piece(relay);
    if (step == HTTP_PARSE_END)
        finish(relay);
    else if (step == HTTP_PARSE_FAILED)
        fail(relay);
}

static bool is_chunked(const struct relay *relay)
{
    return http_request_head(relay->forward.request)->is_chunked;
}

static void on_upload_data(void *context, struct bytes piece)
{
    struct relay *relay = context;
    char size[24];

    if (is_chunked(relay)) {
        snprintf(size, sizeof(size), "%zx\r\n", piece.len);
        hop_write(relay->hop, bytes_of(size));
    }
    hop_write(relay->hop, piece);
    if (is_chunked(relay))
        hop_write(relay->hop, BYTES("\r\n"));
    hop_flush(relay->hop, false);
    relay->is_paused = !hop_is_writable(relay->hop);
    if (relay->is_paused)
        http_request_pause_body(relay->forward.request);
}

static void on_upload_end(void *context)
{
    struct relay *relay = context;

    if (is_chunked(relay))
        hop_write(relay->hop, BYTES("0\r\n\r\n"));
    hop_flush(relay->hop, true);
}

static void start(const struct forward *forward, const uint32_t *tags, size_t count,
                  bool is_follower)
{
    static const struct http_body_handlers upload = {on_upload_data, on_upload_end};
    const struct http_head *head = http_request_head(forward->request);
    struct relay *relay = alloc_zeroed(sizeof(*relay) + count * sizeof(*tags));

    relay->forward = *forward;
    relay->is_uploading = !forward->has_body && (head->is_chunked || head->content_length > 0);
    relay->is_follower = is_follower;
    forward->cluster->followers += is_follower;
    relay->count = count;
    memcpy(relay->tags, tags, count * sizeof(*tags));
    if (!try_next(relay)) {
        forward_refuse(forward, "no node that could take this request answers");
        relay_free(relay);
        return;
    }
    http_request_on_cancel(forward->request, relay_free, relay);
    if (!relay->is_uploading)
        return;

    /* The node knows how long its route lets a body be silent. */
    http_request_let_body_idle(forward->request);
    http_request_stream_body(forward->request, &upload, relay);
}

void relay_start(const struct forward *forward, const uint32_t *tags, size_t count)
{
    start(forward, tags, count, false);
}

void relay_follow(const struct forward *forward, uint32_t tag)
{
    struct forward follower = *forward;

    follower.may_follow = true;
    follower.on_unreachable = NULL;
    start(&follower, &tag, 1, true);
}
