#include "gateway/http/head.h"

#include <strings.h>

const char *http_head_header(const struct http_head *head, const char *name)
{
    for (size_t i = 0; i + 1 < head->headers.count; i += 2) {
        if (strcasecmp(head->headers.items[i], name) == 0)
            return head->headers.items[i + 1];
    }
    return NULL;
}

size_t http_head_count(const struct http_head *head, const char *name)
{
    size_t count = 0;

    for (size_t i = 0; i + 1 < head->headers.count; i += 2) {
        if (strcasecmp(head->headers.items[i], name) == 0)
            count++;
    }
    return count;
}

bool http_head_lists(const struct http_head *head, const char *name, const char *item,
                     int (*compare)(const char *, const char *, size_t))
{
    static const char separators[] = ", \t";

    for (size_t i = 0; i + 1 < head->headers.count; i += 2) {
        if (strcasecmp(head->headers.items[i], name) != 0)
            continue;
        for (const char *rest = head->headers.items[i + 1]; *rest;) {
            size_t len = strcspn(rest, separators);

            if (len == strlen(item) && compare(rest, item, len) == 0)
                return true;
            rest += len + strspn(rest + len, separators);
        }
    }
    return false;
}

void http_head_clear(struct http_head *head)
{
    http_target_clear(&head->target);
    string_list_clear(&head->headers);
    *head = (struct http_head){0};
}
