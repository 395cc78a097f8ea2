#include "protocol/nbformat/python_value.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/members.h"

#define DIGITS "0123456789"
#define MOST_UNSIGNED "340282366920938463463374607431768211455"
#define MOST_NEGATIVE "170141183460469231731687303715884105728"

enum {
    MAX_DEPTH = 32,
    DECIMAL_DIGITS = 38,
    SAFE_DOUBLE_DIGITS = 15,
    MOST_DOUBLE_DIGITS = 17,
};

/* What JSON has no form for. Python checks the text. */
static const struct kind {
    const char *key;
    const char *maker;
} kinds[] = {
    {"$double", "(0.0).__class__"},
    {"$date", "__import__(\"datetime\").date.fromisoformat"},
    {"$time", "__import__(\"datetime\").time.fromisoformat"},
    {"$timestamp", "__import__(\"datetime\").datetime.fromisoformat"},
    {"$uuid", "__import__(\"uuid\").UUID"},
    {"$blob", "(lambda text: __import__(\"base64\").b64decode(text, validate=True))"},
};

void python_value_add_text(struct buffer *out, struct bytes text, int quotes)
{
    size_t plain_from = 0;

    for (size_t i = 0; i < text.len; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        bool may_close = quotes == 1 || i + 1 == text.len || text.data[i + 1] == '"';
        bool is_control = byte < ' ' && (quotes == 1 || (byte != '\n' && byte != '\t'));

        if (!is_control && byte != '\\' && (byte != '"' || !may_close))
            continue;
        buffer_append(out, bytes_slice(text, plain_from, i));
        if (is_control)
            buffer_format(out, "\\x%02x", byte);
        else
            buffer_format(out, "\\%c", byte);
        plain_from = i + 1;
    }
    buffer_append(out, bytes_slice(text, plain_from, text.len));
}

static void add_string(struct buffer *out, struct bytes json)
{
    AUTO_BUFFER struct buffer text = {0};

    json_raw_decode(json, &text);
    buffer_add(out, "\"");
    python_value_add_text(out, buffer_bytes(&text), 1);
    buffer_add(out, "\"");
}

static bool refuse(const char *number, const char *why, struct error *err)
{
    return error_set(err, ERROR_INVALID, "%.80s %s", number, why);
}

/* Only plain digits: DuckDB 1.5 binds Decimal("1E+3") as 1.000, and a wider one as a double. */
static bool add_decimal(struct buffer *out, const char *number, struct error *err)
{
    const char *digits = number + (*number == '-');
    size_t whole = strspn(digits, DIGITS);
    size_t fraction = digits[whole] == '.' ? strspn(digits + whole + 1, DIGITS) : 0;

    if (whole == 0 || digits[whole + fraction + (fraction > 0)] != '\0')
        return refuse(number, "is not a decimal in plain digits, such as -12.50", err);
    if (whole + fraction > DECIMAL_DIGITS)
        return refuse(number, "has more than the 38 digits that a DECIMAL holds", err);
    buffer_format(out, "__import__(\"decimal\").Decimal(\"%s\")", number);
    return true;
}

/* Whether it has the 16 or 17 digits with which a program writes out a double. */
static bool is_written_double(const char *number)
{
    const char *digits = number + strspn(number, "-0.");
    int count = (int)strlen(digits) - (strchr(digits, '.') != NULL);
    char written[64];

    if (count <= SAFE_DOUBLE_DIGITS || count > MOST_DOUBLE_DIGITS ||
        number[strlen(number) - 1] == '0')
        return false;
    snprintf(written, sizeof(written), "%.*g", count, strtod(number, NULL));
    return strcmp(written, number) == 0;
}

static bool add_number(struct buffer *out, struct bytes json, struct error *err)
{
    AUTO_FREE char *number = alloc_substring(json.data, json.len);
    const char *most = *number == '-' ? MOST_NEGATIVE : MOST_UNSIGNED;
    const char *digits = number + (*number == '-');

    if (!strpbrk(number, ".eE")) {
        if (strlen(digits) > strlen(most) ||
            (strlen(digits) == strlen(most) && strcmp(digits, most) > 0))
            return refuse(number, "is past 128 bits; send a string, and cast that to BIGNUM", err);
    } else if (!strpbrk(number, "eE") && !is_written_double(number)) {
        return add_decimal(out, number, err);
    } else if (isinf(strtod(number, NULL))) {
        return refuse(number, "is too large for a DOUBLE", err);
    }
    buffer_add(out, number);
    return true;
}

static bool add_typed(struct buffer *out, const struct json_raw_cursor *member, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    json_raw_decode(member->value, &text);
    if (!json_raw_is_string(member->value))
        return error_set(err, ERROR_INVALID, "%.*s takes a string", members_quote_len(member->key),
                         member->key.data);
    if (json_raw_says(member->key, "$decimal"))
        return add_decimal(out, buffer_bytes(&text).data, err);
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
        if (!json_raw_says(member->key, kinds[i].key))
            continue;
        buffer_format(out, "%s(", kinds[i].maker);
        add_string(out, member->value);
        buffer_add(out, ")");
        return true;
    }
    return error_set(err, ERROR_INVALID,
                     "%.*s is none of $decimal, $double, $date, $time, $timestamp, $uuid and $blob",
                     members_quote_len(member->key), member->key.data);
}

static bool is_typed(struct bytes json, struct json_raw_cursor *member)
{
    *member = (struct json_raw_cursor){.container = json};
    return json_raw_is_object(json) && json_raw_next(member) &&
           bytes_starts_with(json_raw_inside(member->key), "$") && members_length(json) == 1;
}

/* NOLINTNEXTLINE(misc-no-recursion): python_value_add bounds the depth. */
static bool add_value(struct buffer *out, struct bytes json, bool is_top, struct error *err)
{
    struct json_raw_cursor each;
    bool is_object = json_raw_is_object(json);

    if (!is_top && is_typed(json, &each))
        return add_typed(out, &each, err);
    if (is_object || json_raw_is_array(json)) {
        const char *separator = "";

        buffer_add(out, is_object ? "{" : "[");
        for (each = (struct json_raw_cursor){.container = json}; json_raw_next(&each);) {
            buffer_add(out, separator);
            separator = ", ";
            if (is_object) {
                add_string(out, each.key);
                buffer_add(out, ": ");
            }
            if (!add_value(out, each.value, false, err))
                return false;
        }
        buffer_add(out, is_object ? "}" : "]");
    } else if (json_raw_is_string(json)) {
        add_string(out, json);
    } else if (bytes_is(json, "null")) {
        buffer_add(out, "None");
    } else if (bytes_is(json, "true") || bytes_is(json, "false")) {
        buffer_add(out, bytes_is(json, "true") ? "True" : "False");
    } else {
        return add_number(out, json, err);
    }
    return true;
}

bool python_value_add(struct buffer *out, struct bytes json, struct error *err)
{
    if (members_nest_deeper(json, MAX_DEPTH))
        return error_set(err, ERROR_INVALID, "they nest more than %d deep", MAX_DEPTH);
    return add_value(out, json, true, err);
}
