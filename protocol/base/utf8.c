#include "protocol/base/utf8.h"

size_t utf8_char_len(struct bytes text)
{
    const unsigned char *s = (const unsigned char *)text.data;

    if (text.len == 0)
        return 0;
    if (s[0] < 0x80)
        return 1;
    if (s[0] < 0xc2 || s[0] > 0xf4)
        return 0;

    size_t len = s[0] < 0xe0 ? 2 : s[0] < 0xf0 ? 3 : 4;
    unsigned lowest = s[0] == 0xe0 ? 0xa0 : s[0] == 0xf0 ? 0x90 : 0x80;
    unsigned highest = s[0] == 0xed ? 0x9f : s[0] == 0xf4 ? 0x8f : 0xbf;

    if (text.len < len || s[1] < lowest || s[1] > highest)
        return 0;
    for (size_t i = 2; i < len; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
    }
    return len;
}

bool utf8_is_valid(struct bytes text)
{
    for (size_t at = 0, len = 0; at < text.len; at += len) {
        len = utf8_char_len(bytes_slice(text, at, text.len));
        if (len == 0)
            return false;
    }
    return true;
}

void utf8_mask_invalid(char *text)
{
    struct bytes all = bytes_of(text);

    for (size_t at = 0; at < all.len;) {
        size_t len = utf8_char_len(bytes_slice(all, at, all.len));

        if (len == 0)
            text[at++] = '?';
        at += len;
    }
}

size_t utf8_boundary(struct bytes text, size_t at)
{
    if (at >= text.len)
        return text.len;
    for (int i = 0; i < 3 && at > 0 && (text.data[at] & 0xc0) == 0x80; i++)
        at--;
    return at;
}

size_t utf8_unfinished_len(struct bytes text)
{
    if (text.len == 0)
        return 0;

    size_t start = utf8_boundary(text, text.len - 1);
    unsigned char lead = (unsigned char)text.data[start];
    size_t needed = lead < 0xc2 || lead > 0xf4 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;

    return text.len - start < needed ? text.len - start : 0;
}

struct bytes utf8_skip_mark(struct bytes text)
{
    return bytes_starts_with(text, BYTE_ORDER_MARK)
               ? bytes_slice(text, strlen(BYTE_ORDER_MARK), text.len)
               : text;
}
