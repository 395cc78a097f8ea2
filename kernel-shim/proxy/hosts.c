#include "kernel-shim/proxy/hosts.h"

#include <strings.h>

#include "protocol/base/utf8.h"

/* Removes and returns what comes before the first `separator`, which goes too. */
static struct bytes take_until(struct bytes *text, char separator)
{
    const char *found = memchr(text->data, separator, text->len);
    struct bytes taken = bytes_slice(*text, 0, found ? (size_t)(found - text->data) : text->len);

    *text = bytes_slice(*text, taken.len + (found != NULL), text->len);
    return taken;
}

static struct bytes take_word(struct bytes *line)
{
    struct bytes rest = bytes_trim(*line);
    size_t len = 0;

    while (len < rest.len && !isspace((unsigned char)rest.data[len]))
        len++;
    *line = bytes_slice(rest, len, rest.len);
    return bytes_slice(rest, 0, len);
}

static bool has_name(struct bytes names, const char *name)
{
    for (struct bytes word; (word = take_word(&names)).len > 0;) {
        if (word.len == strlen(name) && strncasecmp(word.data, name, word.len) == 0)
            return true;
    }
    return false;
}

size_t proxy_hosts_find(struct bytes text, const char *name, struct egress_address *addresses,
                        size_t capacity)
{
    size_t count = 0;

    for (text = utf8_skip_mark(text); text.len > 0 && count < capacity;) {
        struct bytes line = take_until(&text, '\n');
        struct bytes entry = take_until(&line, '#');
        struct bytes address = take_word(&entry);

        count += has_name(entry, name) && egress_address_parse(address, &addresses[count]);
    }
    return count;
}
