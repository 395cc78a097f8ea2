#pragma once

#include <event2/event.h>

#include "protocol/base/bytes.h"

/* Writes a command's input as fast as the command reads it. */
struct feed;

/* `on_taken` accounts for every byte that is added, once it has been written or dropped. */
struct feed *feed_new(struct event_base *loop, void (*on_taken)(size_t len, void *context),
                      void *context);
void feed_free(struct feed *feed);

/* Takes over `fd`, which must not block. Until then, what is added waits. */
void feed_open(struct feed *feed, int fd);

/* More than CONTROL_MAX_INPUT_BYTES waiting ends the input, which is better than a hole in it. */
void feed_add(struct feed *feed, struct bytes bytes);

/* Closes the descriptor once all has been written. */
void feed_finish(struct feed *feed);

/* Closes it now. */
void feed_abandon(struct feed *feed);
