#include "protocol/html/tokens.h"

#include <strings.h>

#include "protocol/base/macros.h"

static const char *const raw_elements[] = {"script", "style", "iframe", "noscript", "textarea"};

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r' || byte == '\f';
}

static bool is_letter(char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
}

static bool ends_name(char byte)
{
    return is_space(byte) || byte == '/' || byte == '>';
}

static bool says(struct bytes text, const char *name)
{
    return text.len == strlen(name) && strncasecmp(text.data, name, text.len) == 0;
}

static size_t skip_space(struct bytes text, size_t at)
{
    while (at < text.len && is_space(text.data[at]))
        at++;
    return at;
}

/* Where `part` next starts, or the end. */
static size_t find(struct bytes text, size_t from, const char *part)
{
    const char *found = memmem(text.data + from, text.len - from, part, strlen(part));

    return found ? (size_t)(found - text.data) : text.len;
}

static size_t after(struct bytes text, size_t from, const char *part)
{
    size_t at = find(text, from, part);

    return at < text.len ? at + strlen(part) : at;
}

/* Reads the attribute at `*at`. Without one, `*at` is left at the tag's ">" or at the end. */
static bool next_attribute(struct bytes text, size_t *at, struct bytes *name, struct bytes *value)
{
    size_t start = *at;

    while (start < text.len && (is_space(text.data[start]) || text.data[start] == '/'))
        start++;
    *at = start;
    if (start == text.len || text.data[start] == '>')
        return false;

    size_t end = start + 1;
    while (end < text.len && !ends_name(text.data[end]) && text.data[end] != '=')
        end++;
    *name = bytes_slice(text, start, end);
    *value = BYTES("");
    *at = skip_space(text, end);
    if (*at == text.len || text.data[*at] != '=')
        return true;

    start = end = skip_space(text, *at + 1);
    if (start < text.len && (text.data[start] == '"' || text.data[start] == '\'')) {
        end = find(text, start + 1, text.data[start] == '"' ? "\"" : "'");
        *value = bytes_slice(text, start + 1, end);
        *at = end + (end < text.len);
        return true;
    }
    while (end < text.len && !is_space(text.data[end]) && text.data[end] != '>')
        end++;
    *value = bytes_slice(text, start, end);
    *at = end;
    return true;
}

bool html_attribute(const struct html_token *tag, const char *name, struct bytes *value)
{
    struct bytes each;

    for (size_t at = 0; next_attribute(tag->text, &at, &each, value);) {
        if (says(each, name))
            return true;
    }
    *value = BYTES("");
    return false;
}

static void advance(struct html_reader *reader, size_t len)
{
    reader->rest = bytes_slice(reader->rest, len, reader->rest.len);
}

/* A tag that never ends is none. */
static bool take_tag(struct html_reader *reader, enum html_kind kind, struct html_token *token)
{
    struct bytes text = reader->rest;
    size_t start = strlen(kind == HTML_END ? "</" : "<");
    size_t name_end = start;
    struct bytes name;
    struct bytes value = BYTES("");

    while (name_end < text.len && !ends_name(text.data[name_end]))
        name_end++;

    size_t end = name_end;
    while (next_attribute(text, &end, &name, &value))
        continue;
    advance(reader, end + (end < text.len));
    if (end == text.len)
        return false;
    *token = (struct html_token){
        .kind = kind,
        .text = bytes_slice(text, name_end, end),
        .closes_itself = text.data[end - 1] == '/' && value.data + value.len != text.data + end,
    };
    for (size_t i = start; i < name_end && name_end - start < sizeof(token->name); i++)
        token->name[i - start] = (char)tolower((unsigned char)text.data[i]);
    for (size_t i = 0; kind == HTML_START && i < ARRAY_LEN(raw_elements); i++) {
        if (strcmp(token->name, raw_elements[i]) == 0 && !token->closes_itself)
            reader->raw_element = raw_elements[i];
    }
    return true;
}

static size_t raw_text_len(struct bytes text, const char *element)
{
    size_t at = find(text, 0, "</");

    for (; at < text.len; at = find(text, at + 1, "</")) {
        size_t end = at + strlen("</") + strlen(element);

        if (end < text.len && ends_name(text.data[end]) &&
            says(bytes_slice(text, at + strlen("</"), end), element))
            break;
    }
    return at;
}

static bool take_text(struct html_reader *reader, enum html_kind kind, size_t len,
                      struct html_token *token)
{
    *token = (struct html_token){.kind = kind, .text = bytes_slice(reader->rest, 0, len)};
    reader->raw_element = NULL;
    advance(reader, len);
    return true;
}

bool html_next(struct html_reader *reader, struct html_token *token)
{
    while (reader->rest.len > 0) {
        struct bytes text = reader->rest;
        bool may_be_markup = text.len > 2 && text.data[0] == '<';

        if (reader->raw_element)
            return take_text(reader, HTML_RAW_TEXT, raw_text_len(text, reader->raw_element), token);
        if (may_be_markup && is_letter(text.data[1]))
            return take_tag(reader, HTML_START, token);
        if (may_be_markup && text.data[1] == '/' && is_letter(text.data[2]))
            return take_tag(reader, HTML_END, token);
        if (!may_be_markup || (text.data[1] != '!' && text.data[1] != '?' && text.data[1] != '/'))
            return take_text(reader, HTML_TEXT, find(text, 1, "<"), token);
        advance(reader, after(text, 2, bytes_starts_with(text, "<!--") ? "-->" : ">"));
    }
    return false;
}
