#include "protocol/base/json_raw.h"

#include <errno.h>
#include <stdlib.h>

#include "protocol/base/utf8.h"

static const char escape_letters[] = "\"\\bfnrt";
static const char escaped_bytes[] = "\"\\\b\f\n\r\t";

/* In valid JSON, only white space is this low. Every relayed message passes here several times. */
static bool is_space(char byte)
{
    return (unsigned char)byte <= ' ';
}

/* Passes over white space and `separator`. */
static size_t skip(struct bytes text, size_t at, char separator)
{
    while (at < text.len && (is_space(text.data[at]) || text.data[at] == separator))
        at++;
    return at;
}

static bool ends_scalar(char byte)
{
    return byte == ',' || byte == ']' || byte == '}' || is_space(byte);
}

/* `at` is the opening quote. The closing one follows an even number of backslashes. */
static size_t string_end(struct bytes text, size_t at)
{
    for (;;) {
        const char *quote = memchr(text.data + at + 1, '"', text.len - at - 1);
        size_t backslashes = 0;

        at = (size_t)(quote - text.data);
        while (text.data[at - 1 - backslashes] == '\\')
            backslashes++;
        if (backslashes % 2 == 0)
            return at + 1;
    }
}

static size_t value_end(struct bytes text, size_t at)
{
    if (text.data[at] == '"')
        return string_end(text, at);
    if (text.data[at] != '{' && text.data[at] != '[') {
        while (!ends_scalar(text.data[at]))
            at++;
        return at;
    }

    size_t depth = 0;
    do {
        char byte = text.data[at];

        depth += byte == '{' || byte == '[';
        depth -= byte == '}' || byte == ']';
        at = byte == '"' ? string_end(text, at) : at + 1;
    } while (depth > 0);
    return at;
}

static bool starts_with(struct bytes value, char byte)
{
    size_t at = skip(value, 0, ' ');

    return at < value.len && value.data[at] == byte;
}

bool json_raw_is_object(struct bytes value)
{
    return starts_with(value, '{');
}

bool json_raw_is_array(struct bytes value)
{
    return starts_with(value, '[');
}

bool json_raw_is_string(struct bytes value)
{
    return value.len > 0 && value.data[0] == '"';
}

static struct bytes take_value(struct json_raw_cursor *cursor)
{
    size_t start = skip(cursor->container, cursor->at, ':');

    cursor->at = value_end(cursor->container, start);
    return bytes_slice(cursor->container, start, cursor->at);
}

bool json_raw_next(struct json_raw_cursor *cursor)
{
    struct bytes text = cursor->container;
    bool in_object = json_raw_is_object(text);

    if (!in_object && !json_raw_is_array(text))
        return false;
    if (cursor->at == 0)
        cursor->at = skip(text, 0, ' ') + 1;
    cursor->at = skip(text, cursor->at, ',');
    if (text.data[cursor->at] == '}' || text.data[cursor->at] == ']')
        return false;
    if (in_object)
        cursor->key = take_value(cursor);
    cursor->value = take_value(cursor);
    return true;
}

struct bytes json_raw_member(struct bytes object, const char *key)
{
    struct json_raw_cursor cursor = {.container = object};
    struct bytes found = BYTES("");

    while (json_raw_next(&cursor)) {
        if (json_raw_says(cursor.key, key))
            found = cursor.value;
    }
    return found;
}

struct bytes json_raw_inside(struct bytes value)
{
    return json_raw_is_string(value) ? bytes_slice(value, 1, value.len - 1) : BYTES("");
}

bool json_raw_says(struct bytes value, const char *text)
{
    enum {
        LONGEST_ESCAPE = 6
    };
    struct bytes inside = json_raw_inside(value);

    if (!json_raw_is_string(value) || inside.len > LONGEST_ESCAPE * strlen(text))
        return false;
    if (!memchr(inside.data, '\\', inside.len))
        return bytes_is(inside, text);

    AUTO_BUFFER struct buffer decoded = {0};
    json_raw_decode(value, &decoded);
    return bytes_is(buffer_bytes(&decoded), text);
}

static unsigned code_unit(struct bytes escape)
{
    char digits[5] = {0};

    memcpy(digits, escape.data + 2, 4);
    return (unsigned)strtoul(digits, NULL, 16);
}

static void add_code_point(struct buffer *out, unsigned code)
{
    static const unsigned char leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    size_t len = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    char encoded[4];

    for (size_t i = len - 1; i > 0; i--, code >>= 6)
        encoded[i] = (char)(0x80 | (code & 0x3f));
    encoded[0] = (char)(leads[len - 1] | code);
    buffer_append(out, (struct bytes){encoded, len});
}

/* Decodes the escape that starts `text`, and returns its length. */
static size_t decode_escape(struct bytes text, struct buffer *out)
{
    if (text.data[1] != 'u') {
        const char *letter = strchr(escape_letters, text.data[1]);

        add_code_point(out, letter ? (unsigned)escaped_bytes[letter - escape_letters] : '/');
        return 2;
    }

    unsigned high = code_unit(text);
    struct bytes next = bytes_slice(text, 6, text.len);
    unsigned low = bytes_starts_with(next, "\\u") ? code_unit(next) : 0;

    if ((high & 0xfc00) == 0xd800 && (low & 0xfc00) == 0xdc00) {
        add_code_point(out, 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff));
        return 12;
    }
    add_code_point(out, (high & 0xf800) == 0xd800 ? 0xfffd : high);
    return 6;
}

void json_raw_decode(struct bytes value, struct buffer *out)
{
    struct bytes text = json_raw_inside(value);

    for (size_t at = 0; at < text.len;) {
        const char *backslash = memchr(text.data + at, '\\', text.len - at);
        size_t end = backslash ? (size_t)(backslash - text.data) : text.len;

        buffer_append(out, bytes_slice(text, at, end));
        at = backslash ? end + decode_escape(bytes_slice(text, end, text.len), out) : end;
    }
}

bool json_raw_integer(struct bytes value, int64_t *out)
{
    char text[24] = {0};
    char *end = NULL;

    if (value.len == 0 || value.len >= sizeof(text))
        return false;
    memcpy(text, value.data, value.len);
    errno = 0;

    int64_t number = strtoll(text, &end, 10);
    if (errno != 0 || *end != '\0')
        return false;
    *out = number;
    return true;
}

static void add_escape(struct buffer *out, unsigned char byte)
{
    static const char hex[] = "0123456789abcdef";
    const char *known = byte ? strchr(escaped_bytes, byte) : NULL;

    if (known)
        buffer_append(out,
                      (struct bytes){(char[]){'\\', escape_letters[known - escaped_bytes]}, 2});
    else if (byte < ' ')
        buffer_append(
            out, (struct bytes){(char[]){'\\', 'u', '0', '0', hex[byte / 16], hex[byte % 16]}, 6});
    else
        buffer_add(out, UTF8_REPLACEMENT);
}

void json_raw_add_string(struct buffer *out, struct bytes text)
{
    size_t copied = 0;

    buffer_add(out, "\"");
    for (size_t at = 0; at < text.len;) {
        unsigned char byte = (unsigned char)text.data[at];
        size_t len = byte < 0x80 ? 1 : utf8_char_len(bytes_slice(text, at, text.len));

        if (len > 0 && byte >= ' ' && byte != '"' && byte != '\\') {
            at += len;
            continue;
        }
        buffer_append(out, bytes_slice(text, copied, at));
        add_escape(out, byte);
        copied = ++at;
    }
    buffer_append(out, bytes_slice(text, copied, text.len));
    buffer_add(out, "\"");
}
