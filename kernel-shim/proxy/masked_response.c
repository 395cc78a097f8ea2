#include "kernel-shim/proxy/masked_response.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"

enum {
    GZIP_OR_ZLIB = MAX_WBITS + 32,
    MAX_PACKED_BYTES = 1024, /* in one feed; each can become 1032 */
    INFLATED_BYTES = 16 * 1024,
};

static struct proxy_masked_response *response_of(llhttp_t *parser)
{
    static_assert(offsetof(struct proxy_masked_response, head) == 0,
                  "the parser points to the head");
    return parser->data;
}

static bool is_masking(const struct proxy_masked_response *response)
{
    return response->masking.mask->forms.count > 0;
}

static void write_masked(struct proxy_masked_response *response, struct bytes text)
{
    if (response->is_cut) {
        struct proxy_cut *cut = &response->cut;
        int64_t skipped = MIN(cut->skipped, (int64_t)text.len);
        int64_t kept = MIN(cut->kept, (int64_t)text.len - skipped);

        cut->skipped -= skipped;
        cut->kept -= kept;
        text = bytes_slice(text, (size_t)skipped, (size_t)(skipped + kept));
    }
    if (text.len == 0)
        return;
    if (response->writes_chunks)
        buffer_format(response->out, "%zx\r\n", text.len);
    buffer_append(response->out, text);
    if (response->writes_chunks)
        buffer_add(response->out, "\r\n");
}

static void take_text(struct proxy_masked_response *response, struct bytes text)
{
    AUTO_BUFFER struct buffer masked = {0};

    proxy_masking_feed(&response->masking, text, &masked);
    write_masked(response, buffer_bytes(&masked));
}

static bool take_packed(struct proxy_masked_response *response, struct bytes packed)
{
    z_stream *stream = response->inflater;
    char text[INFLATED_BYTES];

    stream->next_in = (Bytef *)packed.data;
    stream->avail_in = (uInt)packed.len;
    do {
        if (response->is_inflated)
            inflateReset(stream);
        stream->next_out = (Bytef *)text;
        stream->avail_out = sizeof(text);

        int status = inflate(stream, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return false;
        response->is_inflated = status == Z_STREAM_END;
        take_text(response, (struct bytes){text, sizeof(text) - stream->avail_out});
    } while (stream->avail_in > 0 || (stream->avail_out == 0 && !response->is_inflated));
    return true;
}

static int on_body(llhttp_t *parser, const char *data, size_t len)
{
    struct proxy_masked_response *response = response_of(parser);

    if (len > 0 && response->inflater)
        return take_packed(response, (struct bytes){data, len}) ? HPE_OK : -1;
    take_text(response, (struct bytes){data, len});
    return HPE_OK;
}

static int on_body_end(llhttp_t *parser)
{
    return HPE_PAUSED;
}

static bool end_body(struct proxy_masked_response *response, struct error *err)
{
    AUTO_BUFFER struct buffer rest = {0};

    if (response->inflater && !response->is_inflated)
        return error_set(err, ERROR_INVALID, "its compressed body is cut short");
    proxy_masking_end(&response->masking, &rest);
    write_masked(response, buffer_bytes(&rest));
    if (response->is_cut && response->cut.kept > 0)
        return error_set(err, ERROR_INVALID, "its body is shorter than its range");
    if (response->writes_chunks)
        buffer_add(response->out, "0\r\n\r\n");
    response->stage = PROXY_MASKED_DONE;
    return true;
}

static void begin_head(struct proxy_masked_response *response)
{
    proxy_head_init(&response->head, HTTP_RESPONSE);
    response->head.settings.on_body = on_body;
    response->head.settings.on_message_complete = on_body_end;
}

void proxy_masked_response_init(struct proxy_masked_response *response,
                                const struct proxy_mask *mask)
{
    *response = (struct proxy_masked_response){.masking.mask = mask, .frames.message.mask = mask};
    begin_head(response);
}

void proxy_masked_response_clear(struct proxy_masked_response *response)
{
    proxy_head_clear(&response->head);
    proxy_masking_clear(&response->masking);
    proxy_frames_clear(&response->frames);
    if (response->inflater)
        inflateEnd(response->inflater);
    free(TAKE(response->inflater));
}

/* `own` has the fields that the proxy adds, which are not masked. */
static void write_head(struct proxy_masked_response *response, int status, const char *own)
{
    struct proxy_head *head = &response->head;
    AUTO_BUFFER struct buffer text = {0};
    bool is_same = status == head->parser.status_code;

    buffer_format(&text, "%s\r\n",
                  is_same ? buffer_bytes(&head->start).data : "Range Not Satisfiable");
    proxy_head_write_fields(head, &text);
    buffer_format(response->out, "HTTP/1.1 %d ", status);
    proxy_mask_apply(response->masking.mask, buffer_bytes(&text), response->out);
    buffer_format(response->out, "%s\r\n", own);
    proxy_head_clear(head);
}

static bool begin_frames(struct proxy_masked_response *response, struct error *err)
{
    struct bytes ignored;

    if (!response->asked.is_websocket ||
        proxy_head_find(&response->head, "Sec-WebSocket-Extensions", &ignored) > 0)
        return error_set(err, ERROR_INVALID, "it switched to a protocol that was not asked for");
    write_head(response, HTTP_STATUS_SWITCHING_PROTOCOLS,
               "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    response->stage = PROXY_MASKED_FRAMES;
    return true;
}

/* Hosts are asked not to compress, but some keep files that way. */
static bool plan_decoding(struct proxy_masked_response *response, struct error *err)
{
    struct bytes coding = BYTES("identity");
    size_t count = proxy_head_find(&response->head, "Content-Encoding", &coding);
    AUTO_FREE char *name = alloc_substring(coding.data, bytes_trim(coding).len);

    if (!is_masking(response) || (count <= 1 && (!name[0] || strcasecmp(name, "identity") == 0)))
        return true;
    if (count > 1 || response->head.parser.status_code == HTTP_STATUS_PARTIAL_CONTENT ||
        (strcasecmp(name, "gzip") != 0 && strcasecmp(name, "x-gzip") != 0 &&
         strcasecmp(name, "deflate") != 0))
        return error_set(err, ERROR_INVALID, "no secret could be masked in its Content-Encoding");
    response->inflater = alloc_zeroed(sizeof(*response->inflater));
    response->is_inflated = true;
    proxy_head_remove(&response->head, "Content-Encoding");
    return inflateInit2(response->inflater, GZIP_OR_ZLIB) == Z_OK ||
           error_set(err, ERROR_FAILED, "zlib could not start");
}

static bool plan_cut(struct proxy_masked_response *response, struct buffer *own, struct error *err)
{
    struct proxy_head *head = &response->head;
    struct bytes range = BYTES("");
    size_t count = proxy_head_find(head, "Content-Range", &range);

    if (!is_masking(response) || head->parser.status_code != HTTP_STATUS_PARTIAL_CONTENT)
        return true;

    /* Some APIs give pages of items in this way. */
    if (!response->asked.has_range)
        return (count == 1 && !strcasestr(range.data, "bytes")) ||
               error_set(err, ERROR_INVALID, "it sent a part that no Range header asked for");
    response->is_cut = true;
    if (!proxy_range_cut(&response->asked.range, range.data, &response->cut, own, err))
        return false;
    proxy_head_remove(head, "Content-Range");
    return true;
}

static bool plan_framing(struct proxy_masked_response *response, bool has_body, struct buffer *own,
                         struct error *err)
{
    struct proxy_head *head = &response->head;
    struct bytes length;
    struct bytes coding;
    bool has_length = proxy_head_find(head, "Content-Length", &length) > 0;
    size_t codings = proxy_head_find(head, "Transfer-Encoding", &coding);

    if (codings > 1 || (codings == 1 && (has_length || strcasecmp(coding.data, "chunked") != 0)))
        return error_set(err, ERROR_INVALID, "Transfer-Encoding can only be chunked");
    response->ends_at_close = has_body && !has_length && codings == 0;
    response->keeps_alive = response->asked.keeps_alive && llhttp_should_keep_alive(&head->parser);
    if (response->is_cut) {
        buffer_format(own, "Content-Length: %" PRId64 "\r\n", response->cut.kept);
    } else if (has_length && !response->inflater) {
        buffer_format(own, "Content-Length: %" PRIu64 "\r\n", head->parser.content_length);
    } else if (has_body && !response->asked.is_old) {
        response->writes_chunks = true;
        buffer_add(own, "Transfer-Encoding: chunked\r\n");
    }
    if (!response->keeps_alive)
        buffer_add(own, "Connection: close\r\n");
    proxy_head_remove(head, "Content-Length");
    proxy_head_remove(head, "Transfer-Encoding");
    return true;
}

static bool take_head(struct proxy_masked_response *response, struct error *err)
{
    int status = response->head.parser.status_code;
    bool has_body = !response->asked.is_head && status != HTTP_STATUS_NO_CONTENT &&
                    status != HTTP_STATUS_NOT_MODIFIED;
    AUTO_BUFFER struct buffer own = {0};

    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return begin_frames(response, err);
    if (status < HTTP_STATUS_CONTINUE)
        return error_set(err, ERROR_INVALID, "status %d was not asked for", status);
    if (status < HTTP_STATUS_OK) {
        write_head(response, status, "");
        begin_head(response);
        return true;
    }
    if ((has_body && !plan_decoding(response, err)) || !plan_cut(response, &own, err) ||
        !plan_framing(response, has_body, &own, err))
        return false;
    if (response->is_cut && response->cut.kept == 0)
        status = HTTP_STATUS_RANGE_NOT_SATISFIABLE;
    write_head(response, status, buffer_bytes(&own).data);
    response->stage = has_body ? PROXY_MASKED_BODY : PROXY_MASKED_DONE;
    llhttp_resume(&response->head.parser);
    return true;
}

static bool feed_body(struct proxy_masked_response *response, struct bytes *input,
                      struct error *err)
{
    llhttp_t *parser = &response->head.parser;
    size_t len = response->inflater ? MIN(input->len, MAX_PACKED_BYTES) : input->len;
    llhttp_errno_t result = llhttp_execute(parser, input->data, len);

    if (result != HPE_OK && result != HPE_PAUSED)
        return error_set(err, ERROR_INVALID, "its body is malformed");
    if (result == HPE_PAUSED)
        len = (size_t)(llhttp_get_error_pos(parser) - input->data);
    *input = bytes_slice(*input, len, input->len);
    return result == HPE_OK || end_body(response, err);
}

bool proxy_masked_response_feed(struct proxy_masked_response *response, struct bytes *input,
                                struct buffer *out, struct error *err)
{
    response->out = out;
    while (response->stage == PROXY_MASKED_HEAD && input->len > 0) {
        if (!proxy_head_feed(&response->head, input, err) ||
            (response->head.complete && !take_head(response, err)))
            return false;
    }
    if (response->stage != PROXY_MASKED_FRAMES)
        return response->stage != PROXY_MASKED_BODY || feed_body(response, input, err);

    struct bytes all = *input;
    *input = bytes_slice(all, all.len, all.len);
    return proxy_frames_feed(&response->frames, all, out, err);
}

bool proxy_masked_response_end(struct proxy_masked_response *response, struct buffer *out,
                               struct error *err)
{
    response->out = out;
    if (response->stage == PROXY_MASKED_HEAD)
        return error_set(err, ERROR_INVALID, "it closed without one");
    if (response->stage != PROXY_MASKED_BODY)
        return true;
    return response->ends_at_close ? end_body(response, err)
                                   : error_set(err, ERROR_INVALID, "its body is cut short");
}
