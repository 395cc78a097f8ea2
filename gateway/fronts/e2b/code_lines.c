#include "gateway/fronts/e2b/code_lines.h"

#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "protocol/base/utf8.h"
#include "protocol/nbformat/bundle.h"
#include "protocol/nbformat/bundle_text.h"
#include "protocol/nbformat/terminal.h"
#include "sessions/executions/public.h"

static const struct {
    const char *type;
    const char *field;
} formats[] = {
    {"text/plain", "text"},        {"text/html", "html"},
    {"text/markdown", "markdown"}, {"text/latex", "latex"},
    {"image/svg+xml", "svg"},      {"image/png", "png"},
    {"image/jpeg", "jpeg"},        {"application/pdf", "pdf"},
    {"application/json", "json"},  {"application/javascript", "javascript"},
    {STAGING_VALUE_TYPE, "json"},  {STAGING_FRAME_TYPE, "data"},
    {STAGING_CHART_TYPE, "chart"},
};

static void add_escape(struct bytes character, struct buffer *out)
{
    const unsigned char *bytes = (const unsigned char *)character.data;
    unsigned code = bytes[0] & (0x7fU >> character.len);

    for (size_t i = 1; i < character.len; i++)
        code = code << 6 | (bytes[i] & 0x3fU);
    if (code < 0x10000)
        buffer_format(out, "\\u%04x", code);
    else
        buffer_format(out, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
}

/* One SDK splits lines at U+2028 too, and another spoils a character that two reads share. In JSON,
 * a control character can only be space between values. */
static void add_line(struct bytes json, struct buffer *out)
{
    size_t plain_from = 0;

    for (size_t at = 0; at < json.len;) {
        unsigned char byte = (unsigned char)json.data[at];

        if (byte >= ' ' && byte < 0x80) {
            at++;
            continue;
        }
        buffer_append(out, bytes_slice(json, plain_from, at));

        size_t len = byte < ' ' ? 0 : utf8_char_len(bytes_slice(json, at, json.len));
        if (len > 0)
            add_escape(bytes_slice(json, at, at + len), out);
        plain_from = at += len ?: 1;
    }
    buffer_append(out, bytes_slice(json, plain_from, json.len));
    buffer_add(out, "\n");
}

/* E2B shows the string 'a' as a. */
static void add_text(struct bytes bundle, struct buffer *line)
{
    AUTO_BUFFER struct buffer coloured = {0};
    AUTO_BUFFER struct buffer shown = {0};
    bool is_plain = bundle_text_write_plain(bundle, &coloured);

    if (!is_plain && coloured.len == 0)
        return;
    terminal_render(buffer_bytes(&coloured), &shown);

    struct bytes text = buffer_bytes(&shown);
    bool is_quoted = is_plain && text.len >= 2 && (text.data[0] == '\'' || text.data[0] == '"') &&
                     text.data[text.len - 1] == text.data[0];
    members_add_key(line, "text");
    json_raw_add_string(line, is_quoted ? bytes_slice(text, 1, text.len - 1) : text);
}

static const char *field_of(struct bytes type)
{
    for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
        if (json_raw_says(type, formats[i].type))
            return formats[i].field;
    }
    return NULL;
}

static void add_result(struct bytes content, bool is_main, struct buffer *line)
{
    AUTO_BUFFER struct buffer bundle = {0};
    AUTO_BUFFER struct buffer extra = {0};

    bundle_write(json_raw_member(content, "data"), &bundle);
    MEMBERS_OPEN(line, MEMBER_TEXT("type", "result"), MEMBER_BOOL("is_main_result", is_main));
    for (struct json_raw_cursor item = {.container = buffer_bytes(&bundle)};
         json_raw_next(&item);) {
        const char *field = field_of(item.key);

        if (!field) {
            buffer_add(&extra, extra.len > 0 ? "" : "{");
            members_copy(&extra, &item);
        } else if (strcmp(field, "text") != 0) {
            members_add(line, field, item.value);
        }
    }
    add_text(buffer_bytes(&bundle), line);
    buffer_add(&extra, extra.len > 0 ? "}" : "");
    MEMBERS_CLOSE(line, MEMBER_RAW("extra", buffer_bytes(&extra)));
}

static void add_stream(struct bytes content, int64_t now_us, struct buffer *line)
{
    bool is_stderr = json_raw_says(json_raw_member(content, "name"), "stderr");

    MEMBERS_OPEN(line, MEMBER_TEXT("type", is_stderr ? "stderr" : "stdout"),
                 MEMBER_INT("timestamp", now_us * 1000));
    members_begin(line, "text", "\"");
    buffer_append(line, json_raw_inside(json_raw_member(content, "text")));
    buffer_add(line, "\"}");
}

/* An error is left to the end, where it is known what became of the execution. */
void code_lines_add_output(const struct output_event *event, int64_t now_us, struct buffer *out)
{
    bool is_main = bytes_is(event->type, "execute_result");
    AUTO_BUFFER struct buffer line = {0};

    if (bytes_is(event->type, "stream"))
        add_stream(event->content, now_us, &line);
    else if (is_main || bytes_is(event->type, "display_data"))
        add_result(event->content, is_main, &line);
    if (line.len > 0)
        add_line(buffer_bytes(&line), out);
}

/* `lines` is a string, or a list of them. */
static void add_uncoloured(const char *key, struct bytes lines, struct buffer *line)
{
    AUTO_BUFFER struct buffer coloured = {0};
    AUTO_BUFFER struct buffer plain = {0};

    json_raw_decode(lines, &coloured);
    for (struct json_raw_cursor each = {.container = lines}; json_raw_next(&each);) {
        buffer_add(&coloured, coloured.len > 0 ? "\n" : "");
        json_raw_decode(each.value, &coloured);
    }
    terminal_render(buffer_bytes(&coloured), &plain);
    MEMBERS_ADD(line, MEMBER_STRING(key, buffer_bytes(&plain)));
}

static void add_error(const struct execution_outcome *outcome, struct buffer *out)
{
    struct bytes error = buffer_bytes(&outcome->error);
    AUTO_BUFFER struct buffer aborted = {0};
    AUTO_BUFFER struct buffer line = {0};

    if (error.len == 0) {
        MEMBERS_WRITE(
            &aborted, MEMBER_TEXT("ename", "ExecutionAborted"),
            MEMBER_TEXT("evalue",
                        "the code was interrupted, or its context was restarted or removed"));
        error = buffer_bytes(&aborted);
    }
    MEMBERS_OPEN(&line, MEMBER_TEXT("type", "error"));
    add_uncoloured("name", json_raw_member(error, "ename"), &line);
    add_uncoloured("value", json_raw_member(error, "evalue"), &line);
    add_uncoloured("traceback", json_raw_member(error, "traceback"), &line);
    buffer_add(&line, "}");
    add_line(buffer_bytes(&line), out);
}

void code_lines_add_ending(const struct execution_outcome *outcome, struct buffer *out)
{
    if (outcome->count >= 0) {
        MEMBERS_WRITE(out, MEMBER_TEXT("type", "number_of_executions"),
                      MEMBER_INT("execution_count", outcome->count));
        buffer_add(out, "\n");
    }
    if (outcome->status != EXECUTION_OK)
        add_error(outcome, out);
    buffer_add(out, JSON_TEXT({"type":"end_of_execution"}) "\n");
}
