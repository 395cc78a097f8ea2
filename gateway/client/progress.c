#include "gateway/client/progress.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "gateway/client/console.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"

#define ERASE_LINE "\r\033[K"

/* The terminal then cuts a line that wide characters have made too long. */
#define WITHOUT_WRAPPING(text) "\033[?7l" text "\033[?7h"

enum {
    BAR_COLUMNS = 20,
    REDRAW_MS = 500
};

static size_t terminal_columns(void)
{
    struct winsize size;

    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

static void draw(struct progress *progress)
{
    size_t filled = progress->total > 0 ? BAR_COLUMNS * progress->done / progress->total : 0;
    size_t columns = terminal_columns();
    AUTO_BUFFER struct buffer head = {0};

    progress->drawn_ms = clock_now_ms();
    buffer_add(&head, "[");
    for (size_t i = 0; i < BAR_COLUMNS; i++)
        buffer_add(&head, i < filled ? "#" : ".");
    buffer_format(&head, "] %zu/%zu %3llds  ", progress->done, progress->total,
                  (long long)(progress->drawn_ms - progress->since_ms) / 1000);

    AUTO_FREE char *tail =
        console_excerpt(progress->doing, columns > head.len ? columns - head.len - 1 : 0);
    fprintf(stderr, ERASE_LINE WITHOUT_WRAPPING("%s%s"), head.data, tail);
}

void progress_begin(struct progress *progress, struct bytes doing)
{
    progress->doing = doing;
    progress->since_ms = clock_now_ms();
    if (progress->is_shown)
        draw(progress);
}

void progress_tick(struct progress *progress)
{
    if (progress->is_shown && clock_now_ms() - progress->drawn_ms >= REDRAW_MS)
        draw(progress);
}

void progress_erase(struct progress *progress)
{
    if (progress->drawn_ms)
        fputs(ERASE_LINE, stderr);
    progress->drawn_ms = 0;
}
