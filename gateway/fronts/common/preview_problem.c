#include "gateway/fronts/common/preview_problem.h"

#include "gateway/http/answer.h"
#include "gateway/http/response.h"
#include "protocol/base/alloc.h"

bool preview_is_navigation(const struct http_request *request)
{
    const char *mode = http_request_header(request, "Sec-Fetch-Mode");

    return mode ? strcmp(mode, "navigate") == 0
                : strstr(http_request_header(request, "Accept") ?: "", "text/html") != NULL;
}

static const char *title_of(const char *reason)
{
    static const char *const titles[][2] = {
        {"not_listening", "Nothing is listening yet"},
        {"bad_response", "The server's answer could not be read"},
        {"conflict", "The session is not running"},
        {"link_expired", "This link has expired"},
        {"unauthorized", "This preview needs a link"},
    };

    for (size_t i = 0; i < ARRAY_LEN(titles); i++) {
        if (strcmp(reason, titles[i][0]) == 0)
            return titles[i][1];
    }
    return "This preview cannot be shown";
}

static void write_page(struct buffer *page, const char *reason, const char *message)
{
    buffer_format(page,
                  "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
                  "<meta name=viewport content='width=device-width'>\n<title>%s</title>\n"
                  "<style>:root{color-scheme:light dark}body{font:1rem/1.5 system-ui;"
                  "max-width:38rem;margin:15vh auto;padding:1rem}p::first-letter{"
                  "text-transform:uppercase}</style>\n<h1>%s</h1>\n<p>",
                  title_of(reason), title_of(reason));
    for (; *message; message++) {
        if (strchr("&<>", *message))
            buffer_format(page, "&#%d;", *message);
        else
            buffer_append(page, (struct bytes){message, 1});
    }
    buffer_add(page, ".</p>\n");
}

static void answer_problem(struct http_request *request, int status, const char *reason,
                           const char *message)
{
    AUTO_BUFFER struct buffer page = {0};

    http_response_header(request, "Cellblock-Preview-Error", reason);
    http_response_header(request, "Cache-Control", "no-store");
    if (!preview_is_navigation(request)) {
        AUTO_FREE char *text = http_problem_text(reason, message);

        http_respond(request, status, HTTP_JSON_TYPE, bytes_of(text));
        return;
    }
    write_page(&page, reason, message);
    if (strcmp(reason, "not_listening") == 0 && strcmp(http_request_method(request), "GET") == 0) {
        http_response_header(request, "Refresh", "2");
        buffer_add(&page, "<p>This page will open it once it has started.</p>\n");
    }
    http_response_header(request, "Content-Security-Policy",
                         "default-src 'none'; style-src 'unsafe-inline'");
    http_respond(request, status, "text/html; charset=utf-8", buffer_bytes(&page));
}

void preview_problem_use(struct http_request *request)
{
    http_response_problem_form(request, answer_problem);
}
