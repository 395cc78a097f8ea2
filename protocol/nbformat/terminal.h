#pragma once

#include "protocol/base/buffer.h"

enum {
    /* The cursor cannot reach lines further up: they have scrolled off the screen. */
    TERMINAL_ROWS = 100,
};

/* Appends `text` as a terminal of unlimited width would finally show it: carriage returns,
 * backspaces, cursor movement and erasing are carried out; colours, other escape sequences and
 * control characters are dropped. Tabs stay, and every character counts as one column.
 *
 * The result is valid UTF-8. Its size, and the time taken, are linear in the size of `text`. */
void terminal_render(struct bytes text, struct buffer *out);
