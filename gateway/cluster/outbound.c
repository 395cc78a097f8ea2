#include "gateway/cluster/outbound.h"

#include <inttypes.h>
#include <strings.h>

#include "gateway/http/answer.h"
#include "gateway/http/head.h"
#include "gateway/server/tag.h"

static void add_escaped(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;

        if (byte <= ' ' || byte >= 0x7f || strchr("%&+=#\"<>\\^`{|}", byte))
            buffer_format(out, "%%%02X", byte);
        else
            buffer_append(out, (struct bytes){text, 1});
    }
}

void outbound_write_query(const struct string_list *parameters, struct buffer *out)
{
    for (size_t i = 0; i < parameters->count; i += 2) {
        buffer_add(out, i == 0 ? "?" : "&");
        add_escaped(out, parameters->items[i]);
        buffer_add(out, "=");
        add_escaped(out, parameters->items[i + 1]);
    }
}

bool outbound_is_per_hop(const char *name)
{
    static const char *const names[] = {
        "Connection", "Content-Length", "Expect",           "Keep-Alive",
        "TE",         "Trailer",        "Transfer-Encoding"};

    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        if (strcasecmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

void outbound_read_hop(const char *header, struct outbound_route *route)
{
    const char *rest = header + TAG_DIGITS;

    if (rest[0] != '-' || rest[1] < '1' || rest[1] > '0' + OUTBOUND_MAX_PASSES)
        return;
    route->passes = rest[1] - '0';
    if (rest[2] == '-' && uuid_is_valid(rest + 3))
        route->id = uuid_of(rest + 3);
}

void outbound_write(const struct outbound *outbound, struct buffer *out)
{
    const struct http_head *head = http_request_head(outbound->request);
    const struct outbound_route *route = outbound->route;
    uint64_t length = outbound->body ? outbound->body->len : head->content_length;

    buffer_format(out, "%s %s", head->method, head->target.path);
    if (outbound->parameters)
        outbound_write_query(outbound->parameters, out);
    else if (head->target.query)
        buffer_format(out, "?%s", head->target.query);
    buffer_format(out, " HTTP/1.1\r\n" OUTBOUND_HOP_HEADER ": %08x", outbound->tag);
    if (route && route->passes < OUTBOUND_MAX_PASSES)
        buffer_format(out, "-%d%s%s", route->passes + 1, route->id.text[0] ? "-" : "",
                      route->id.text);
    buffer_add(out, "\r\n");
    for (size_t i = 0; i < head->headers.count; i += 2) {
        if (!outbound_is_per_hop(head->headers.items[i]))
            http_answer_add_header(out, head->headers.items[i], head->headers.items[i + 1]);
    }
    if (!http_head_header(head, "Host"))
        http_answer_add_header(out, "Host", "localhost");
    if (!head->is_http_1_0 && http_head_lists(head, "Connection", "upgrade", strncasecmp))
        http_answer_add_header(out, "Connection", "Upgrade");
    if (!outbound->body && head->is_chunked)
        http_answer_add_header(out, "Transfer-Encoding", "chunked");
    else if (length > 0)
        buffer_format(out, "Content-Length: %" PRIu64 "\r\n", length);
    buffer_add(out, "\r\n");
    if (outbound->body)
        buffer_append(out, *outbound->body);
}
