#include "sessions/executions/traceback.h"

#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/json_raw.h"
#include "protocol/nbformat/terminal.h"

#define HEADING "Traceback (most recent call last)"

enum {
    MAX_HEADING_BYTES = 512
};

static void render(struct bytes string, struct buffer *out)
{
    AUTO_BUFFER struct buffer coloured = {0};

    json_raw_decode(string, &coloured);
    terminal_render(buffer_bytes(&coloured), out);
}

static bool is_heading(struct bytes string)
{
    AUTO_BUFFER struct buffer text = {0};

    if (string.len <= MAX_HEADING_BYTES)
        render(string, &text);
    return bytes_ends_with(buffer_bytes(&text), HEADING);
}

/* A frame shows some lines of source, and marks one: "----> 2 1 / 0". */
static int64_t marked_line(struct bytes frame)
{
    AUTO_BUFFER struct buffer text = {0};

    render(frame, &text);
    if (!bytes_starts_with(buffer_bytes(&text), "Cell In") &&
        !bytes_starts_with(buffer_bytes(&text), "Input In"))
        return 0;
    for (const char *line = strchr(text.data, '\n'); line; line = strchr(line + 1, '\n')) {
        const char *arrow = line + 1 + strspn(line + 1, "-");

        if (*arrow == '>')
            return MAX(0, strtoll(arrow + 1, NULL, 10));
    }
    return 0;
}

/* Of chained exceptions, only the last has come all the way up, so its first frame is the cell. */
int64_t traceback_cell_line(struct bytes traceback)
{
    struct json_raw_cursor each = {.container = traceback};
    struct bytes frame = BYTES("");

    for (bool follows_heading = false; json_raw_next(&each);) {
        if (follows_heading)
            frame = each.value;
        follows_heading = is_heading(each.value);
    }
    return marked_line(frame);
}
