#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocol/base/json_check.h"
#include "protocol/nbformat/bundle.h"
#include "protocol/nbformat/outputs.h"
#include "protocol/nbformat/terminal.h"

/* The JSON in these tables has ' for ", to spare the backslashes. */
static struct buffer json_of(const char *text)
{
    struct buffer json = {0};

    buffer_add(&json, text);
    for (char *quote = json.data; (quote = strchr(quote, '\''));)
        *quote = '"';
    return json;
}

static void assert_json(const struct buffer *actual, const char *expected)
{
    AUTO_BUFFER struct buffer json = json_of(expected);

    assert_string_equal(buffer_bytes(actual).data, json.data);
}

static void add(struct outputs *outputs, const char *type, const char *content)
{
    AUTO_BUFFER struct buffer json = json_of(content);

    assert_true(json_check_object(buffer_bytes(&json)));
    outputs_add(outputs, bytes_of(type), buffer_bytes(&json));
}

static void any_content_makes_a_valid_output(void **state)
{
    static const char *const cases[][3] = {
        {"stream", "{}", "[{'output_type':'stream','name':'stdout','text':''}]"},
        {"stream", "{'text':['a','b'],'name':'std\\u0065rr','more':1}",
         "[{'output_type':'stream','name':'stderr','text':'ab'}]"},
        {"stream", "{'name':7,'text':12}",
         "[{'output_type':'stream','name':'stdout','text':'12'}]"},
        {"display_data", "{'data':['x'],'metadata':null,'transient':{}}",
         "[{'output_type':'display_data','data':{},'metadata':{}}]"},
        {"display_data", "{'data':{'text/plain':[1],'a\\r\\nb':'x','application/a+json':[1]}}",
         "[{'output_type':'display_data','data':{'text/plain':'[1]','application/a+json':[1]},"
         "'metadata':{}}]"},
        {"display_data", "{'metadata':{'cellblock':{'references':{'a':{'url':'x'}},'b':1}}}",
         "[{'output_type':'display_data','data':{},'metadata':{'cellblock':{'b':1}}}]"},
        {"execute_result", "{'execution_count':-1,'metadata':{'n':123456789012345678901234567890}}",
         "[{'output_type':'execute_result','execution_count':null,'data':{},"
         "'metadata':{'n':123456789012345678901234567890}}]"},
        {"error", "{'ename':null,'evalue':2,'traceback':'a'}",
         "[{'output_type':'error','ename':'','evalue':'2','traceback':['a']}]"},
        {"error", "{'traceback':['a',1,null]}",
         "[{'output_type':'error','ename':'','evalue':'','traceback':['a','1','']}]"},
        {"status", "{}", "[]"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_OUTPUTS struct outputs *outputs = outputs_new();
        AUTO_BUFFER struct buffer list = {0};

        add(outputs, cases[i][0], cases[i][1]);
        outputs_write(outputs, &list, NULL);
        assert_json(&list, cases[i][2]);
    }
}

static void values_too_deep_for_python_are_left_out(void **state)
{
    AUTO_OUTPUTS struct outputs *outputs = outputs_new();
    AUTO_BUFFER struct buffer deep = {0};
    AUTO_BUFFER struct buffer content = {0};
    AUTO_BUFFER struct buffer list = {0};

    for (int i = 0; i < 2 * (NBFORMAT_MAX_DEPTH + 1); i++)
        buffer_add(&deep, i <= NBFORMAT_MAX_DEPTH ? "[" : "]");
    buffer_format(&content, "{'data':{'application/json':%s,'a/b':'c'},'metadata':{'a':%s}}",
                  deep.data, deep.data);
    add(outputs, "display_data", content.data);
    outputs_write(outputs, &list, NULL);
    assert_json(&list, "[{'output_type':'display_data','data':{'a/b':'c'},'metadata':{}}]");
}

static void only_neighbouring_streams_of_one_name_merge(void **state)
{
    AUTO_OUTPUTS struct outputs *outputs = outputs_new();
    AUTO_BUFFER struct buffer list = {0};
    AUTO_BUFFER struct buffer text = {0};

    add(outputs, "stream", "{'name':'stdout','text':'a\\\\'}");
    add(outputs, "stream", "{'name':'stdout','text':'\\rb'}");
    add(outputs, "stream", "{'name':'stderr','text':'c'}");
    add(outputs, "stream", "{'name':'stdout','text':'\\u00e9'}");
    outputs_write(outputs, &list, NULL);
    assert_json(&list, "[{'output_type':'stream','name':'stdout','text':'a\\\\\\rb'},"
                       "{'output_type':'stream','name':'stderr','text':'c'},"
                       "{'output_type':'stream','name':'stdout','text':'\\u00e9'}]");
    outputs_stream(outputs, "stdout", &text);
    assert_string_equal(text.data, "a\\\rbé");
}

static void large_items_become_references(void **state)
{
    AUTO_OUTPUTS struct outputs *outputs = outputs_new();
    AUTO_BUFFER struct buffer list = {0};

    add(outputs, "stream", "{'text':'streams stay whole'}");
    add(outputs, "display_data",
        "{'data':{'image/png':'YWJjZGVm','text/plain':'x','image/svg+xml':'<svg></svg>'},"
        "'metadata':{'a':1}}");
    outputs_write(outputs, &list, &(struct output_references){8, "/o"});
    assert_json(&list, "[{'output_type':'stream','name':'stdout','text':'streams stay whole'},"
                       "{'output_type':'display_data','data':{'text/plain':'x'},"
                       "'metadata':{'a':1,'cellblock':{'references':{"
                       "'image/png':{'url':'/o/1?type=image/png','bytes':6},"
                       "'image/svg+xml':{'url':'/o/1?type=image/svg%2Bxml','bytes':11}}}}}]");
}

static void items_are_decoded(void **state)
{
    static const struct {
        size_t index;
        const char *wanted, *mime, *bytes;
    } cases[] = {
        {0, NULL, "image/png", "abcd"},
        {0, "image/svg+xml", "image/svg+xml", "<svg>\n"},
        {0, "application/json", "application/json", "[1]"},
        {0, "image/gif", "text/plain", "YWJj-not base64"},
        {0, "text/html", NULL, NULL},
        {1, NULL, "text/plain", "a\r"},
        {1, "image/png", NULL, NULL},
        {2, NULL, NULL, NULL},
    };
    AUTO_OUTPUTS struct outputs *outputs = outputs_new();

    add(outputs, "display_data",
        "{'data':{'application/json':[1],'image/png':'YWJj\\nZA==\\n','image/svg+xml':'<svg>\\n',"
        "'image/gif':'YWJj-not base64'}}");
    add(outputs, "stream", "{'text':'a\\r'}");
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_BUFFER struct buffer bytes = {0};
        struct error err;
        const char *mime;
        bool found = outputs_item(outputs, cases[i].index, cases[i].wanted, &bytes, &mime, &err);

        assert_int_equal(found, cases[i].mime != NULL);
        if (found) {
            assert_string_equal(mime, cases[i].mime);
            assert_string_equal(bytes.data, cases[i].bytes);
        } else {
            assert_int_equal(err.kind, ERROR_NOT_FOUND);
        }
    }
}

static void text_is_for_a_model_to_read(void **state)
{
    static const char *const cases[][3] = {
        {"stream", "{'name':'stderr','text':' 10%\\r100%\\n'}", "100%\n"},
        {"execute_result", "{'data':{'text/html':'<b>2</b>','text/plain':'2'}}", "2"},
        {"display_data", "{'data':{'text/plain':'<Markdown>','text/markdown':'# A'}}", "# A"},
        {"display_data", "{'data':{'text/plain':'<Figure>','image/png':'AAAA'}}",
         "[image/png] <Figure>"},
        {"display_data",
         "{'data':{'text/plain':'<IPython.core.display.HTML object>','text/html':'<p>'}}",
         "[text/html]"},
        {"display_data", "{'data':{'application/json':[1]}}", "[1]"},
        {"error", "{'ename':'E','evalue':'v','traceback':['\\u001b[31mat 1','E\\u001b[0m: v']}",
         "at 1\nE: v\n"},
        {"error", "{'ename':'E','evalue':'v','traceback':[]}", "E: v"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_OUTPUTS struct outputs *outputs = outputs_new();
        AUTO_BUFFER struct buffer text = {0};

        add(outputs, "execute_result", "{'data':{'text/plain':'>'}}");
        add(outputs, cases[i][0], cases[i][1]);
        outputs_text(outputs, &text);
        assert_memory_equal(text.data, ">\n", 2);
        assert_string_equal(text.data + 2, cases[i][2]);
    }
}

static void the_terminal_shows_the_final_state(void **state)
{
    static const char *const cases[][2] = {
        {"a\tb \n", "a\tb \n"},
        {"a \r\nb\r\n", "a \nb\n"},
        {"abcdef\rXY", "XYcdef"},
        {"long text\rshort    \n", "short\n"},
        {"██▌\r█x", "█x▌"},
        {"abc\b\b\b\b\bX", "Xbc"},
        {"abc\r\033[KX", "X"},
        {"abc\033[2KX", "   X"},
        {"abcd\033[3D\033[1K", "  cd"},
        {"\033[1;38;5;196mred\033[0m\033[?25l\033(B\a", "red"},
        {"outer 0\n\rinner 0\033[A\router 1\n\rinner 1\n", "outer 1\ninner 1\n"},
        {"a\nb\nc\n\033[2F\033[Jd", "a\nd"},
        {"a\nb\033[H\033[2Jc", "c"},
        {"a\nb\033[1;3Hc\033[9Bd\033[Ge", "a c\ne  d"},
        {"a\0337bc\0338X", "aXc"},
        {"\033]8;;http://a\033\\link\033]8;;\a", "link"},
        {"\033]never closed\nnext", "\nnext"},
        {"a\xff\033[3", "a\xef\xbf\xbd"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_BUFFER struct buffer shown = {0};

        terminal_render(bytes_of(cases[i][0]), &shown);
        assert_string_equal(shown.data, cases[i][1]);
    }
}

static void lines_scroll_out_of_reach(void **state)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer expected = {0};
    AUTO_BUFFER struct buffer shown = {0};

    for (int i = 0; i < 3 * TERMINAL_ROWS; i++) {
        buffer_format(&text, "-%d\n", i);
        buffer_format(&expected, "%c%d\n", i == 2 * TERMINAL_ROWS + 1 ? '+' : '-', i);
    }
    buffer_add(&text, "\033[9999A+");
    terminal_render(buffer_bytes(&text), &shown);
    assert_string_equal(shown.data, expected.data);
}

static void cursor_movement_cannot_make_a_vast_text(void **state)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer shown = {0};

    for (int i = 0; i < 1000; i++)
        buffer_add(&text, "\033[9999Cx\n");
    terminal_render(buffer_bytes(&text), &shown);
    assert_in_range(shown.len, 2000, 2 * text.len);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_content_makes_a_valid_output),
        cmocka_unit_test(values_too_deep_for_python_are_left_out),
        cmocka_unit_test(only_neighbouring_streams_of_one_name_merge),
        cmocka_unit_test(large_items_become_references),
        cmocka_unit_test(items_are_decoded),
        cmocka_unit_test(text_is_for_a_model_to_read),
        cmocka_unit_test(the_terminal_shows_the_final_state),
        cmocka_unit_test(lines_scroll_out_of_reach),
        cmocka_unit_test(cursor_movement_cannot_make_a_vast_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
