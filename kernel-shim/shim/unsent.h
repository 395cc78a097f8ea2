#pragma once

#include <event2/event.h>

#include "kernel-shim/shim/requests.h"

/* Publishes text that a warm kernel has flushed and cannot send. The kernel writes copies to its
 * standard output (cellblock_seed/output.py), as "\x1eKIND N STREAM:PARENT\nTEXT\x1e". N is the
 * count that ends a message's id, and KIND is one of these:
 *
 *   sent  Message N, which is lost if the kernel dies before ZeroMQ's thread has run.
 *   held  All that it holds back in a flood of flushes, after message N. If C code keeps the kernel
 *         from sending it, it is published from here, and later left out of the kernel's message.
 */
struct unsent;

struct unsent *unsent_new(struct event_base *loop, const struct author *author,
                          struct requests *requests);
void unsent_free(struct unsent *unsent);

/* Returns whether one read of the kernel's standard output held any. */
bool unsent_take_copies(struct unsent *unsent, struct bytes output);

/* As requests_relay, for each message from the kernel. */
void unsent_relay(struct unsent *unsent, struct message *message);

/* For a kernel that has ended, after the last of its messages. */
void unsent_finish(struct unsent *unsent);
