#include "gateway/fronts/jupyter/stock_client.h"

#include "protocol/base/alloc.h"

#define MAX_MESSAGE_BYTES (10 * MIB)

bool stock_client_is_ruled_out(const struct http_request *upgrade)
{
    return http_request_header(upgrade, "Cellblock-Client") != NULL;
}

bool stock_client_is_relay(const struct http_request *upgrade)
{
    const char *agent = http_request_header(upgrade, "User-Agent");

    return agent && bytes_starts_with(bytes_of(agent), "Tornado/");
}

bool stock_client_can_take(const struct framed *framed)
{
    return !framed->binary && framed->len <= MAX_MESSAGE_BYTES;
}

void stock_client_substitute(const struct framed *framed, const struct author *author,
                             void (*deliver)(struct message *message, void *context), void *context)
{
    const struct message *message = framed->message;
    AUTO_FREE char *why = alloc_format(
        "A %.*s message of %zu bytes was left out, because jupyter_server's gateway client cannot "
        "take %s. To lift this, use cellblock lab, or install the cellblock Python package beside "
        "Jupyter, which then "
        "uses cellblock.jupyter.WebSocketConnection, or "
        "give nbclient cellblock.jupyter.KernelManager.",
        message->type.len < 64 ? (int)message->type.len : 64, message->type.data, framed->len,
        framed->binary ? "binary buffers" : "more than 10 MiB");

    if (message->channel == CHANNEL_SHELL || message->channel == CHANNEL_CONTROL) {
        compose_failure(author, message->channel, message->parts[PART_PARENT], "ReplyLost", why,
                        deliver, context);
        return;
    }

    AUTO_MESSAGE struct message *notice =
        compose_notice(author, message->parts[PART_PARENT], "%s", why);
    deliver(notice, context);
}
