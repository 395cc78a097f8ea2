#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocol/base/json_check.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "protocol/base/utf8.h"

static void only_whole_characters_have_a_length(void **state)
{
    static const struct {
        const char *text;
        size_t len;
    } examples[] = {
        {"a", 1},
        {"é", 2},
        {"\xed\x9f\xbf", 3},
        {"\xf4\x8f\xbf\xbf", 4},
        {"", 0},
        {"\x80", 0},
        {"\xc1\xbf", 0},
        {"\xe0\x9f\xbf", 0},
        {"\xed\xa0\x80", 0},
        {"\xf0\x8f\xbf\xbf", 0},
        {"\xf4\x90\x80\x80", 0},
        {"\xe2\x82", 0},
        {"\xe2\x82z", 0},
    };

    for (size_t i = 0; i < ARRAY_LEN(examples); i++)
        assert_int_equal(utf8_char_len(bytes_of(examples[i].text)), examples[i].len);
}

static void text_is_cut_and_masked_by_character(void **state)
{
    static const size_t boundaries[] = {0, 1, 1, 1, 1, 5, 6, 6};
    char broken[] = "é\xff\xe2\x82z";

    for (size_t at = 0; at < ARRAY_LEN(boundaries); at++)
        assert_int_equal(utf8_boundary(BYTES("a😀b"), at), boundaries[at]);
    assert_false(utf8_is_valid(bytes_of(broken)));
    utf8_mask_invalid(broken);
    assert_string_equal(broken, "é???z");
}

static void the_grammar_decides_what_is_an_object(void **state)
{
    static const char *const good[] = {
        "{}",
        " {\n}\t",
        "{\"a\":[],\"a\":{}}",
        "{\"\":[-0,1.5e-3,2E+9,true,false,null]}",
        "{\"a\":1000000000000000000000000000000,\"b\":1e999}",
        "{\"\\u0000\":\"\\ud800\\/é\"}",
    };
    static const char *const bad[] = {
        "",
        "[]",
        "{",
        "{}{}",
        "{},",
        "{\"a\"}",
        "{\"a\":}",
        "{\"a\":1,}",
        "{\"a\":[1,]}",
        "{\"a\":[}]",
        "{a:1}",
        "{\"a\":01}",
        "{\"a\":1.}",
        "{\"a\":-}",
        "{\"a\":tru}",
        "{\"a\":NaN}",
        "{\"a\":\"\n\"}",
        "{\"a\":\"\\x\"}",
        "{\"a\":\"\\u12\"}",
        "{\"a\":\"\xff\"}",
        "{\"a\":\"\\",
    };

    for (size_t i = 0; i < ARRAY_LEN(good); i++) {
        if (!json_check_object(bytes_of(good[i])))
            fail_msg("refused %s", good[i]);
    }
    for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
        if (json_check_object(bytes_of(bad[i])))
            fail_msg("took %s", bad[i]);
    }
}

static void nesting_has_a_limit(void **state)
{
    for (int depth = JSON_CHECK_MAX_DEPTH; depth <= JSON_CHECK_MAX_DEPTH + 1; depth++) {
        AUTO_BUFFER struct buffer text = {0};

        for (int i = 0; i < 2 * depth; i++)
            buffer_add(&text, i < depth - 1 ? "{\"a\":" : i < depth ? "{" : "}");
        assert_int_equal(json_check_object(buffer_bytes(&text)), depth == JSON_CHECK_MAX_DEPTH);
    }
}

static void mending_changes_only_the_faults(void **state)
{
    static const char *const examples[][2] = {
        {"{\"a\":[NaN,Infinity,-Infinity]}", "{\"a\":[null,null,null]}"},
        {"{\"NaN\":\"\\\" NaN\\\\\",\"b\":NaN}", "{\"NaN\":\"\\\" NaN\\\\\",\"b\":null}"},
        {"{\"\xff\":\"é\xc3\"}", "{\"" UTF8_REPLACEMENT "\":\"é" UTF8_REPLACEMENT "\"}"},
        {"{\"a\":\xff}", NULL},
        {"NaN", NULL},
    };

    for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
        AUTO_BUFFER struct buffer out = {0};

        assert_int_equal(json_check_mend(bytes_of(examples[i][0]), &out), examples[i][1] != NULL);
        if (examples[i][1])
            assert_string_equal(out.data, examples[i][1]);
    }
}

static void a_member_is_the_last_of_its_name_at_the_top(void **state)
{
    static const char *const examples[][2] = {
        {" { \"a\" : 12 } ", "12"},
        {"{\"a\":1,\"\\u0061\":2}", "2"},
        {"{\"b\":{\"a\":1},\"aa\":2}", ""},
        {"{\"b\":\"\\\\\",\"a\":[\"]\\\"\",{}]}", "[\"]\\\"\",{}]"},
        {"[\"a\",1]", ""},
        {"", ""},
    };

    for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
        if (!bytes_is(json_raw_member(bytes_of(examples[i][0]), "a"), examples[i][1]))
            fail_msg("misread %s", examples[i][0]);
    }
}

static void strings_are_decoded_and_encoded(void **state)
{
    AUTO_BUFFER struct buffer decoded = {0};
    AUTO_BUFFER struct buffer encoded = {0};

    json_raw_decode(BYTES("\"\\n\\/\\u00e9\\u0000\\ud83d\\ude00\\ud83d\\u0041\""), &decoded);
    json_raw_add_string(&encoded, BYTES("\"\\\t\0\x1f/é\xff"));
    assert_true(bytes_equal(buffer_bytes(&decoded), BYTES("\n/é\0😀" UTF8_REPLACEMENT "A")));
    assert_string_equal(encoded.data, "\"\\\"\\\\\\t\\u0000\\u001f/é" UTF8_REPLACEMENT "\"");
}

static void an_integer_must_be_whole_and_fit(void **state)
{
    static const char *const bad[] = {"9223372036854775808", "1.0", "1e3", "\"1\"", "null", ""};
    int64_t number = 0;

    assert_true(json_raw_integer(BYTES("-9223372036854775808"), &number) && number == INT64_MIN);
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        assert_false(json_raw_integer(bytes_of(bad[i]), &number));
}

static void members_are_escaped_unless_they_are_raw(void **state)
{
    AUTO_BUFFER struct buffer out = {0};

    MEMBERS_OPEN(&out, MEMBER_RAW("absent", BYTES("")), MEMBER_TEXT("text", "a\"{"),
                 MEMBER_TEXT("none", NULL), MEMBER_RAW("raw", BYTES("1.10e400")));
    MEMBERS_ADD(&out, MEMBER_OBJECT("in", MEMBER_INT("least", INT64_MIN), MEMBER_BOOL("no", 0)));
    members_begin(&out, "list", "[");
    MEMBERS_WRITE(&out, MEMBER_STRING("nul", BYTES("\0")));
    assert_string_equal(out.data, "{\"text\":\"a\\\"{\",\"none\":null,\"raw\":1.10e400,"
                                  "\"in\":{\"least\":-9223372036854775808,\"no\":false},"
                                  "\"list\":[{\"nul\":\"\\u0000\"}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_whole_characters_have_a_length),
        cmocka_unit_test(text_is_cut_and_masked_by_character),
        cmocka_unit_test(the_grammar_decides_what_is_an_object),
        cmocka_unit_test(nesting_has_a_limit),
        cmocka_unit_test(mending_changes_only_the_faults),
        cmocka_unit_test(a_member_is_the_last_of_its_name_at_the_top),
        cmocka_unit_test(strings_are_decoded_and_encoded),
        cmocka_unit_test(an_integer_must_be_whole_and_fit),
        cmocka_unit_test(members_are_escaped_unless_they_are_raw),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
