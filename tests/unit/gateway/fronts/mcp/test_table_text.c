#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "gateway/fronts/mcp/table_text.h"

#define COLUMN "{\"name\":\"a\",\"type\":\"t\"}"

static void add_table(struct buffer *table, const char *value, int height, const char *more)
{
    buffer_add(table, "{\"columns\":[" COLUMN "],\"rows\":[");
    for (int i = 0; i < height; i++)
        buffer_format(table, "%s[%s]", i > 0 ? "," : "", value);
    buffer_format(table, "],\"row_count\":%d%s}", height, more);
}

static void no_value_reads_as_another(void **state)
{
    static const struct {
        const char *json, *text;
    } cases[] = {
        {"null", "null"},
        {"\"null\"", "\"null\""},
        {"\"\"", "\"\""},
        {"\"a \"", "\"a \""},
        {"\"\\\"a\\\"\"", "\"\\\"a\\\"\""},
        {"\"a\\nb\\r\\t\"", "a\\nb\\r\\t"},
        {"\"a\\\\nb\"", "\"a\\\\nb\""},
        {"\"C:\\\\data\"", "C:\\data"},
        {"\"\\u001b[31m\\u009b\\u0000\\u00a3\"", "\\u001b[31m\\u009b\\u0000£"},
        {"\"a|b\"", "a\\|b"},
        {"{\"k\":[19.99,\"|\"]}", "{\"k\":[19.99,\"\\|\"]}"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_BUFFER struct buffer table = {0};
        AUTO_BUFFER struct buffer text = {0};
        AUTO_BUFFER struct buffer wanted = {0};

        add_table(&table, cases[i].json, 1, "");
        table_write_text(buffer_bytes(&table), &text);
        buffer_format(&wanted, "|a|\n|-|\n|%s|\n[1 row. Types: t]\n", cases[i].text);
        assert_string_equal(text.data, wanted.data);
    }
}

static void values_are_cut_only_in_a_large_table(void **state)
{
    AUTO_BUFFER struct buffer value = {0};

    buffer_format(&value, "\"%05000d\"", 7);
    for (int height = 3; height <= 4; height++) {
        AUTO_BUFFER struct buffer table = {0};
        AUTO_BUFFER struct buffer text = {0};

        add_table(&table, value.data, height, "");
        table_write_text(buffer_bytes(&table), &text);
        assert_non_null(strstr(text.data, height == 3 ? "07|" : "00…|"));
    }
}

static void columns_that_are_left_out_are_counted(void **state)
{
    AUTO_BUFFER struct buffer table = {0};
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer json = {0};

    add_table(&table, "1", 1, ",\"column_count\":9");
    table_write_text(buffer_bytes(&table), &text);
    assert_non_null(strstr(text.data, "[1 row, first 1 of 9 columns. "));
    table_write_json(buffer_bytes(&table), &json);
    assert_string_equal(json.data, "{\"columns\":[" COLUMN
                                   "],\"column_count\":9,\"rows\":[[1]],\"row_count\":1}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_value_reads_as_another),
        cmocka_unit_test(values_are_cut_only_in_a_large_table),
        cmocka_unit_test(columns_that_are_left_out_are_counted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
