#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

/* One-shot timers on a clock that stands still while the session is paused. */
struct deadlines;
struct deadline;

struct deadlines *deadlines_new(struct event_base *loop);
void deadlines_set_paused(struct deadlines *deadlines, bool paused);

/* These are as in protocol/base/timer.h. */
struct deadline *deadline_new(struct deadlines *deadlines, void (*expired)(void *context),
                              void *context);
void deadline_free(struct deadline *deadline);
void deadline_start(struct deadline *deadline, int64_t delay_ms);
void deadline_stop(struct deadline *deadline);
