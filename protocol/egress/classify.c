#include "protocol/egress/classify.h"

struct block {
    struct egress_range range;
    enum egress_class class;
};

/* clang-format off */
#define V4(bits, ...) {{{[10] = 0xff, 0xff, __VA_ARGS__}}, 96 + (bits)}
#define V6(bits, ...) {{{__VA_ARGS__}}, (bits)}

/* The first match wins, and an address with none is reserved. */
static const struct block blocks[] = {
    {V4(8,  0),                      EGRESS_UNSPECIFIED},
    {V4(8,  10),                     EGRESS_PRIVATE},
    {V4(10, 100, 64),                EGRESS_SHARED},
    {V4(8,  127),                    EGRESS_LOOPBACK},
    {V4(32, 168, 63, 129, 16),       EGRESS_PRIVATE},  /* Azure's services to its own guests */
    {V4(16, 169, 254),               EGRESS_LINK_LOCAL},
    {V4(12, 172, 16),                EGRESS_PRIVATE},
    {V4(24, 192, 0, 0),              EGRESS_RESERVED}, /* protocol assignments */
    {V4(24, 192, 0, 2),              EGRESS_RESERVED}, /* documentation */
    {V4(24, 192, 88, 99),            EGRESS_RESERVED}, /* 6to4 relays */
    {V4(16, 192, 168),               EGRESS_PRIVATE},
    {V4(15, 198, 18),                EGRESS_RESERVED}, /* benchmarks */
    {V4(24, 198, 51, 100),           EGRESS_RESERVED}, /* documentation */
    {V4(24, 203, 0, 113),            EGRESS_RESERVED}, /* documentation */
    {V4(4,  224),                    EGRESS_MULTICAST},
    {V4(4,  240),                    EGRESS_RESERVED}, /* future use, and broadcast */
    {V4(0,  0),                      EGRESS_PUBLIC},

    {V6(128, 0),                     EGRESS_UNSPECIFIED},
    {V6(128, [15] = 1),              EGRESS_LOOPBACK},
    {V6(23, 0x20, 0x01),             EGRESS_RESERVED}, /* protocol assignments */
    {V6(32, 0x20, 0x01, 0x0d, 0xb8), EGRESS_RESERVED}, /* documentation */
    {V6(20, 0x3f, 0xff),             EGRESS_RESERVED}, /* documentation */
    {V6(3,  0x20),                   EGRESS_PUBLIC},
    {V6(7,  0xfc),                   EGRESS_PRIVATE},
    {V6(10, 0xfe, 0x80),             EGRESS_LINK_LOCAL},
    {V6(10, 0xfe, 0xc0),             EGRESS_PRIVATE},  /* site-local */
    {V6(8,  0xff),                   EGRESS_MULTICAST},
};
/* clang-format on */

static const struct egress_range nat64 = V6(96, 0x00, 0x64, 0xff, 0x9b);
static const struct egress_range six_to_four = V6(16, 0x20, 0x02);
static const struct egress_range teredo = V6(32, 0x20, 0x01, 0x00, 0x00);

static enum egress_class look_up(const struct egress_address *address)
{
    for (size_t i = 0; i < ARRAY_LEN(blocks); i++) {
        if (egress_range_holds(&blocks[i].range, address))
            return blocks[i].class;
    }
    return EGRESS_RESERVED;
}

static enum egress_class classify_carried(const uint8_t bytes[4], const struct egress_ranges *own)
{
    struct egress_address address = egress_address_from_v4(bytes);
    enum egress_class class = look_up(&address);

    return class == EGRESS_PUBLIC && egress_ranges_hold(own, &address) ? EGRESS_OWN : class;
}

/* Packets go to both of its IPv4 addresses: the server's, and the client's, which is inverted. */
static enum egress_class classify_teredo(const struct egress_address *address,
                                         const struct egress_ranges *own)
{
    enum egress_class server = classify_carried(address->bytes + 4, own);
    uint8_t client[4];

    for (size_t i = 0; i < sizeof(client); i++)
        client[i] = (uint8_t)~address->bytes[12 + i];
    return server == EGRESS_PUBLIC ? classify_carried(client, own) : server;
}

enum egress_class egress_classify(const struct egress_address *address,
                                  const struct egress_ranges *own)
{
    enum egress_class class;

    if (egress_range_holds(&nat64, address))
        class = classify_carried(address->bytes + 12, own);
    else if (egress_range_holds(&six_to_four, address))
        class = classify_carried(address->bytes + 2, own);
    else if (egress_range_holds(&teredo, address))
        class = classify_teredo(address, own);
    else
        class = look_up(address);
    return class == EGRESS_PUBLIC && egress_ranges_hold(own, address) ? EGRESS_OWN : class;
}

const char *egress_class_phrase(enum egress_class class)
{
    static const char *const phrases[] = {
        [EGRESS_PUBLIC] = "a public address",
        [EGRESS_UNSPECIFIED] = "an unspecified address",
        [EGRESS_LOOPBACK] = "a loopback address",
        [EGRESS_PRIVATE] = "a private address",
        [EGRESS_LINK_LOCAL] = "a link-local address",
        [EGRESS_SHARED] = "a carrier-grade NAT address",
        [EGRESS_MULTICAST] = "a multicast address",
        [EGRESS_RESERVED] = "a reserved address",
        [EGRESS_OWN] = "an address of the gateway's host",
    };

    return phrases[class];
}
