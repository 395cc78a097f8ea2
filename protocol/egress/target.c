#include "protocol/egress/target.h"

#include <stdio.h>

enum {
    MAX_LABEL_BYTES = 63
};

static void set_address(struct egress_host *host, const struct egress_address *address)
{
    struct egress_address_text plain = egress_address_format(address);

    *host = (struct egress_host){.is_address = true, .address = *address};
    snprintf(host->text, sizeof(host->text), egress_address_is_v4(address) ? "%s" : "[%s]",
             plain.text);
}

static bool parse_bracketed(struct bytes text, struct egress_host *host, struct error *err)
{
    struct egress_address address;

    if (!bytes_ends_with(text, "]") || !memchr(text.data, ':', text.len) ||
        !egress_address_parse(bytes_slice(text, 1, text.len - 1), &address))
        return error_set(err, ERROR_INVALID, "brackets must hold an IPv6 address, with no zone");
    set_address(host, &address);
    return true;
}

static bool explain_character(char c, struct error *err)
{
    if (c == ':')
        return error_set(err, ERROR_INVALID, "an IPv6 address needs brackets, as in [2001:db8::1]");
    if (c == '*')
        return error_set(err, ERROR_INVALID, "\"*\" can only begin a rule, as in *.example.org");
    if (c & 0x80)
        return error_set(err, ERROR_INVALID, "write an international name in its xn-- form");
    return error_set(err, ERROR_INVALID, "a host name has only letters, digits, '-', '_' and '.'");
}

static bool copy_name(struct bytes text, struct egress_host *host, struct error *err)
{
    if (text.len == 0)
        return error_set(err, ERROR_INVALID, "the host is missing");
    if (text.len > EGRESS_MAX_NAME_BYTES)
        return error_set(err, ERROR_INVALID, "the host exceeds %d bytes", EGRESS_MAX_NAME_BYTES);

    *host = (struct egress_host){0};
    for (size_t i = 0; i < text.len; i++) {
        char c = text.data[i];

        if (c >= 'A' && c <= 'Z')
            c = (char)(c - 'A' + 'a');
        if (c == '\0' || !strchr("abcdefghijklmnopqrstuvwxyz0123456789-_.", c))
            return explain_character(c, err);
        host->text[i] = c;
    }
    return true;
}

/* NULL if any label is empty or too long. */
static const char *last_label(const char *name)
{
    for (;;) {
        size_t len = strcspn(name, ".");

        if (len == 0 || len > MAX_LABEL_BYTES)
            return NULL;
        if (name[len] == '\0')
            return name;
        name += len + 1;
    }
}

static bool is_number(const char *label)
{
    if (label[0] == '0' && label[1] == 'x')
        return label[2 + strspn(label + 2, "0123456789abcdef")] == '\0';
    return label[strspn(label, "0123456789")] == '\0';
}

bool egress_host_parse(struct bytes text, struct egress_host *host, struct error *err)
{
    struct egress_address address;

    if (bytes_starts_with(text, "["))
        return parse_bracketed(text, host, err);
    if (bytes_ends_with(text, "."))
        text.len--;
    if (!copy_name(text, host, err))
        return false;

    const char *label = last_label(host->text);
    if (!label) {
        return error_set(err, ERROR_INVALID, "each part of a host name has 1 to %d characters",
                         MAX_LABEL_BYTES);
    }
    if (!is_number(label))
        return true;
    if (!egress_address_parse(text, &address)) {
        return error_set(err, ERROR_INVALID,
                         "write an IPv4 address as four decimal numbers without leading zeros");
    }
    set_address(host, &address);
    return true;
}

bool egress_port_parse(struct bytes text, uint16_t *port, struct error *err)
{
    unsigned value = 0;
    size_t i = 0;

    for (; i < text.len && value <= UINT16_MAX && text.data[i] >= '0' && text.data[i] <= '9'; i++)
        value = value * 10 + (unsigned)(text.data[i] - '0');
    if (i < text.len || value == 0 || value > UINT16_MAX)
        return error_set(err, ERROR_INVALID, "the port must be a number from 1 to %d", UINT16_MAX);
    *port = (uint16_t)value;
    return true;
}

void egress_target_split(struct bytes text, struct bytes *host, struct bytes *port)
{
    size_t start = text.len;

    while (start > 0 && text.data[start - 1] != ':' && text.data[start - 1] != ']')
        start--;
    if (start > 0 && text.data[start - 1] == ':') {
        *host = bytes_slice(text, 0, start - 1);
        *port = bytes_slice(text, start, text.len);
    } else {
        *host = text;
        *port = (struct bytes){0};
    }
}

bool egress_target_parse(struct bytes text, uint16_t default_port, struct egress_target *target,
                         struct error *err)
{
    struct bytes host;
    struct bytes port;

    egress_target_split(text, &host, &port);
    if (!egress_host_parse(host, &target->host, err))
        return false;
    if (port.data)
        return egress_port_parse(port, &target->port, err);
    target->port = default_port;
    return default_port != 0 || error_set(err, ERROR_INVALID, "the port is missing");
}
