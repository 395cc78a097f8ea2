#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

/* A one-shot timer. Its callback may restart or free it. */
struct timer;

struct timer *timer_new(struct event_base *loop, void (*expired)(void *context), void *context);
void timer_free(struct timer *timer);

/* Replaces any earlier delay. With 0 it runs after the loop has next polled its descriptors. */
void timer_start(struct timer *timer, int64_t delay_ms);
void timer_stop(struct timer *timer);
bool timer_is_running(const struct timer *timer);
