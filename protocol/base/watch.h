#pragma once

#include <event2/event.h>

/* Calls back whenever a descriptor is ready, or a signal has arrived. The callback may free
 * its watch. */
struct watch;

/* The descriptor stays the caller's, and must outlive the watch. */
struct watch *watch_readable(struct event_base *loop, int fd, void (*ready)(void *context),
                             void *context);
struct watch *watch_writable(struct event_base *loop, int fd, void (*ready)(void *context),
                             void *context);
struct watch *watch_signal(struct event_base *loop, int signal, void (*ready)(void *context),
                           void *context);
void watch_free(struct watch *watch);

void watch_pause(struct watch *watch);
void watch_resume(struct watch *watch);
