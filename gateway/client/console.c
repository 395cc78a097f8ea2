#include "gateway/client/console.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "protocol/base/fd.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/utf8.h"
#include "protocol/nbformat/output.h"
#include "protocol/nbformat/widgets.h"

/* `character` is one character's bytes, or none where the text is not UTF-8. */
static bool is_control(struct bytes character)
{
    const unsigned char *at = (const unsigned char *)character.data;

    return character.len == 0 || at[0] < ' ' || at[0] == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0);
}

/* The length of a sequence that sets colours, moves the cursor nearby or erases a line; or 0. */
static size_t harmless_sequence_len(struct bytes text)
{
    size_t len = strlen("\033[");

    if (!bytes_starts_with(text, "\033["))
        return 0;
    while (len < text.len && text.data[len] >= '0' && text.data[len] <= ';')
        len++;
    return len < text.len && text.data[len] && strchr("mABCDGK", text.data[len]) ? len + 1 : 0;
}

/* A sequence that is split between two calls loses its ESC, so pieces never add up to one. */
void console_filter(struct bytes text, struct buffer *out)
{
    while (text.len > 0) {
        size_t sequence_len = harmless_sequence_len(text);
        struct bytes next = bytes_slice(text, 0, sequence_len ? sequence_len : utf8_char_len(text));

        if (sequence_len || !is_control(next) || (text.data[0] && strchr("\b\t\n\r", text.data[0])))
            buffer_append(out, next);
        text = bytes_slice(text, next.len > 0 ? next.len : 1, text.len);
    }
}

bool console_write(int fd, struct bytes text, struct error *err)
{
    AUTO_BUFFER struct buffer filtered = {0};

    if (isatty(fd)) {
        console_filter(text, &filtered);
        text = buffer_bytes(&filtered);
    }
    return fd_write_all(fd, text, err) ||
           error_wrap(err, fd == STDOUT_FILENO ? "standard output" : "standard error");
}

/* A progress bar that is a widget belongs on standard error, where it would be as text. */
static bool is_widget_display(struct bytes output)
{
    struct bytes bundle = json_raw_member(output, "data");

    return json_raw_says(json_raw_member(output, "output_type"), "display_data") &&
           json_raw_member(bundle, WIDGET_VIEW_TYPE).len > 0;
}

bool console_show_output(int fd, struct bytes output, struct error *err)
{
    struct bytes type = json_raw_member(output, "output_type");
    bool is_trouble =
        json_raw_says(type, "error") || json_raw_says(json_raw_member(output, "name"), "stderr");
    AUTO_BUFFER struct buffer text = {0};

    if (json_raw_says(type, "stream")) {
        json_raw_decode(json_raw_member(output, "text"), &text);
    } else {
        output_render(output, &text);
        buffer_end_line(&text);
    }
    return console_write(is_trouble || is_widget_display(output) ? STDERR_FILENO : fd,
                         buffer_bytes(&text), err);
}

void console_say(const char *format, ...)
{
    AUTO_BUFFER struct buffer line = {0};
    char message[4096];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    buffer_format(&line, "cellblock: %s\n", message);
    console_write(STDERR_FILENO, buffer_bytes(&line), &(struct error){0});
}

char *console_excerpt(struct bytes text, size_t max_characters)
{
    AUTO_BUFFER struct buffer excerpt = {0};

    buffer_add(&excerpt, "");
    for (size_t count = 0; text.len > 0 && count < max_characters;) {
        struct bytes next = bytes_slice(text, 0, utf8_char_len(text));

        if (count > 0 && bytes_is(next, "\n"))
            break;
        if (!is_control(next) && (count > 0 || !bytes_is(next, " "))) {
            buffer_append(&excerpt, next);
            count++;
        }
        text = bytes_slice(text, next.len > 0 ? next.len : 1, text.len);
    }
    return buffer_take(&excerpt);
}
