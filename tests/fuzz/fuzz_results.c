/* Whatever a kernel displays, and whatever its widgets say, a model must get valid text with no
 * escape code and no carriage return. Each line of the input is a message's type and content. */

#include <assert.h>
#include <stdint.h>

#include "protocol/base/json_check.h"
#include "protocol/base/utf8.h"
#include "protocol/jupyter/compose.h"
#include "protocol/nbformat/output.h"
#include "protocol/nbformat/widgets.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_text(const struct message *message)
{
    AUTO_BUFFER struct buffer output = {0};
    AUTO_BUFFER struct buffer shown = {0};

    output_write_one(BYTES("display_data"), message->parts[PART_CONTENT], &output);
    output_render(buffer_bytes(&output), &shown);

    struct bytes text = buffer_bytes(&shown);
    assert(utf8_is_valid(text) && strcspn(text.data, "\033\r") == text.len);
}

static void take_line(struct widgets **widgets, struct bytes line)
{
    static const char *const types[] = {"display_data", "comm_open", "comm_msg", "comm_close"};
    struct bytes content = bytes_slice(line, line.len > 0, line.len);

    if (!json_check_object(content))
        return;

    AUTO_MESSAGE struct message *message =
        compose_message(&(struct author){0}, CHANNEL_IOPUB,
                        types[(uint8_t)line.data[0] % ARRAY_LEN(types)], BYTES("{}"), content);
    AUTO_MESSAGE struct message *shown = widgets_follow(widgets, message);

    check_text(shown);
    for (struct message *update; (update = widgets_next_update(*widgets)); message_release(update))
        check_text(update);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    struct widgets *widgets = NULL;

    for (size_t start = 0, end = 0; end <= size; end++) {
        if (end == size || data[end] == '\n') {
            take_line(&widgets, bytes_slice(input, start, end));
            start = end + 1;
        }
    }
    widgets_free(widgets);
    return 0;
}
