#include "gateway/http/answer.h"

#include <time.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

static const struct {
    int status;
    const char *phrase;
} phrases[] = {
    {101, "Switching Protocols"},
    {200, "OK"},
    {201, "Created"},
    {202, "Accepted"},
    {204, "No Content"},
    {206, "Partial Content"},
    {301, "Moved Permanently"},
    {302, "Found"},
    {303, "See Other"},
    {304, "Not Modified"},
    {307, "Temporary Redirect"},
    {308, "Permanent Redirect"},
    {400, "Bad Request"},
    {401, "Unauthorized"},
    {403, "Forbidden"},
    {404, "Not Found"},
    {405, "Method Not Allowed"},
    {406, "Not Acceptable"},
    {408, "Request Timeout"},
    {409, "Conflict"},
    {410, "Gone"},
    {412, "Precondition Failed"},
    {413, "Content Too Large"},
    {414, "URI Too Long"},
    {415, "Unsupported Media Type"},
    {416, "Range Not Satisfiable"},
    {417, "Expectation Failed"},
    {421, "Misdirected Request"},
    {422, "Unprocessable Content"},
    {426, "Upgrade Required"},
    {429, "Too Many Requests"},
    {431, "Request Header Fields Too Large"},
    {500, "Internal Server Error"},
    {501, "Not Implemented"},
    {502, "Bad Gateway"},
    {503, "Service Unavailable"},
    {504, "Gateway Timeout"},
    {505, "HTTP Version Not Supported"},
    {507, "Insufficient Storage"},
};

static const char *phrase_of(int status)
{
    for (size_t i = 0; i < ARRAY_LEN(phrases); i++) {
        if (phrases[i].status == status)
            return phrases[i].phrase;
    }
    return "Unknown";
}

static void add_printable(struct buffer *lines, const char *text)
{
    size_t start = lines->len;

    buffer_add(lines, text);
    for (size_t i = start; i < lines->len; i++) {
        if ((unsigned char)lines->data[i] < ' ' || lines->data[i] == 0x7f)
            lines->data[i] = ' ';
    }
}

void http_answer_add_header(struct buffer *lines, const char *name, const char *value)
{
    add_printable(lines, name);
    buffer_add(lines, ": ");
    add_printable(lines, value);
    buffer_add(lines, "\r\n");
}

/* The names are English because the program never calls setlocale. */
static void add_date(struct buffer *lines)
{
    time_t now = time(NULL);
    struct tm parts;
    char text[40];

    if (gmtime_r(&now, &parts) && strftime(text, sizeof(text), "%a, %d %b %Y %T GMT", &parts) > 0)
        http_answer_add_header(lines, "Date", text);
}

void http_answer_format_head(struct buffer *out, const struct http_answer *answer,
                             struct bytes lines)
{
    buffer_format(out, "HTTP/1.1 %d %s\r\n", answer->status, phrase_of(answer->status));
    add_date(out);
    http_answer_add_header(out, "X-Content-Type-Options", "nosniff");
    if (answer->content_type)
        http_answer_add_header(out, "Content-Type", answer->content_type);
    if (http_status_has_body(answer->status) && !answer->is_streamed)
        buffer_format(out, "Content-Length: %zu\r\n", answer->body.len);
    buffer_append(out, lines);
    buffer_add(out, "\r\n");
}

bool http_status_has_body(int status)
{
    return status >= 200 && status != 204 && status != 304;
}

char *http_problem_text(const char *reason, const char *message)
{
    AUTO_JSON json_t *problem = alloc_check(
        json_pack("{s:o, s:s}", "message", json_lossy_string(message), "reason", reason));

    return json_to_text(problem);
}
