#pragma once

#include "protocol/jupyter/message.h"

/* Jupyter messages on a WebSocket. The v1 protocol is a message's packed form. The legacy one is
 * a JSON object in a text frame or, when there are buffers, behind a table of offsets. */

#define FRAMING_V1_PROTOCOL "v1.kernel.websocket.jupyter.org"

enum framing {
    FRAMING_LEGACY,
    FRAMING_V1,
};

/* `*named_channel` says whether the sender named one. If not, it is inferred from the type. */
struct message *framing_decode(enum framing framing, struct bytes frame, bool *named_channel,
                               struct error *err);

/* A frame as a list of pieces, most of which point into the message that it retains. */
struct framed {
    struct message *message;
    char *offsets;
    bool binary;
    size_t len;
    size_t piece_count;
    struct bytes pieces[];
};

struct framed *framing_encode(enum framing framing, struct message *message);
void framed_free(struct framed *framed);
