/* Addresses here are only classified. Nothing opens a connection. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocol/base/alloc.h"
#include "protocol/base/string_list.h"
#include "protocol/egress/policy.h"

static struct egress_address address_of(const char *text)
{
    struct egress_address address;

    if (!egress_address_parse(bytes_of(text), &address))
        fail_msg("%s is not an address", text);
    return address;
}

/* Each block's first and last address, and its neighbours on both sides. */
static const struct {
    enum egress_class class;
    const char *addresses;
} classes[] = {
    {EGRESS_UNSPECIFIED, "0.0.0.0 0.255.255.255 :: ::ffff:0.0.0.0"},
    {EGRESS_LOOPBACK, "127.0.0.0 127.255.255.255 ::1"},
    {EGRESS_PRIVATE, "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.0 "
                     "192.168.255.255 168.63.129.16 fc00:: fdff:ffff:: fec0:: feff::"},
    {EGRESS_LINK_LOCAL, "169.254.0.0 169.254.255.255 fe80:: febf:ffff::"},
    {EGRESS_SHARED, "100.64.0.0 100.127.255.255"},
    {EGRESS_MULTICAST, "224.0.0.0 239.255.255.255 ff00:: ff02::1"},
    {EGRESS_RESERVED, "192.0.0.0 192.0.0.255 192.0.2.0 192.0.2.255 192.88.99.1 198.18.0.0 "
                      "198.19.255.255 198.51.100.1 203.0.113.7 240.0.0.0 255.255.255.255 100::1 "
                      "1fff:ffff:: 2001:1:: 2001:1ff:: 2001:db8::1 3fff:fff:: 4000:: fe00::"},
    {EGRESS_PUBLIC, "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 "
                    "128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 "
                    "192.0.3.0 192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 "
                    "223.255.255.255 2001:200:: 2001:db7:: 2001:db9:: 2003:: 3fff:1000::"},

    /* Mapped, NAT64, 6to4, Teredo's server and Teredo's client, in that order. */
    {EGRESS_LOOPBACK, "::ffff:127.0.0.1 64:ff9b::127.0.0.1 2002:7f00:1:: 2001:0:7f00:1::f4ff:fffe "
                      "2001:0:b00:1::80ff:fffe"},
    {EGRESS_PRIVATE, "::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1:: 2001:0:a00:1::f4ff:fffe "
                     "2001:0:b00:1::f5ff:fffe"},
    {EGRESS_PUBLIC, "::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1:: 2001:0:b00:1::f4ff:fffe"},
    {EGRESS_OWN, "11.0.0.9 ::ffff:11.0.0.9 64:ff9b::11.0.0.9 2002:b00:9:: 2003::9"},

    /* Compatible, translated, and NAT64's prefix for local use. */
    {EGRESS_RESERVED, "::127.0.0.1 ::11.0.0.1 ::ffff:0:127.0.0.1 64:ff9b:1::11.0.0.1"},
};

static void addresses_fall_in_their_classes(void **state)
{
    CLEANUP(egress_ranges_clear) struct egress_ranges own = {0};
    struct error err;

    (void)state;
    assert_true(egress_ranges_add(&own, "11.0.0.9", &err));
    assert_true(egress_ranges_add(&own, "2003::9", &err));
    for (size_t i = 0; i < ARRAY_LEN(classes); i++) {
        AUTO_STRINGS struct string_list texts = {0};

        string_list_split(&texts, classes[i].addresses, ' ');
        for (size_t j = 0; j < texts.count; j++) {
            struct egress_address address = address_of(texts.items[j]);
            enum egress_class class = egress_classify(&address, &own);

            if (class != classes[i].class)
                fail_msg("%s is taken for %s", texts.items[j], egress_class_phrase(class));
            assert_int_equal(egress_policy_admits(&(struct egress_policy){0}, &address, &own),
                             class == EGRESS_PUBLIC);
        }
    }
}

static void the_operator_opens_only_what_is_named(void **state)
{
    static const struct {
        const char *range;
        const char *address;
        bool admitted;
    } cases[] = {
        {"10.1.2.3", "10.1.2.3", true},
        {"10.1.2.3", "10.1.2.2", false},
        {"10.1.2.0/23", "10.1.3.255", true},
        {"10.1.2.0/23", "10.1.4.0", false},
        {"10.0.0.0/8", "::ffff:a00:1", true},
        {"10.0.0.0/8", "64:ff9b::a00:1", false},
        {"::ffff:a00:0/104", "10.0.0.1", true},
        {"0.0.0.0/0", "127.0.0.1", true},
        {"0.0.0.0/0", "::1", false},
        {"::/0", "127.0.0.1", false},
        {"fd00::/8", "fd12::1", true},
        {"fd00::/8", "fc12::1", false},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_EGRESS_POLICY struct egress_policy policy = {0};
        struct egress_address address = address_of(cases[i].address);
        struct error err;

        assert_true(egress_ranges_add(&policy.allow_private, cases[i].range, &err));
        if (egress_policy_admits(&policy, &address, &(struct egress_ranges){0}) !=
            cases[i].admitted)
            fail_msg("%s against %s", cases[i].address, cases[i].range);
    }
}

static void a_bad_range_is_quoted_and_explained(void **state)
{
    static const char *const cases[][2] = {
        {"", "expected an IP"},        {"localhost", "expected an IP"},
        {"10/8", "expected an IP"},    {"010.0.0.0/8", "expected an IP"},
        {"[::1]", "expected an IP"},   {"10.0.0.0/", "0 to 32"},
        {"10.0.0.0/33", "0 to 32"},    {"10.0.0.0/-0", "0 to 32"},
        {"10.0.0.0/8 ", "0 to 32"},    {"::/129", "0 to 128"},
        {"::/4294967296", "0 to 128"}, {"10.1.2.3/8", "past the prefix"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *quoted = alloc_format("range \"%s\": ", cases[i][0]);
        struct error err = {0};

        if (egress_ranges_add(&(struct egress_ranges){0}, cases[i][0], &err) ||
            !strstr(err.message, quoted) || !strstr(err.message, cases[i][1]))
            fail_msg("%s gave: %s", cases[i][0], err.message);
    }
}

static void interfaces_are_listed_as_single_addresses(void **state)
{
    CLEANUP(egress_ranges_clear) struct egress_ranges own = {0};
    struct egress_address loopback = address_of("127.0.0.1");
    struct egress_address neighbour = address_of("127.9.9.9");
    struct error err;

    (void)state;
    assert_true(egress_ranges_add_interfaces(&own, &err));
    assert_true(egress_ranges_hold(&own, &loopback));
    assert_false(egress_ranges_hold(&own, &neighbour));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_fall_in_their_classes),
        cmocka_unit_test(the_operator_opens_only_what_is_named),
        cmocka_unit_test(a_bad_range_is_quoted_and_explained),
        cmocka_unit_test(interfaces_are_listed_as_single_addresses),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
