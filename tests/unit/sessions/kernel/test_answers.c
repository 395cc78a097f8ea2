#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "sessions/kernel/introspection/answers.h"

#define COLUMN "{\"name\":\"a\",\"type\":\"t\"}"

static void only_a_whole_table_passes(void **state)
{
    static const struct {
        const char *text;
        bool passes;
    } cases[] = {
        {"{\"columns\":[" COLUMN "],\"rows\":[[{}]],\"row_count\":9}", true},
        {"{\"columns\":[],\"rows\":[],\"row_count\":null}", true},
        {"{\"columns\":[" COLUMN "],\"rows\":[],\"row_count\":0,\"column_count\":2}", true},
        {"{\"columns\":[" COLUMN "],\"rows\":[],\"row_count\":0,\"column_count\":1}", false},
        {"{\"columns\":[],\"rows\":[],\"row_count\":0,\"column_count\":\"2\"}", false},
        {"{\"columns\":[],\"rows\":[],\"row_count\":0,\"columns_name\":\"year\"}", true},
        {"{\"columns\":[],\"rows\":[],\"row_count\":0,\"columns_name\":[]}", false},
        {"null", false},
        {"{\"columns\":[],\"rows\":[],\"row_count\":0},\"status\":\"ok\"", false},
        {"{\"columns\":[],\"rows\":[],\"row_count\":0,\"more\":1}", false},
        {"{\"columns\":[],\"rows\":[],\"row_count\":-1}", false},
        {"{\"columns\":{},\"rows\":[],\"row_count\":0}", false},
        {"{\"columns\":[\"a\"],\"rows\":[],\"row_count\":0}", false},
        {"{\"columns\":[" COLUMN "],\"rows\":[[1,2]],\"row_count\":1}", false},
        {"{\"columns\":[" COLUMN "],\"rows\":[{\"a\":1}],\"row_count\":1}", false},
        {"{\"columns\":[" COLUMN "],\"rows\":[[NaN]],\"row_count\":1}", false},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        if (answers_is_table(bytes_of(cases[i].text)) != cases[i].passes)
            fail_msg("misjudged %s", cases[i].text);
    }
}

static void variables_keep_their_shape(void **state)
{
    AUTO_BUFFER struct buffer out = {0};
    struct error err;

    assert_false(answers_variables(BYTES("{\"variables\":"), &out, &err));
    assert_false(answers_variables(BYTES("{\"variables\":3}"), &out, &err));
    assert_true(answers_variables(
        BYTES("{\"variables\":[{\"name\":\"x\",\"type\":1,\"shape\":[1.5],\"more\":0}]}"), &out,
        &err));
    assert_string_equal(out.data, "{\"variables\":[{\"name\":\"x\",\"type\":\"\",\"shape\":null,"
                                  "\"preview\":\"\"}],\"truncated\":false}");
}

static void completions_stay_within_the_code(void **state)
{
    static const struct {
        const char *content, *answer;
    } cases[] = {
        {"{}", "{\"matches\":[],\"cursor_start\":2,\"cursor_end\":2}"},
        {"{\"matches\":[1,\"a\",null,\"b\"],\"cursor_start\":-4,\"cursor_end\":99}",
         "{\"matches\":[\"a\",\"b\"],\"cursor_start\":0,\"cursor_end\":5}"},
        {"{\"matches\":{\"a\":\"b\"},\"cursor_start\":4,\"cursor_end\":1}",
         "{\"matches\":[],\"cursor_start\":1,\"cursor_end\":1}"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_BUFFER struct buffer out = {0};

        answers_completion(bytes_of(cases[i].content), 2, 5, &out);
        assert_string_equal(out.data, cases[i].answer);
    }
}

static void inspection_survives_wrong_types(void **state)
{
    AUTO_BUFFER struct buffer out = {0};

    answers_inspection(BYTES("{\"found\":\"yes\",\"data\":[1]}"), &out);
    assert_string_equal(out.data, "{\"found\":false,\"text\":\"\",\"data\":{}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_whole_table_passes),
        cmocka_unit_test(variables_keep_their_shape),
        cmocka_unit_test(completions_stay_within_the_code),
        cmocka_unit_test(inspection_survives_wrong_types),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
