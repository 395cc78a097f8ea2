#include "kernel-shim/proxy/head.h"

#include <strings.h>

static int on_start(llhttp_t *parser, const char *data, size_t len)
{
    struct proxy_head *head = parser->data;

    buffer_append(&head->start, (struct bytes){data, len});
    return HPE_OK;
}

/* Fields that arrive once the head is complete are trailers, which are dropped. */
static int on_name(llhttp_t *parser, const char *data, size_t len)
{
    struct proxy_head *head = parser->data;

    if (!head->complete)
        buffer_append(&head->fields[head->field_count].name, (struct bytes){data, len});
    return HPE_OK;
}

static int on_value(llhttp_t *parser, const char *data, size_t len)
{
    struct proxy_head *head = parser->data;

    if (!head->complete)
        buffer_append(&head->fields[head->field_count].value, (struct bytes){data, len});
    return HPE_OK;
}

static int on_field_end(llhttp_t *parser)
{
    struct proxy_head *head = parser->data;

    if (!head->complete)
        head->field_count++;
    return head->field_count > EGRESS_MAX_HEAD_FIELDS ? -1 : HPE_OK;
}

static int on_head_end(llhttp_t *parser)
{
    struct proxy_head *head = parser->data;

    head->complete = true;
    return HPE_PAUSED;
}

void proxy_head_init(struct proxy_head *head, llhttp_type_t type)
{
    *head = (struct proxy_head){.settings = {
                                    .on_url = on_start,
                                    .on_status = on_start,
                                    .on_header_field = on_name,
                                    .on_header_value = on_value,
                                    .on_header_value_complete = on_field_end,
                                    .on_headers_complete = on_head_end,
                                }};
    llhttp_init(&head->parser, type, &head->settings);
    head->parser.data = head;
}

void proxy_head_clear(struct proxy_head *head)
{
    buffer_clear(&head->line);
    buffer_clear(&head->start);
    for (size_t i = 0; i < ARRAY_LEN(head->fields); i++) {
        buffer_clear(&head->fields[i].name);
        buffer_clear(&head->fields[i].value);
    }
    head->field_count = 0;
}

/* llhttp 8 lets these through. */
static bool check_line(struct bytes line, struct error *err)
{
    if (!bytes_ends_with(line, "\r\n"))
        return error_set(err, ERROR_INVALID, "a line ends without CRLF");
    if (line.data[0] == ' ' || line.data[0] == '\t')
        return error_set(err, ERROR_INVALID, "a header is folded");
    for (size_t i = 0; i < line.len - 2; i++) {
        unsigned char c = (unsigned char)line.data[i];

        if ((c < ' ' && c != '\t') || c == 0x7f)
            return error_set(err, ERROR_INVALID, "the head holds a control character");
    }
    return true;
}

static bool parse_line(struct proxy_head *head, struct bytes line, struct error *err)
{
    if (!check_line(line, err))
        return false;

    llhttp_errno_t result = llhttp_execute(&head->parser, line.data, line.len);

    if (head->field_count > EGRESS_MAX_HEAD_FIELDS)
        return error_set(err, ERROR_TOO_LARGE, "more than %d headers", EGRESS_MAX_HEAD_FIELDS);
    if (result != HPE_OK && result != HPE_PAUSED)
        return error_set(err, ERROR_INVALID, "%s", llhttp_get_error_reason(&head->parser));
    return true;
}

static bool check_parts(const struct proxy_head *head, struct error *err)
{
    if (head->parser.http_major != 1)
        return error_set(err, ERROR_INVALID, "only HTTP/1.0 and HTTP/1.1 are spoken");
    for (size_t i = 0; i < head->field_count; i++) {
        struct bytes name = buffer_bytes(&head->fields[i].name);

        if (name.len == 0 || strpbrk(name.data, " \t"))
            return error_set(err, ERROR_INVALID, "a header's name is empty or holds a space");
    }
    return true;
}

bool proxy_head_feed(struct proxy_head *head, struct bytes *input, struct error *err)
{
    while (input->len > 0 && !head->complete) {
        const char *newline = memchr(input->data, '\n', input->len);
        size_t len = newline ? (size_t)(newline - input->data) + 1 : input->len;

        head->size_bytes += len;
        if (head->size_bytes > EGRESS_MAX_HEAD_BYTES) {
            return error_set(err, ERROR_TOO_LARGE, "the head exceeds %d bytes",
                             EGRESS_MAX_HEAD_BYTES);
        }
        buffer_append(&head->line, bytes_slice(*input, 0, len));
        *input = bytes_slice(*input, len, input->len);
        if (!newline)
            break;
        if (!parse_line(head, buffer_bytes(&head->line), err))
            return false;
        buffer_clear(&head->line);
    }
    return !head->complete || check_parts(head, err);
}

static bool is_named(const struct proxy_field *field, const char *name)
{
    return strcasecmp(buffer_bytes(&field->name).data, name) == 0;
}

size_t proxy_head_find(const struct proxy_head *head, const char *name, struct bytes *value)
{
    size_t count = 0;

    for (size_t i = 0; i < head->field_count; i++) {
        if (is_named(&head->fields[i], name)) {
            *value = buffer_bytes(&head->fields[i].value);
            count++;
        }
    }
    return count;
}

void proxy_head_remove(struct proxy_head *head, const char *name)
{
    size_t kept = 0;

    for (size_t i = 0; i < head->field_count; i++) {
        struct proxy_field field = head->fields[i];

        head->fields[i] = (struct proxy_field){0};
        if (is_named(&field, name)) {
            buffer_clear(&field.name);
            buffer_clear(&field.value);
        } else {
            head->fields[kept++] = field;
        }
    }
    head->field_count = kept;
}

static bool list_has(const char *list, struct bytes word)
{
    while (*list) {
        size_t len = strcspn(list, ", \t");

        if (len == word.len && strncasecmp(list, word.data, len) == 0)
            return true;
        list += len + strspn(list + len, ", \t");
    }
    return false;
}

static bool stops_here(const struct proxy_head *head, const struct proxy_field *field)
{
    struct bytes name = buffer_bytes(&field->name);

    /* Were Connection able to remove these, a body would pass for a second request. */
    if (list_has("Content-Length, Transfer-Encoding", name))
        return false;
    if (list_has("Connection, Host, Keep-Alive, TE, Trailer, Upgrade", name) ||
        strncasecmp(name.data, "Proxy-", strlen("Proxy-")) == 0)
        return true;
    for (size_t i = 0; i < head->field_count; i++) {
        const struct proxy_field *other = &head->fields[i];

        if (is_named(other, "Connection") && list_has(buffer_bytes(&other->value).data, name))
            return true;
    }
    return false;
}

void proxy_head_write_fields(const struct proxy_head *head, struct buffer *out)
{
    for (size_t i = 0; i < head->field_count; i++) {
        const struct proxy_field *field = &head->fields[i];

        if (!stops_here(head, field)) {
            buffer_format(out, "%s: %s\r\n", buffer_bytes(&field->name).data,
                          buffer_bytes(&field->value).data);
        }
    }
}
