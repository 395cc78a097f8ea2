#pragma once

#include <event2/event.h>
#include <stdbool.h>

/* Pings a kernel's heartbeat socket. Silence is reported and never punished, because some kernels
 * do not answer while they work. */
struct heartbeat;

struct heartbeat *heartbeat_new(struct event_base *loop, const char *endpoint,
                                void (*on_change)(bool beating, void *context), void *context);
void heartbeat_free(struct heartbeat *heartbeat);

/* A kernel that has had no message for a while is pinged less often. */
void heartbeat_note_use(struct heartbeat *heartbeat);
