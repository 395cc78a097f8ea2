#include "kernel-shim/proxy/response.h"

#include "protocol/base/alloc.h"

void proxy_response_init(struct proxy_response *response)
{
    response->in_body = false;
    proxy_head_init(&response->head, HTTP_RESPONSE);
}

void proxy_response_clear(struct proxy_response *response)
{
    proxy_head_clear(&response->head);
}

static bool write_head(struct proxy_response *response, struct buffer *out, struct error *err)
{
    struct proxy_head *head = &response->head;
    int status = head->parser.status_code;

    if (status < HTTP_STATUS_CONTINUE || status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return error_set(err, ERROR_INVALID, "status %d was not asked for", status);
    response->in_body = status >= HTTP_STATUS_OK;

    buffer_format(out, "HTTP/1.%d %d %s\r\n", head->parser.http_minor, status,
                  buffer_bytes(&head->start).data);
    proxy_head_write_fields(head, out);
    buffer_add(out, response->in_body ? "Connection: close\r\n\r\n" : "\r\n");

    /* Another head follows an interim one, such as 100 Continue. */
    proxy_head_clear(head);
    proxy_head_init(head, HTTP_RESPONSE);
    return true;
}

bool proxy_response_feed(struct proxy_response *response, struct bytes input, struct buffer *out,
                         struct error *err)
{
    while (!response->in_body && input.len > 0) {
        if (!proxy_head_feed(&response->head, &input, err))
            return false;
        if (response->head.complete && !write_head(response, out, err))
            return false;
    }
    buffer_append(out, input);
    return true;
}

void proxy_response_compose(struct buffer *out, int status, const char *message)
{
    AUTO_FREE char *text = alloc_format("cellblock: %s", message);

    for (char *c = text; *c; c++) {
        if (*c < ' ' || *c > '~')
            *c = '?';
    }
    buffer_format(out,
                  "HTTP/1.1 %d %s\r\n"
                  "Content-Type: text/plain\r\n"
                  "Content-Length: %zu\r\n"
                  "Connection: close\r\n"
                  "\r\n"
                  "%s\n",
                  status, text, strlen(text) + 1, text);
}
