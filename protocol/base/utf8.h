#pragma once

#include "protocol/base/bytes.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

#define UTF8_REPLACEMENT "\xef\xbf\xbd"

/* The length of the character that starts `text`, or 0 if none does. Overlong forms, surrogates
 * and values past U+10FFFF are not characters. */
size_t utf8_char_len(struct bytes text);

bool utf8_is_valid(struct bytes text);

/* Overwrites each byte that belongs to no character with '?'. */
void utf8_mask_invalid(char *text);

/* The nearest offset at or before `at` that does not split a character. */
size_t utf8_boundary(struct bytes text, size_t at);

/* How many bytes at the end of `text` begin a character that more bytes could finish: 0 to 3. */
size_t utf8_unfinished_len(struct bytes text);

/* `text` without the byte-order mark that it may start with. */
struct bytes utf8_skip_mark(struct bytes text);
