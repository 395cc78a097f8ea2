#pragma once

#include "gateway/server/router.h"
#include "sessions/session/session.h"

/* A request that is answered when a session's new network rules are in force. */

/* Must answer the request. `network` is borrowed, and is what this request made of the rules. */
typedef void network_wait_answer(struct http_request *request, json_t *network);

/* `wish` is as for session_set_network. */
bool network_wait_start(const struct call *call, struct session *session, json_t *wish,
                        network_wait_answer *answer, struct error *err);
