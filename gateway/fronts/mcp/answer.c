#include "gateway/fronts/mcp/answer.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "gateway/fronts/mcp/exchange.h"
#include "gateway/fronts/mcp/pictures.h"
#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/log.h"
#include "protocol/base/members.h"
#include "protocol/base/utf8.h"
#include "protocol/nbformat/terminal.h"
#include "sessions/session/public.h"

enum {
    MAX_NOTE_BYTES = 2048,
    MAX_LINE_BYTES = 200,
    LINE_SEARCH_BYTES = 4096,
};

void answer_clear(struct answer *answer)
{
    buffer_clear(&answer->text);
    buffer_clear(&answer->structured);
    buffer_clear(&answer->link);
    for (size_t i = 0; i < answer->picture_count; i++) {
        struct picture *picture = &answer->pictures[i];

        buffer_clear(&picture->bytes);
        free(picture->type);
        free(picture->whereabouts);
        free(picture->uri);
    }
    *answer = (struct answer){0};
}

void answer_note(struct answer *answer, const char *format, ...)
{
    char note[MAX_NOTE_BYTES];
    va_list args;

    va_start(args, format);
    vsnprintf(note, sizeof(note), format, args);
    va_end(args);
    buffer_end_line(&answer->text);
    buffer_format(&answer->text, "[%s]\n", note);
}

void answer_set_link(struct answer *answer, const char *url, const char *name)
{
    MEMBERS_WRITE(&answer->link, MEMBER_TEXT("type", "resource_link"), MEMBER_TEXT("uri", url),
                  MEMBER_TEXT("name", name));
    MEMBERS_OPEN(&answer->structured, MEMBER_TEXT("url", url));
}

void answer_add_ends(struct answer *answer, struct bytes text, size_t max_bytes, const char *id)
{
    if (text.len <= max_bytes) {
        buffer_append(&answer->text, text);
        return;
    }

    size_t head_end = utf8_boundary(text, max_bytes / 2);
    size_t tail_start = utf8_boundary(text, text.len - max_bytes / 2);

    buffer_append(&answer->text, bytes_slice(text, 0, head_end));
    if (id)
        answer_note(answer, "%zu bytes left out. get_result with id %s and offset %zu reads on",
                    tail_start - head_end, id, head_end);
    else
        answer_note(answer, "%zu bytes left out", tail_start - head_end);
    buffer_append(&answer->text, bytes_slice(text, tail_start, text.len));
}

void answer_add_output(struct answer *answer, struct bytes text, const char *id, int64_t offset)
{
    if (offset < 0) {
        answer_add_ends(answer, text, ANSWER_MAX_TEXT_BYTES, id);
        return;
    }

    size_t start = utf8_boundary(text, MIN((size_t)offset, text.len));
    size_t end = utf8_boundary(text, MIN(start + ANSWER_MAX_TEXT_BYTES, text.len));

    buffer_append(&answer->text, bytes_slice(text, start, end));
    if (end < text.len)
        answer_note(answer, "%zu more bytes. Read on with offset %zu", text.len - end, end);
    else if (start == end)
        answer_note(answer, "The output has only %zu bytes", text.len);
}

void answer_last_line(struct bytes output, struct buffer *line)
{
    size_t from = utf8_boundary(output, output.len - MIN(output.len, LINE_SEARCH_BYTES));
    AUTO_BUFFER struct buffer shown = {0};

    terminal_render(bytes_slice(output, from, output.len), &shown);

    struct bytes text = buffer_bytes(&shown);
    while (text.len > 0 && isspace((unsigned char)text.data[text.len - 1]))
        text.len--;

    const char *newline = memrchr(text.data, '\n', text.len);
    size_t start = newline ? (size_t)(newline - text.data) + 1 : 0;
    size_t end = utf8_boundary(text, MIN(text.len, start + MAX_LINE_BYTES));
    buffer_append(line, bytes_slice(text, start, end));
}

static void add_image(struct buffer *content, const struct picture *picture)
{
    members_separate(content);
    MEMBERS_OPEN(content, MEMBER_TEXT("type", "image"), MEMBER_TEXT("mimeType", picture->type));
    members_begin(content, "data", "\"");
    base64_encode(buffer_bytes(&picture->bytes), content);
    buffer_add(content, "\"}");
}

static void add_link(struct buffer *content, const struct picture *picture, size_t number)
{
    AUTO_FREE char *name = alloc_format("Original of image %zu", number);

    members_separate(content);
    MEMBERS_WRITE(content, MEMBER_TEXT("type", "resource_link"), MEMBER_TEXT("uri", picture->uri),
                  MEMBER_TEXT("name", name), MEMBER_INT("size", picture->original_bytes));
}

static void respond(struct exchange *exchange)
{
    const struct answer *answer = &exchange->answer;
    bool is_recent = exchange->revision >= REVISION_2025_06_18;
    bool has_image = false;
    AUTO_BUFFER struct buffer result = {0};

    buffer_add(&result, "{");
    members_begin(&result, "content", "[");
    MEMBERS_WRITE(&result, MEMBER_TEXT("type", "text"),
                  MEMBER_STRING("text", buffer_bytes(&answer->text)));
    for (size_t i = 0; i < answer->picture_count; i++) {
        const struct picture *picture = &answer->pictures[i];

        has_image |= picture->bytes.len > 0;
        if (picture->bytes.len > 0)
            add_image(&result, picture);
        if (picture->is_altered && picture->uri && is_recent)
            add_link(&result, picture, i + 1);
    }
    if (answer->link.len > 0 && is_recent) {
        members_separate(&result);
        buffer_append(&result, buffer_bytes(&answer->link));
    }
    buffer_add(&result, "]");
    MEMBERS_ADD(&result, MEMBER_BOOL("isError", answer->is_error));

    /* Some clients show the model this and nothing else. So it repeats the text, and gives way to
     * images. */
    if (answer->structured.len > 0 && is_recent && !has_image) {
        members_add(&result, "structuredContent", buffer_bytes(&answer->structured));
        members_add_key(&result, "text");
        json_raw_add_string(&result, buffer_bytes(&answer->text));
        buffer_add(&result, "}");
    }
    exchange_respond(exchange, &result);
}

/* Which files a command writes is not known, so its result says this in `structured` alone. */
static void tell_host_folder(struct exchange *exchange)
{
    const struct mcp *mcp = exchange->mcp;
    struct answer *answer = &exchange->answer;
    AUTO_FOUND struct found found = {0};

    if (!mcp->options.is_local ||
        !ops_find(mcp->manager, NULL, answer->session.text, &found, &(struct error){0}))
        return;

    AUTO_FREE char *folder = record_workspace_path(found.record, manager_state_dir(mcp->manager));
    if (answer->wrote_files) {
        answer_note(answer,
                    "On the host, /home/user is %s. It stays for %.4g days after this "
                    "server exits",
                    folder, mcp->options.retention_s / 86400);
    }
    if (answer->structured.len > 0) {
        members_add_key(&answer->structured, "host_folder");
        json_raw_add_string(&answer->structured, bytes_of(folder));
    }
}

void answer_send(struct exchange *exchange)
{
    tell_host_folder(exchange);
    if (exchange->answer.picture_count > 0)
        pictures_fit(exchange, respond);
    else
        respond(exchange);
}

void answer_fail(struct exchange *exchange, const struct error *err)
{
    struct answer *answer = &exchange->answer;

    if (err->kind == ERROR_FAILED)
        log_error(NULL, "an MCP tool: %s", err->message);
    buffer_end_line(&answer->text);
    buffer_add(&answer->text, err->message);
    answer->is_error = true;
    respond(exchange);
}
