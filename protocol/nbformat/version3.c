#include "protocol/nbformat/version3.h"

#include "protocol/base/json_check.h"
#include "protocol/base/members.h"
#include "protocol/nbformat/bundle.h"
#include "protocol/nbformat/layout.h"

static const struct {
    const char *alias;
    const char *type;
} aliases[] = {
    {"text", "text/plain"},       {"html", "text/html"},
    {"latex", "text/latex"},      {"svg", "image/svg+xml"},
    {"png", "image/png"},         {"jpeg", "image/jpeg"},
    {"json", "application/json"}, {"javascript", "application/javascript"},
};

void version3_upgrade_metadata(struct bytes metadata, struct buffer *out)
{
    members_replace(metadata, "name", BYTES(""), out);
}

static void add_if_present(struct buffer *out, const char *key, struct bytes value)
{
    if (value.len > 0)
        members_add(out, key, value);
}

/* The earliest files left the line breaks out of their lists of lines. */
static void add_text(struct bytes text, struct buffer *out)
{
    struct json_raw_cursor lines = {.container = text};
    AUTO_BUFFER struct buffer first = {0};

    if (!bundle_is_text(text) || !json_raw_next(&lines)) {
        buffer_append(out, text.len > 0 ? text : BYTES("\"\""));
        return;
    }
    json_raw_decode(lines.value, &first);

    bool has_breaks =
        bytes_ends_with(buffer_bytes(&first), "\n") || bytes_ends_with(buffer_bytes(&first), "\r");
    buffer_add(out, "\"");
    buffer_append(out, json_raw_inside(lines.value));
    while (json_raw_next(&lines)) {
        buffer_add(out, has_breaks ? "" : "\\n");
        buffer_append(out, json_raw_inside(lines.value));
    }
    buffer_add(out, "\"");
}

static void decode_text(struct bytes text, struct buffer *out)
{
    AUTO_BUFFER struct buffer joined = {0};

    add_text(text, &joined);
    json_raw_decode(buffer_bytes(&joined), out);
}

/* Version 3 kept JSON as text. What does not parse stays so. */
static void add_parsed(struct bytes text, struct buffer *out)
{
    AUTO_BUFFER struct buffer wrapped = {0};
    AUTO_BUFFER struct buffer mended = {0};

    buffer_add(&wrapped, "{");
    members_add_key(&wrapped, "value");
    decode_text(text, &wrapped);
    buffer_add(&wrapped, "}");
    if (json_check_mend(buffer_bytes(&wrapped), &mended))
        buffer_append(out, json_raw_member(buffer_bytes(&mended), "value"));
    else
        add_text(text, out);
}

static const char *type_for(struct bytes key)
{
    for (size_t i = 0; i < ARRAY_LEN(aliases); i++) {
        if (json_raw_says(key, aliases[i].alias) || json_raw_says(key, aliases[i].type))
            return aliases[i].type;
    }
    return NULL;
}

static void add_data(struct bytes output, struct buffer *out)
{
    struct json_raw_cursor member = {.container = output};

    members_add(out, "data", BYTES("{"));
    while (json_raw_next(&member)) {
        const char *type = type_for(member.key);

        if (type) {
            members_add_key(out, type);
            (bundle_type_is_json(type) ? add_parsed : add_text)(member.value, out);
        } else if (!json_raw_says(member.key, "output_type") &&
                   !json_raw_says(member.key, "metadata") &&
                   !json_raw_says(member.key, "prompt_number")) {
            members_copy(out, &member);
        }
    }
    buffer_add(out, "}");
}

static void add_output_metadata(struct bytes metadata, struct buffer *out)
{
    struct json_raw_cursor member = {.container = metadata};

    members_add(out, "metadata", BYTES("{"));
    while (json_raw_is_object(metadata) && json_raw_next(&member)) {
        const char *type = type_for(member.key);

        if (type)
            members_add(out, type, member.value);
        else
            members_copy(out, &member);
    }
    buffer_add(out, "}");
}

static void upgrade_output(struct bytes output, struct buffer *out)
{
    struct bytes type = json_raw_member(output, "output_type");
    bool is_result = json_raw_says(type, "pyout");

    if (is_result || json_raw_says(type, "display_data")) {
        buffer_add(out, "{");
        members_add(out, "output_type", is_result ? BYTES("\"execute_result\"") : type);
        add_if_present(out, "execution_count", json_raw_member(output, "prompt_number"));
        add_data(output, out);
        add_output_metadata(json_raw_member(output, "metadata"), out);
        buffer_add(out, "}");
    } else if (json_raw_says(type, "stream")) {
        MEMBERS_OPEN(out, MEMBER_TEXT("output_type", "stream"));
        members_add_key(out, "text");
        add_text(json_raw_member(output, "text"), out);
        add_if_present(out, "name", json_raw_member(output, "stream"));
        buffer_add(out, "}");
    } else if (json_raw_says(type, "pyerr")) {
        members_replace(output, "output_type", BYTES("\"error\""), out);
    } else {
        buffer_append(out, output);
    }
}

static void add_code(struct bytes cell, struct buffer *out)
{
    struct json_raw_cursor outputs = {.container = json_raw_member(cell, "outputs")};
    struct bytes metadata = json_raw_member(cell, "metadata");
    struct bytes collapsed = json_raw_member(cell, "collapsed");

    members_add_key(out, "source");
    add_text(json_raw_member(cell, "input"), out);
    add_if_present(out, "execution_count", json_raw_member(cell, "prompt_number"));
    if (collapsed.len > 0) {
        members_add_key(out, "metadata");
        members_replace(metadata, "collapsed", collapsed, out);
    } else {
        add_if_present(out, "metadata", metadata);
    }
    if (!json_raw_is_array(outputs.container)) {
        add_if_present(out, "outputs", outputs.container);
        return;
    }
    members_add(out, "outputs", BYTES("["));
    while (json_raw_next(&outputs)) {
        members_separate(out);
        upgrade_output(outputs.value, out);
    }
    buffer_add(out, "]");
}

static void add_heading(struct bytes source, struct bytes level_value, struct buffer *out)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer heading = {0};
    int64_t level = 1;

    json_raw_integer(level_value, &level);
    buffer_format(&heading, "%.*s ", level < 1 ? 1 : level > 6 ? 6 : (int)level, "######");
    decode_text(source, &text);
    for (struct bytes rest = buffer_bytes(&text); rest.len > 0;) {
        size_t break_len;
        size_t len = layout_line_len(rest, &break_len);

        buffer_append(&heading, bytes_slice(rest, 0, len));
        rest = bytes_slice(rest, len + break_len, rest.len);
        buffer_add(&heading, rest.len > 0 ? " " : "");
    }
    json_raw_add_string(out, buffer_bytes(&heading));
}

void version3_upgrade_cell(struct bytes cell, struct buffer *out)
{
    struct bytes type = json_raw_member(cell, "cell_type");
    struct bytes source = json_raw_member(cell, "source");
    bool is_heading = json_raw_says(type, "heading");

    buffer_add(out, "{");
    add_if_present(out, "cell_type",
                   is_heading || json_raw_says(type, "html") ? BYTES("\"markdown\"") : type);
    if (json_raw_says(type, "code")) {
        add_code(cell, out);
    } else {
        add_if_present(out, "metadata", json_raw_member(cell, "metadata"));
        members_add_key(out, "source");
        if (is_heading && bundle_is_text(source))
            add_heading(source, json_raw_member(cell, "level"), out);
        else
            add_text(source, out);
    }
    buffer_add(out, "}");
}
