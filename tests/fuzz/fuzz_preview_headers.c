/* The input is tried as a shim's frames, as a host name, and as a head in which each line is a name
 * or a value. Whatever a server says, it sets no cookie for others and redirects no token. */

#include <assert.h>
#include <strings.h>

#include "gateway/fronts/common/preview_address.h"
#include "gateway/fronts/common/preview_response.h"
#include "protocol/base/alloc.h"

#define PREFIX "/v1/sessions/0/ports/8000"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_header(const struct preview_visit *visit, const char *name, const char *value)
{
    assert(strcasecmp(name, "Content-Length") != 0 && strcasecmp(name, "Transfer-Encoding") != 0);
    if (strcasecmp(name, "Set-Cookie") == 0)
        assert(!visit->prefix && !strcasestr(value, "; domain=") &&
               !bytes_starts_with(bytes_of(value), "cellblock"));
    if (strcasecmp(name, "Location") == 0 && visit->bears_token) {
        AUTO_FREE char *path = alloc_substring(value, strcspn(value, "?#"));

        assert(bytes_starts_with(bytes_of(path), visit->prefix ? PREFIX "/" : "/"));
        assert(!strstr(path, "//") && !strstr(path, "/../") && !strchr(path, '\\'));
    }
}

static void filter(const struct port_frame *head)
{
    static const struct preview_visit visits[] = {
        {.port = 8000, .path = "/a/b"},
        {.port = 8000, .path = "//", .bears_token = true},
        {.port = 8000, .path = "/a/b", .bears_token = true, .prefix = PREFIX},
    };
    AUTO_STRINGS struct string_list given = {0};

    if (!port_frame_read_head(head, &given, &(struct error){0}))
        return;
    for (const struct preview_visit *visit = visits; visit < visits + ARRAY_LEN(visits); visit++) {
        AUTO_STRINGS struct string_list out = {0};

        preview_response_filter(visit, "own", &given, &out);
        for (size_t i = 0; i < out.count; i += 2)
            check_header(visit, out.items[i], out.items[i + 1]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct preview_options options = {.domain = "localhost"};
    struct bytes rest = {(const char *)data, size};
    AUTO_BUFFER struct buffer text = {0};
    struct port_frame frame;

    buffer_append(&text, rest);
    while (port_frame_read(&rest, &frame, &(struct error){0}) && frame.type != 0)
        filter(&frame);
    preview_address_parse(&options, buffer_bytes(&text).data, &(struct preview_address){0});
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] == '\n')
            text.data[i] = '\0';
    }
    filter(&(struct port_frame){PORT_FRAME_HEAD, 200, -1, buffer_bytes(&text)});
    return 0;
}
