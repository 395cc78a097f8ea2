#include "gateway/client/literal.h"

#include <ctype.h>

#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "protocol/base/utf8.h"
#include "protocol/nbformat/layout.h"

#define LARGEST_EXACT_DOUBLE ((int64_t)1 << 53)

enum {
    MAX_DEPTH = 32
};

struct brackets {
    const char *open, *close;
};

struct dialect {
    const char *language;
    const char *comment;
    const char *statement[3]; /* before the name, before the value, and after it */
    const char *words[3];     /* for true, false and null */
    struct brackets quotes, list, map, key;
    char name_extra; /* what a name may hold beside letters, digits and '_' */
    bool holds_nul;
    bool has_only_doubles;
    bool is_shell; /* its only containers are lists of words, and '!' recalls history */
};

static const struct dialect dialects[] = {
    {
        .language = "python",
        .comment = "#",
        .statement = {"", " = ", ""},
        .words = {"True", "False", "None"},
        .quotes = {"\"", "\""},
        .list = {"[", "]"},
        .map = {"{", "}"},
        .key = {"", ": "},
        .holds_nul = true,
    },
    {
        .language = "r",
        .comment = "#",
        .statement = {"", " <- ", ""},
        .name_extra = '.',
        .words = {"TRUE", "FALSE", "NULL"},
        .quotes = {"\"", "\""},
        .list = {"list(", ")"},
        .map = {"list(", ")"},
        .key = {"", " = "},
        .has_only_doubles = true,
    },
    {
        .language = "typescript",
        .comment = "//",
        .statement = {"var ", " = ", ";"},
        .name_extra = '$',
        .words = {"true", "false", "null"},
        .quotes = {"\"", "\""},
        .list = {"[", "]"},
        .map = {"{", "}"},
        .key = {"[", "]: "}, /* which makes even "__proto__" an ordinary key */
        .holds_nul = true,
        .has_only_doubles = true,
    },
    {
        .language = "bash",
        .comment = "#",
        .statement = {"", "=", ""},
        .words = {"true", "false", "''"},
        .quotes = {"$'", "'"},
        .list = {"(", ")"},
        .is_shell = true,
    },
};

const struct dialect *literal_dialect(const char *language, struct error *err)
{
    const char *wanted = strcasecmp(language, "javascript") == 0 ? "typescript" : language;

    for (size_t i = 0; i < ARRAY_LEN(dialects); i++) {
        if (strcasecmp(dialects[i].language, wanted) == 0)
            return &dialects[i];
    }
    error_set(err, ERROR_INVALID,
              "parameters are for Python, R, TypeScript, JavaScript and Bash, not \"%s\"; "
              "--env works in any language",
              language);
    return NULL;
}

const char *literal_comment(const struct dialect *dialect)
{
    return dialect->comment;
}

/* IPython splits a cell wherever Python sees a line break, and U+2028 is one. */
static bool is_line_break(struct bytes character)
{
    size_t break_len;

    return layout_line_len(character, &break_len) == 0;
}

static void add_character(const struct dialect *dialect, struct bytes character, struct buffer *out)
{
    const unsigned char *at = (const unsigned char *)character.data;

    if (at[0] == '\\' || at[0] == (unsigned char)dialect->quotes.close[0]) {
        buffer_format(out, "\\%c", at[0]);
    } else if (at[0] == '\n') {
        buffer_add(out, "\\n");
    } else if (at[0] < ' ' || at[0] == 0x7f || (dialect->is_shell && at[0] == '!')) {
        buffer_format(out, "\\u%04x", at[0]);
    } else if (is_line_break(character)) {
        buffer_format(out, "\\u%04x",
                      character.len == 2 ? at[1] : 0x2000U | (unsigned)(at[2] & 0x3f));
    } else {
        buffer_append(out, character);
    }
}

static bool add_string(const struct dialect *dialect, struct bytes value, struct buffer *out,
                       struct error *err)
{
    AUTO_BUFFER struct buffer decoded = {0};

    json_raw_decode(value, &decoded);

    struct bytes text = buffer_bytes(&decoded);
    if (!dialect->holds_nul && strlen(text.data) != text.len)
        return error_set(err, ERROR_INVALID, "a string in this language cannot hold a NUL");
    buffer_add(out, dialect->quotes.open);
    for (size_t len; (len = utf8_char_len(text)) > 0; text = bytes_slice(text, len, text.len))
        add_character(dialect, bytes_slice(text, 0, len), out);
    buffer_add(out, dialect->quotes.close);
    return true;
}

static bool add_number(const struct dialect *dialect, struct bytes value, struct buffer *out,
                       struct error *err)
{
    bool is_whole = true;
    int64_t whole;

    for (size_t i = 0; i < value.len; i++)
        is_whole &= !strchr(".eE", value.data[i]);
    if (dialect->has_only_doubles && is_whole &&
        (!json_raw_integer(value, &whole) || whole > LARGEST_EXACT_DOUBLE ||
         whole < -LARGEST_EXACT_DOUBLE)) {
        return error_set(err, ERROR_INVALID,
                         "this language would round %.*s; pass it as a string, with -r",
                         members_quote_len(value), value.data);
    }
    buffer_append(out, value);
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool add_value(const struct dialect *dialect, struct bytes value, struct buffer *out,
                      struct error *err)
{
    static const char *const words[] = {"true", "false", "null"};
    const struct brackets *brackets = json_raw_is_array(value) ? &dialect->list : &dialect->map;
    struct json_raw_cursor each = {.container = value};

    for (size_t i = 0; i < ARRAY_LEN(words); i++) {
        if (bytes_is(value, words[i])) {
            buffer_add(out, dialect->words[i]);
            return true;
        }
    }
    if (json_raw_is_string(value))
        return add_string(dialect, value, out, err);
    if (!json_raw_is_array(value) && !json_raw_is_object(value))
        return add_number(dialect, value, out, err);

    buffer_add(out, brackets->open);
    for (bool is_first = true; json_raw_next(&each); is_first = false) {
        buffer_add(out, is_first ? "" : dialect->is_shell ? " " : ", ");
        if (each.key.len > 0) {
            buffer_add(out, dialect->key.open);
            if (!add_string(dialect, each.key, out, err))
                return false;
            buffer_add(out, dialect->key.close);
        }
        if (!add_value(dialect, each.value, out, err))
            return false;
    }
    buffer_add(out, brackets->close);
    return true;
}

/* Which letters beyond ASCII a name may hold is for the kernel to say; a shell takes none. */
static bool is_name(const struct dialect *dialect, struct bytes name)
{
    if (name.len == 0 || isdigit((unsigned char)name.data[0]))
        return false;
    for (size_t len; (len = utf8_char_len(name)) > 0; name = bytes_slice(name, len, name.len)) {
        unsigned char first = (unsigned char)name.data[0];

        if (len > 1 ? dialect->is_shell || is_line_break(bytes_slice(name, 0, len))
                    : !isalnum(first) && first != '_' &&
                          !(first && name.data[0] == dialect->name_extra))
            return false;
    }
    return name.len == 0;
}

bool literal_assign(const struct dialect *dialect, struct bytes name, struct bytes value,
                    struct buffer *out, struct error *err)
{
    if (!is_name(dialect, name))
        return error_set(err, ERROR_INVALID, "that is not the name of a variable");
    if (members_nest_deeper(value, MAX_DEPTH))
        return error_set(err, ERROR_INVALID, "it is nested over %d levels deep", MAX_DEPTH);
    if (dialect->is_shell && (json_raw_is_object(value) || members_nest_deeper(value, 1))) {
        return error_set(err, ERROR_INVALID,
                         "this language has only flat lists; pass it as a string, with -r");
    }
    buffer_add(out, dialect->statement[0]);
    buffer_append(out, name);
    buffer_add(out, dialect->statement[1]);
    if (!add_value(dialect, value, out, err))
        return false;
    buffer_format(out, "%s\n", dialect->statement[2]);
    return true;
}
