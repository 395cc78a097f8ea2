#include "gateway/client/screen_filter.h"

enum {
    BELL = 0x07,
    CANCEL = 0x18,
    ESCAPE = 0x1b,
};

/* U+0080 to U+009F, each of which stands for an escape and a letter. */
static bool starts_with_c1(struct bytes text)
{
    return text.len >= 2 && (unsigned char)text.data[0] == 0xc2 &&
           (unsigned char)text.data[1] < 0xa0;
}

/* A terminal acts on a control in the midst of a sequence, and then goes on with the sequence. */
static void follow_escape(struct screen_filter *filter, unsigned char byte, struct buffer *out)
{
    if (byte < ' ' || byte == 0x7f) {
        buffer_append(out, (struct bytes){(const char *)&byte, 1});
        return;
    }
    filter->state = strchr("]PX^_k", byte) ? SCREEN_STRING : SCREEN_TEXT;
    if (filter->state == SCREEN_TEXT && byte != '\\')
        buffer_format(out, byte < 0x80 ? "\033%c" : "%c", byte);
}

void screen_filter_feed(struct screen_filter *filter, struct bytes text, struct buffer *out)
{
    for (size_t i = 0; i < text.len; i++) {
        unsigned char byte = (unsigned char)text.data[i];

        if (starts_with_c1(bytes_slice(text, i, text.len)))
            i++;
        else if (byte == ESCAPE)
            filter->state = SCREEN_ESCAPE;
        else if (filter->state == SCREEN_ESCAPE)
            follow_escape(filter, byte, out);
        else if (filter->state == SCREEN_TEXT)
            buffer_append(out, bytes_slice(text, i, i + 1));
        else if (byte == BELL || byte == CANCEL ||
                 byte == '\n') /* so that stray bytes hide little */
            filter->state = SCREEN_TEXT;
    }
}
