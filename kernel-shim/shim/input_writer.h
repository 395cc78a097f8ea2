#pragma once

#include <event2/event.h>

#include "protocol/base/bytes.h"

/* Writes a command's input as fast as the command reads it. */
struct input_writer;

/* `on_taken` accounts for every byte that is added, once it has been written or dropped. */
struct input_writer *input_writer_new(struct event_base *loop,
                                      void (*on_taken)(size_t len, void *context), void *context);
void input_writer_free(struct input_writer *writer);

/* Takes over `fd`, which must not block. Until then, what is added waits. */
void input_writer_open(struct input_writer *writer, int fd);

/* More than CONTROL_MAX_INPUT_BYTES waiting ends the input, which is better than a hole in it. */
void input_writer_add(struct input_writer *writer, struct bytes bytes);

/* Closes the descriptor once all has been written. */
void input_writer_finish(struct input_writer *writer);

/* Closes it now. */
void input_writer_abandon(struct input_writer *writer);
