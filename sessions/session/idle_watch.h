#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

/* Tells when a session has gone for idle_s with no client using it and nothing working in its jail.
 * Work is the use of over 1% of a core, a new process, or a write to a file. */
struct idle_watch;
struct limiter;

struct idle_handlers {
    bool (*is_in_use)(void *context);
    void (*on_work)(void *context); /* something in the jail has been working */
    void (*on_idle)(void *context); /* may free the watch */
};

/* `limiter` and `handlers` must outlive it. */
struct idle_watch *idle_watch_new(struct event_base *loop, struct limiter *limiter, double idle_s,
                                  const struct idle_handlers *handlers, void *context);
void idle_watch_free(struct idle_watch *watch);

/* Starts the idle time again. Accepts NULL. */
void idle_watch_touch(struct idle_watch *watch);

/* The same, but until the next use or work a sixtieth of idle_s is enough. Accepts NULL. */
void idle_watch_shorten(struct idle_watch *watch);
