#include "protocol/base/json_check.h"

#include <ctype.h>
#include <stdint.h>

#include "protocol/base/utf8.h"

struct checker {
    struct bytes text;
    size_t at;
    size_t depth;
    char closers[JSON_CHECK_MAX_DEPTH];
};

static int peek(const struct checker *c)
{
    return c->at < c->text.len ? (unsigned char)c->text.data[c->at] : -1;
}

static struct bytes rest(const struct checker *c)
{
    return bytes_slice(c->text, c->at, c->text.len);
}

static bool accept(struct checker *c, int byte)
{
    bool found = peek(c) == byte;

    c->at += found;
    return found;
}

static bool accept_word(struct checker *c, const char *word)
{
    bool found = bytes_starts_with(rest(c), word);

    c->at += found ? strlen(word) : 0;
    return found;
}

static void skip_space(struct checker *c)
{
    while (accept(c, ' ') || accept(c, '\n') || accept(c, '\r') || accept(c, '\t')) {
    }
}

static bool digits(struct checker *c)
{
    size_t start = c->at;

    while (isdigit(peek(c)))
        c->at++;
    return c->at > start;
}

static bool number(struct checker *c)
{
    accept(c, '-');
    if (!accept(c, '0') && !digits(c))
        return false;
    if (accept(c, '.') && !digits(c))
        return false;
    if (!accept(c, 'e') && !accept(c, 'E'))
        return true;
    if (!accept(c, '+'))
        accept(c, '-');
    return digits(c);
}

/* Most of a large message is base64 or plain text, so pass over it eight bytes at a time. Each
 * subtraction sets the top bit of a byte that was below the amount taken from it. */
static void skip_plain_text(struct checker *c)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t word;

    for (; c->text.len - c->at >= sizeof(word); c->at += sizeof(word)) {
        memcpy(&word, c->text.data + c->at, sizeof(word));

        uint64_t quotes = (word ^ (ones * '"')) - ones;
        uint64_t backslashes = (word ^ (ones * '\\')) - ones;
        uint64_t controls = word - ones * ' ';

        if ((word | quotes | backslashes | controls) & (ones * 0x80))
            return;
    }
}

static bool escape(struct checker *c)
{
    if (!accept(c, 'u'))
        return peek(c) > 0 && strchr("\"\\/bfnrt", peek(c)) && accept(c, peek(c));
    for (int i = 0; i < 4; i++) {
        if (!isxdigit(peek(c)))
            return false;
        c->at++;
    }
    return true;
}

static bool string(struct checker *c)
{
    if (!accept(c, '"'))
        return false;
    for (;;) {
        skip_plain_text(c);
        while (peek(c) >= ' ' && peek(c) < 0x80 && peek(c) != '"' && peek(c) != '\\')
            c->at++;
        if (accept(c, '"'))
            return true;
        if (accept(c, '\\')) {
            if (!escape(c))
                return false;
            continue;
        }

        size_t len = utf8_char_len(rest(c));
        if (len < 2)
            return false;
        c->at += len;
    }
}

static bool scalar(struct checker *c)
{
    if (peek(c) == '"')
        return string(c);
    if (isalpha(peek(c)))
        return accept_word(c, "true") || accept_word(c, "false") || accept_word(c, "null");
    return number(c);
}

/* Within an object, each value comes after a key. */
static bool key_if_needed(struct checker *c)
{
    if (c->closers[c->depth - 1] != '}')
        return true;
    skip_space(c);
    if (!string(c))
        return false;
    skip_space(c);
    return accept(c, ':');
}

/* Opens containers until it has passed a scalar or stands before the end of an empty one. */
static bool descend(struct checker *c)
{
    for (skip_space(c); peek(c) == '{' || peek(c) == '['; skip_space(c)) {
        if (c->depth == JSON_CHECK_MAX_DEPTH)
            return false;
        c->closers[c->depth++] = peek(c) == '{' ? '}' : ']';
        c->at++;
        skip_space(c);
        if (peek(c) == c->closers[c->depth - 1])
            return true;
        if (!key_if_needed(c))
            return false;
    }
    return scalar(c);
}

bool json_check_object(struct bytes text)
{
    struct checker c; /* not zeroed: `closers` is large, and written before it is read */

    c.text = text;
    c.at = c.depth = 0;
    skip_space(&c);
    if (peek(&c) != '{')
        return false;

    while (descend(&c)) {
        for (skip_space(&c); c.depth > 0 && accept(&c, c.closers[c.depth - 1]); skip_space(&c))
            c.depth--;
        if (c.depth == 0)
            return c.at == text.len;
        if (!accept(&c, ',') || !key_if_needed(&c))
            return false;
    }
    return false;
}

static size_t non_finite_len(struct bytes text)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};

    for (size_t i = 0; i < ARRAY_LEN(words); i++) {
        if (bytes_starts_with(text, words[i]))
            return strlen(words[i]);
    }
    return 0;
}

bool json_check_mend(struct bytes text, struct buffer *out)
{
    size_t start = out->len;
    size_t copied = 0;
    bool in_string = false;
    bool escaped = false;

    for (size_t at = 0; at < text.len;) {
        struct bytes tail = bytes_slice(text, at, text.len);
        size_t len = utf8_char_len(tail);
        size_t fault = in_string ? len == 0 : non_finite_len(tail);

        if (fault > 0) {
            buffer_append(out, bytes_slice(text, copied, at));
            buffer_add(out, in_string ? UTF8_REPLACEMENT : "null");
            copied = at + fault;
            len = fault;
        }
        in_string ^= tail.data[0] == '"' && !escaped;
        escaped = tail.data[0] == '\\' && !escaped;
        at += len > 0 ? len : 1;
    }
    buffer_append(out, bytes_slice(text, copied, text.len));
    return json_check_object(bytes_slice(buffer_bytes(out), start, out->len));
}
