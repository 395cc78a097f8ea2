#pragma once

#include "gateway/http/request.h"
#include "sessions/commands/public.h"

/* Joins a WebSocket to a command's terminal. The client first gets the output that is kept. */

/* How a protocol words what passes. With no members, messages are the terminal's own bytes. */
struct terminal_protocol {
    const char *greeting; /* the first message, and the last */
    const char *farewell;

    /* Appends the text message for some output, which ends on a whole character. */
    void (*wrap)(struct bytes output, struct buffer *message);

    /* Appends what a client's message types. It may also resize the terminal. */
    void (*unwrap)(struct bytes message, struct command *command, struct buffer *typed);
};

/* Answers the request either way. `protocol` is static. */
void terminal_socket_attach(struct event_base *loop, struct http_request *upgrade,
                            struct command *command, const struct terminal_protocol *protocol,
                            int64_t ping_interval_ms);
