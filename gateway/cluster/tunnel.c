#include "gateway/cluster/tunnel.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"

enum {
    LAST_WORDS_MS = 30000
};

struct tunnel {
    struct socket *client;
    struct hop *hop;
};

static void on_client_gone(void *context)
{
    AUTO_FREE struct tunnel *tunnel = context;

    hop_free(tunnel->hop);
}

/* Returns whether more may follow. */
static bool pour(struct socket *from, struct socket *to)
{
    for (struct bytes piece; socket_is_writable(to) && (piece = socket_peek(from)).len > 0;) {
        socket_write(to, piece);
        socket_consume(from, piece.len);
        socket_flush(to);
    }
    return !socket_is_exhausted(from);
}

static void on_change(void *context)
{
    struct tunnel *tunnel = context;
    struct socket *node = hop_socket(tunnel->hop);

    if (node && pour(node, tunnel->client) && pour(tunnel->client, node))
        return;
    socket_finish(tunnel->client, LAST_WORDS_MS);
    on_client_gone(tunnel);
}

void tunnel_open(struct socket *client, struct hop *hop)
{
    static const struct socket_handlers handlers = {on_change, on_client_gone};
    struct tunnel *tunnel = alloc_zeroed(sizeof(*tunnel));

    *tunnel = (struct tunnel){client, hop};
    hop_redirect(hop, on_change, tunnel);
    socket_set_handlers(client, &handlers, tunnel);

    /* It is for the node to judge a client that does not read. */
    socket_set_stall_timeout(client, 0);
    socket_wake(client);
}
