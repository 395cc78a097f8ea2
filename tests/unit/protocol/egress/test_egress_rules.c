#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/packet.h"
#include "protocol/egress/control.h"

#define LABEL_61 "abcdefghijabcdefghijabcdefghijabcdefghijabcdefghijabcdefghija"
#define LABEL_63 LABEL_61 "bc"
#define LONGEST_NAME LABEL_63 "." LABEL_63 "." LABEL_63 "." LABEL_61

static struct egress_rules rules_of(const char *words)
{
    AUTO_STRINGS struct string_list texts = {0};
    struct egress_rules rules = {0};
    struct error err;

    string_list_split(&texts, words, ' ');
    for (size_t i = 0; i < texts.count; i++) {
        if (!egress_rules_add(&rules, texts.items[i], &err))
            fail_msg("%s", err.message);
    }
    return rules;
}

static void rules_have_one_spelling(void **state)
{
    static const char *const cases[][2] = {
        {"Example.ORG.", "example.org"},
        {"*.Example.org.:443", "*.example.org:443"},
        {"203.0.113.7:8080", "203.0.113.7:8080"},
        {"[2001:DB8:0::1]:443", "[2001:db8::1]:443"},
        {"[2001:db8::1]", "[2001:db8::1]"},
        {"[::ffff:cb00:7107]", "203.0.113.7"},
        {"host:*", "host:*"},
        {"*", "*"},
        {"*:*", "*:*"},
        {"*:65535", "*:65535"},
        {"1.2.3.4.example_1.0xg", "1.2.3.4.example_1.0xg"},
        {LONGEST_NAME ".", LONGEST_NAME},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_EGRESS_RULES struct egress_rules rules = rules_of(cases[i][0]);
        AUTO_FREE char *text = egress_rule_format(&rules.items[0]);

        assert_string_equal(text, cases[i][1]);
    }
}

static void a_bad_rule_is_quoted_and_explained(void **state)
{
    static const char *const cases[][2] = {
        {"", "missing"},
        {":443", "missing"},
        {"*.", "missing"},
        {"https://example.org", "not a URL"},
        {"10.0.0.0/8", "or a range"},
        {"example.org:", "port"},
        {"example.org:0", "port"},
        {"example.org:65536", "port"},
        {"example.org:4294967739", "port"},
        {"example.org:+80", "port"},
        {"example.org:80-90", "port"},
        {"*example.org", "only begin"},
        {"a.*.org", "only begin"},
        {"*.1.2.3.4", "not an address"},
        {".example.org", "each part"},
        {"example.org..", "each part"},
        {LABEL_63 "x.org", "each part"},
        {LONGEST_NAME "x", "exceeds 253"},
        {"a b.org", "only letters"},
        {"user@example.org", "only letters"},
        {"b\xc3\xbcro.org", "xn--"},
        {"2001:db8::1", "needs brackets"},
        {"[2001:db8::1", "brackets must"},
        {"[fe80::1%eth0]", "no zone"},
        {"[1.2.3.4]", "brackets must"},
        {"[", "brackets must"},
        {"2130706433", "four decimal"},
        {"0x7F000001", "four decimal"},
        {"0x7f.0.0.1", "four decimal"},
        {"127.0.0.0x1", "four decimal"},
        {"0177.0.0.1", "four decimal"},
        {"127.0.0.01", "four decimal"},
        {"127.1", "four decimal"},
        {"127.1.", "four decimal"},
        {"0", "four decimal"},
        {"1.2.3.256", "four decimal"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *quoted = alloc_format("rule \"%s\": ", cases[i][0]);
        struct egress_rule rule;
        struct error err = {0};

        if (egress_rule_parse(cases[i][0], &rule, &err) || err.kind != ERROR_INVALID ||
            !strstr(err.message, quoted) || !strstr(err.message, cases[i][1]))
            fail_msg("%s gave: %s", cases[i][0], err.message);
    }
}

struct match {
    const char *rules;
    const char *subject;
    bool expected;
};

static void rules_allow_only_what_they_name(void **state)
{
    static const struct match cases[] = {
        {"", "example.org:443", false},
        {"example.org", "example.org:80", true},
        {"example.org", "EXAMPLE.org.:443", true},
        {"example.org", "example.org:8080", false},
        {"example.org", "www.example.org:443", false},
        {"example.org", "example.org.evil.test:443", false},
        {"example.org:22", "example.org:443", false},
        {"example.org:*", "example.org:22", true},
        {"*.example.org:443", "a.b.example.org:443", true},
        {"*.example.org:443", "a.example.org:80", false},
        {"*.example.org", "example.org:443", false},
        {"*.example.org", "badexample.org:443", false},
        {"a.org:1 b.org:2", "b.org:2", true},
        {"a.org:1 b.org:2", "a.org:2", false},
        {"203.0.113.7:8080", "[::ffff:203.0.113.7]:8080", true},
        {"203.0.113.7:8080", "203.0.113.70:8080", false},
        {"[2001:db8::1]:443", "[2001:db8:0:0::1]:443", true},
        {"*", "203.0.113.7:443", true},
        {"*", "example.org:22", false},
        {"*:*", "example.org:22", true},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_EGRESS_RULES struct egress_rules rules = rules_of(cases[i].rules);
        struct egress_target target;
        struct error err;

        assert_true(egress_target_parse(bytes_of(cases[i].subject), 0, &target, &err));
        if (egress_rules_allow(&rules, &target) != cases[i].expected)
            fail_msg("%s against %s", cases[i].subject, cases[i].rules);
    }
}

static void a_session_can_only_narrow(void **state)
{
    static const struct match cases[] = {
        {"", "", true},
        {"", "a.org", false},
        {"a.org", "a.org:443 a.org", true},
        {"a.org", "a.org:443 b.org", false},
        {"a.org:443", "a.org", false},
        {"a.org:443 *.org:80", "a.org", true},
        {"a.org", "a.org:*", false},
        {"a.org:*", "a.org a.org:22 a.org:*", true},
        {"a.org", "*.a.org", false},
        {"*.a.org", "a.org", false},
        {"*.a.org", "*.a.org b.a.org *.b.a.org", true},
        {"*.a.org", "*.org", false},
        {"*.a.org", "*.ba.org", false},
        {"*.org", "*", false},
        {"*", "* *.org 203.0.113.7", true},
        {"*", "*:*", false},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_EGRESS_RULES struct egress_rules ceiling = rules_of(cases[i].rules);
        AUTO_EGRESS_RULES struct egress_rules wanted = rules_of(cases[i].subject);
        struct error err = {.kind = ERROR_FAILED};

        if (egress_rules_within(&wanted, &ceiling, &err) != cases[i].expected)
            fail_msg("%s within %s", cases[i].subject, cases[i].rules);
        assert_int_equal(err.kind, cases[i].expected ? ERROR_FAILED : ERROR_FORBIDDEN);
    }
}

static void the_largest_policy_fits_a_packet(void **state)
{
    AUTO_EGRESS_POLICY struct egress_policy policy = {0};
    AUTO_EGRESS_POLICY struct egress_policy copy = {0};
    int64_t serial = 0;
    struct error err;

    (void)state;
    while (egress_rules_add(&policy.allow, "*." LONGEST_NAME ":65535", &err))
        continue;
    assert_non_null(strstr(err.message, "at most 256 rules"));
    while (egress_ranges_add(&policy.allow_private, "fd00:1111:2222:3333:4444:5555:6666:7776/127",
                             &err))
        continue;
    assert_non_null(strstr(err.message, "at most 256 ranges"));

    AUTO_JSON json_t *packet = egress_start_packet(&(struct egress_settings){0}, &policy, 7);
    AUTO_FREE char *text = json_to_text(packet);

    assert_true(strlen(text) < PACKET_MAX_BYTES);
    assert_true(egress_update_read(packet, &copy, &serial, &err));
    assert_int_equal(serial, 7);
    assert_int_equal(copy.allow.count, EGRESS_MAX_RULES);
    assert_int_equal(copy.allow_private.count, EGRESS_MAX_RANGES);
}

static void nameservers_must_be_addresses(void **state)
{
    AUTO_JSON json_t *config = json_pack("{s[sss]}", "dns", "192.0.2.1", "[::1]:5353", "ns.org");
    struct egress_nameservers nameservers = {0};
    struct error err;

    (void)state;
    assert_false(egress_nameservers_read(config, "dns", &nameservers, &err));
    assert_string_equal(err.message, "\"dns\": \"ns.org\": expected an address, not a name");
    assert_int_equal(nameservers.items[0].port, 53);
    assert_int_equal(nameservers.items[1].port, 5353);
}

static void forged_events_are_refused(void **state)
{
    static const char *const cases[] = {
        "{}",
        "{\"kind\": 4}",
        "{\"kind\": 1, \"verdict\": 3}",
        "{\"kind\": 1, \"port\": 65536}",
        "{\"kind\": 1, \"host\": 1}",
        "{\"kind\": 2, \"count\": -1}",
        ("{\"kind\": 3, \"reason\": \"" LONGEST_NAME LONGEST_NAME LONGEST_NAME LONGEST_NAME LABEL_63
         "\"}"),
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct egress_event event;
        struct error err;
        AUTO_JSON json_t *packet = json_parse_object(bytes_of(cases[i]), &err);

        assert_non_null(packet);
        assert_false(egress_event_read(packet, &event, &err));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_have_one_spelling),
        cmocka_unit_test(a_bad_rule_is_quoted_and_explained),
        cmocka_unit_test(rules_allow_only_what_they_name),
        cmocka_unit_test(a_session_can_only_narrow),
        cmocka_unit_test(the_largest_policy_fits_a_packet),
        cmocka_unit_test(nameservers_must_be_addresses),
        cmocka_unit_test(forged_events_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
