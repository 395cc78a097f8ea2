#pragma once

#include "protocol/base/buffer.h"

/* Passes what a full-screen program in a jail writes to the user's terminal, but for control
 * strings. Those are what sets the clipboard, the title or a key, or sends a file. */

/* Starts as {0}. */
struct screen_filter {
    enum {
        SCREEN_TEXT,
        SCREEN_ESCAPE, /* which has not been passed on */
        SCREEN_STRING,
    } state;
};

/* `text` is whole characters of UTF-8. */
void screen_filter_feed(struct screen_filter *filter, struct bytes text, struct buffer *out);
