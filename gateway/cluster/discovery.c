#include "gateway/cluster/discovery.h"

#include <netdb.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"

#define MAX_FILE_BYTES (64 * KIB)

bool discovery_is_same_address(const struct egress_target *a, const struct egress_target *b)
{
    return a->port == b->port && strcmp(a->host.text, b->host.text) == 0;
}

static bool add(struct discovery_list *list, struct bytes text, struct error *err)
{
    struct egress_target address;

    if (!egress_target_parse(text, 0, &address, err))
        return false;
    if (!address.host.is_address)
        return error_set(err, ERROR_INVALID, "a node is listed as IP:PORT, not by name");
    for (size_t i = 0; i < list->count; i++) {
        if (discovery_is_same_address(&list->items[i], &address))
            return true;
    }
    if (list->count == DISCOVERY_MAX_ADDRESSES)
        return error_set(err, ERROR_TOO_LARGE, "there are over %d addresses",
                         DISCOVERY_MAX_ADDRESSES);
    list->items = alloc_resize(list->items, list->count + 1, sizeof(address));
    list->items[list->count++] = address;
    return true;
}

bool discovery_parse(struct bytes text, struct discovery_list *list, struct error *err)
{
    for (size_t start = 0, number = 1; start < text.len; number++) {
        const char *newline = memchr(text.data + start, '\n', text.len - start);
        size_t end = newline ? (size_t)(newline - text.data) : text.len;
        struct bytes line = bytes_trim(bytes_slice(text, start, end));

        if (line.len > 0 && line.data[0] != '#' && !add(list, line, err))
            return error_wrap(err, "line %zu", number);
        start = end + 1;
    }
    return true;
}

static bool resolve(const struct egress_target *name, struct discovery_list *list,
                    struct error *err)
{
    struct addrinfo *answers = NULL;
    int code = getaddrinfo(name->host.text, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                           &answers);
    bool fits = true;

    if (code != 0)
        return error_set(err, ERROR_UNAVAILABLE, "%s: %s", name->host.text, gai_strerror(code));
    for (const struct addrinfo *answer = answers; answer && fits; answer = answer->ai_next) {
        struct egress_address address;

        if (!egress_address_from_sockaddr(answer->ai_addr, &address))
            continue;

        AUTO_FREE char *text = alloc_format(egress_address_is_v4(&address) ? "%s:%u" : "[%s]:%u",
                                            egress_address_format(&address).text, name->port);
        fits = add(list, bytes_of(text), err);
    }
    freeaddrinfo(answers);
    return fits;
}

bool discovery_read(const struct cluster_options *options, struct discovery_list *list,
                    struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!options->peers_file)
        return resolve(&options->peers_name, list, err);
    return file_read(options->peers_file, MAX_FILE_BYTES, &text, err) &&
           (discovery_parse(buffer_bytes(&text), list, err) ||
            error_wrap(err, "%s", options->peers_file));
}

void discovery_list_clear(struct discovery_list *list)
{
    free(list->items);
    *list = (struct discovery_list){0};
}
