#pragma once

#include "gateway/http/request.h"
#include "protocol/base/buffer.h"
#include "protocol/base/string_list.h"
#include "protocol/base/uuid.h"

/* Bears the tag of the node that a request was passed to. With that alone, it is never passed on
 * again. TAG-PASSES or TAG-PASSES-ID lets it follow what has moved. It grants nothing: the node
 * that answers checks the client's own credentials. */
#define OUTBOUND_HOP_HEADER "Cellblock-Hop"

enum {
    OUTBOUND_MAX_PASSES = 4
};

/* How a request has come so far. Starts as {0}. */
struct outbound_route {
    int passes;
    struct uuid id; /* that it is about, or empty */
};

/* `header` starts with a tag. A route that is malformed is left empty. */
void outbound_read_hop(const char *header, struct outbound_route *route);

/* A client's request as it goes to another node. It is written afresh from its parts, so that the
 * two nodes cannot read it differently. */
struct outbound {
    const struct http_request *request;
    uint32_t tag;
    const struct string_list *parameters; /* names and values; NULL for the request's own */
    const struct bytes *body;             /* NULL if the request's own is to follow, as framed */
    const struct outbound_route *route;   /* NULL if it must stay on that node */
};

/* Appends the head, and then `body` if there is one. */
void outbound_write(const struct outbound *outbound, struct buffer *out);

/* Appends "?name=value&...", or nothing for no parameters. */
void outbound_write_query(const struct string_list *parameters, struct buffer *out);

/* Whether a header describes one connection or how a body is framed on it, and so stays behind. */
bool outbound_is_per_hop(const char *name);
