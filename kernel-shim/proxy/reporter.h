#pragma once

#include <event2/event.h>

#include "protocol/egress/control.h"

/* Sends events to the gateway, within the allowance of control.h and without ever waiting. It
 * queues nothing: what it owes is one serial and one count. */
struct proxy_reporter;

/* `socket` is borrowed, and must not block. It lives as long as the process. */
struct proxy_reporter *proxy_reporter_new(struct event_base *base, int socket);

void proxy_reporter_decision(struct proxy_reporter *reporter, const struct egress_event *decision);
void proxy_reporter_applied(struct proxy_reporter *reporter, int64_t serial);

/* Sends what is owed now. False if the socket is too full for it. */
bool proxy_reporter_flush(struct proxy_reporter *reporter);
