#include "protocol/egress/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"

enum {
    ADDRESS_BITS = 128,
    V4_OFFSET = 12,
    V4_OFFSET_BITS = 8 * V4_OFFSET,
};

static const struct egress_address v4_prefix = {{[10] = 0xff, [11] = 0xff}};

bool egress_address_is_v4(const struct egress_address *address)
{
    return memcmp(address->bytes, v4_prefix.bytes, V4_OFFSET) == 0;
}

bool egress_address_is_loopback(const struct egress_address *address)
{
    return egress_address_is_v4(address)
               ? address->bytes[12] == IN_LOOPBACKNET
               : memcmp(address->bytes, &in6addr_loopback, sizeof(address->bytes)) == 0;
}

struct egress_address egress_address_from_v4(const uint8_t bytes[4])
{
    struct egress_address address = v4_prefix;

    memcpy(address.bytes + V4_OFFSET, bytes, 4);
    return address;
}

bool egress_address_parse(struct bytes text, struct egress_address *address)
{
    char copy[INET6_ADDRSTRLEN] = "";

    if (text.len == 0 || text.len >= sizeof(copy) || memchr(text.data, '\0', text.len))
        return false;
    memcpy(copy, text.data, text.len);
    *address = v4_prefix;
    return inet_pton(AF_INET, copy, address->bytes + V4_OFFSET) == 1 ||
           inet_pton(AF_INET6, copy, address->bytes) == 1;
}

struct egress_address_text egress_address_format(const struct egress_address *address)
{
    struct egress_address_text out = {""};

    if (egress_address_is_v4(address))
        inet_ntop(AF_INET, address->bytes + V4_OFFSET, out.text, sizeof(out.text));
    else
        inet_ntop(AF_INET6, address->bytes, out.text, sizeof(out.text));
    return out;
}

bool egress_address_from_sockaddr(const struct sockaddr *from, struct egress_address *address)
{
    if (from && from->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const struct sockaddr_in *)from;

        *address = egress_address_from_v4((const uint8_t *)&v4->sin_addr);
        return true;
    }
    if (from && from->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)from;

        memcpy(address->bytes, &v6->sin6_addr, sizeof(address->bytes));
        return true;
    }
    return false;
}

socklen_t egress_address_to_sockaddr(const struct egress_address *address, uint16_t port,
                                     union egress_sockaddr *out)
{
    if (egress_address_is_v4(address)) {
        out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&out->v4.sin_addr, address->bytes + V4_OFFSET, sizeof(out->v4.sin_addr));
        return sizeof(out->v4);
    }
    out->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&out->v6.sin6_addr, address->bytes, sizeof(out->v6.sin6_addr));
    return sizeof(out->v6);
}

static bool begins_with(const struct egress_address *address, const struct egress_range *range)
{
    struct egress_address masked = *address;

    for (unsigned bit = range->bits; bit < ADDRESS_BITS; bit++)
        masked.bytes[bit / 8] &= (uint8_t) ~(0x80U >> (bit % 8));
    return memcmp(masked.bytes, range->base.bytes, sizeof(masked.bytes)) == 0;
}

bool egress_range_holds(const struct egress_range *range, const struct egress_address *address)
{
    return egress_address_is_v4(&range->base) == egress_address_is_v4(address) &&
           begins_with(address, range);
}

static bool parse_range(const char *text, struct egress_range *range, struct error *err)
{
    struct bytes base = {text, strcspn(text, "/")};

    if (!egress_address_parse(base, &range->base))
        return error_set(err, ERROR_INVALID, "expected an IP address, or a range as in 10.0.0.0/8");
    range->bits = ADDRESS_BITS;
    if (text[base.len] == '\0')
        return true;

    const char *digits = text + base.len + 1;
    unsigned implied = strchr(text, ':') ? 0 : V4_OFFSET_BITS;
    unsigned long bits = strtoul(digits, NULL, 10);

    if (digits[0] == '\0' || digits[strspn(digits, "0123456789")] != '\0' ||
        bits > ADDRESS_BITS - implied) {
        return error_set(err, ERROR_INVALID, "the prefix length must be from 0 to %u",
                         ADDRESS_BITS - implied);
    }
    range->bits = implied + (unsigned)bits;

    /* 10.1.2.3/8 is as likely a slip for one host as a way to write sixteen million. */
    return begins_with(&range->base, range) ||
           error_set(err, ERROR_INVALID, "the address has bits set past the prefix");
}

static void append(struct egress_ranges *ranges, struct egress_range range)
{
    ranges->items = alloc_resize(ranges->items, ranges->count + 1, sizeof(range));
    ranges->items[ranges->count++] = range;
}

bool egress_ranges_add(struct egress_ranges *ranges, const char *text, struct error *err)
{
    struct egress_range range = {0};

    if (ranges->count >= EGRESS_MAX_RANGES) {
        return error_set(err, ERROR_INVALID, "range \"%.300s\": at most %d ranges are allowed",
                         text, EGRESS_MAX_RANGES);
    }
    if (!parse_range(text, &range, err))
        return error_wrap(err, "range \"%.300s\"", text);
    append(ranges, range);
    return true;
}

bool egress_ranges_add_interfaces(struct egress_ranges *ranges, struct error *err)
{
    struct ifaddrs *interfaces;

    if (getifaddrs(&interfaces) < 0)
        return error_errno(err, "list this host's addresses");
    for (const struct ifaddrs *item = interfaces; item; item = item->ifa_next) {
        struct egress_range range = {.bits = ADDRESS_BITS};

        if (egress_address_from_sockaddr(item->ifa_addr, &range.base))
            append(ranges, range);
    }
    freeifaddrs(interfaces);
    return true;
}

bool egress_ranges_hold(const struct egress_ranges *ranges, const struct egress_address *address)
{
    for (size_t i = 0; i < ranges->count; i++) {
        if (egress_range_holds(&ranges->items[i], address))
            return true;
    }
    return false;
}

char *egress_range_format(const struct egress_range *range)
{
    struct egress_address_text base = egress_address_format(&range->base);
    unsigned implied = egress_address_is_v4(&range->base) ? V4_OFFSET_BITS : 0;

    if (range->bits == ADDRESS_BITS)
        return alloc_string(base.text);
    return alloc_format("%s/%u", base.text, range->bits - implied);
}

void egress_ranges_clear(struct egress_ranges *ranges)
{
    free(ranges->items);
    *ranges = (struct egress_ranges){0};
}
