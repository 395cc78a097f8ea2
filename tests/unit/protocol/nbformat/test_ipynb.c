#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocol/base/alloc.h"
#include "protocol/nbformat/ipynb.h"
#include "protocol/nbformat/metadata.h"

#define WITH_CELL(members) "{'nbformat':4,'cells':[{'cell_type':'raw','source':''},{" members "}]}"
#define WITH_CODE(members) WITH_CELL("'id':'c','cell_type':'code','source':''," members)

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

static struct ipynb notebook_of(const char *text)
{
    AUTO_BUFFER struct buffer json = json_of(text);
    struct ipynb notebook = {0};
    struct error err;

    if (!ipynb_read(buffer_bytes(&json), &notebook, &err))
        fail_msg("%s: %s", text, err.message);
    return notebook;
}

static void faults_are_named(void **state)
{
    static const char *const cases[][2] = {
        {" \r\n", "is empty"},
        {"\xff\xfe{", "UTF-16"},
        {"{'a':\n'caf\xe9'}", "not UTF-8: line 2 has the byte 0xE9"},
        {"\x1f\x8b", "compressed"},
        {"<!DOCTYPE html>", "HTML"},
        {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
        {"{\n<<<<<<< HEAD\n}", "merge conflict at line 2"},
        {"[]", "must be a JSON object"},
        {"{\n'cells': [\n{}", "cut short at line 3"},
        {"{'n':123456789012345678901234567890,\n'cells':[],\n}", "not valid JSON at line 3"},
        {"{}", "no list of cells"},
        {"{'nbformat':5,'cells':[]}", "3 or 4, not 5"},
        {"{'nbformat':3,'cells':[]}", "no list of worksheets"},
        {"{'cells':[],'metadata':{'kernelspec':{'name':3}}}", "kernelspec.name must be a string"},
        {"{'cells':[3]}", "cells[0]: a cell must be an object"},
        {WITH_CELL("'source':''"), "cells[1]: cell_type is missing"},
        {WITH_CELL("'cell_type':'sql','source':''"), "cells[1]: cell_type must be code"},
        {WITH_CELL("'cell_type':'code','input':'1'"), "cells[1]: source is missing"},
        {WITH_CODE("'source':['a',1]"), "cells[1] (id c): source must be"},
        {WITH_CODE("'outputs':{}"), "outputs must be a list"},
        {WITH_CODE("'outputs':[{}]"), "outputs[0] has no output_type"},
        {WITH_CODE("'outputs':[{'output_type':'x'}]"), "unknown output_type \"x\""},
        {WITH_CODE("'metadata':[]"), "metadata must be an object"},
        {WITH_CODE("'metadata':{'tags':['a,b']}"), "metadata.tags must be"},
        {WITH_CODE("'metadata':{'execution':{'at':1}}"), "metadata.execution.at must be"},
        {WITH_CODE("'attachments':{'a':{'image/png':''}}"), "code cell cannot have attachments"},
        {WITH_CELL("'cell_type':'raw','source':'','attachments':{'a':'b'}"), "\"a\" must map"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_BUFFER struct buffer file = json_of(cases[i][0]);
        struct ipynb notebook = {0};
        struct error err;

        assert_false(ipynb_read(buffer_bytes(&file), &notebook, &err));
        if (err.kind != ERROR_INVALID || !strstr(err.message, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], err.message);
    }
}

static void untidy_files_read_as_clean_ones(void **state)
{
    static const char *const cases[][2] = {
        {"\xef\xbb\xbf{\r\n'cells':[],'metadata':{'a':[\r\n1]}}\r\n",
         "{'cells':[],'metadata':{'a':[1]}}"},
        {"{'cells':[],'metadata':null,'nbformat':4,'nbformat_minor':99,'new':1}", "{'cells':[]}"},
        {"{'cells':[],'metadata':{'a':[NaN,-Infinity,'NaN'],'signature':'','kernelspec':{}}}",
         "{'cells':[],'metadata':{'a':[null,null,'NaN']}}"},
        {"{'cells':[],'metadata':{'kernelspec':{'name':'r'}}}",
         "{'cells':[],'metadata':{'kernelspec':{'name':'r','display_name':'r'}}}"},
        {WITH_CODE("'source':['a','\\n\\ud83d','\\ude00']"), WITH_CODE("'source':'a\\n😀'")},
        {WITH_CODE(
             "'metadata':{'tags':['a','','\\u0061'],'name':'','scrolled':null,'trusted':true}"),
         WITH_CODE("'metadata':{'tags':['a']}")},
        {WITH_CODE("'outputs':null,'execution_count':'*','attachments':{}"),
         WITH_CODE("'outputs':[],'execution_count':null")},
        {WITH_CODE("'cell_type':'markdown','outputs':[],'execution_count':1"),
         WITH_CODE("'cell_type':'markdown'")},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_IPYNB struct ipynb untidy = notebook_of(cases[i][0]);
        AUTO_IPYNB struct ipynb clean = notebook_of(cases[i][1]);
        AUTO_BUFFER struct buffer first = {0};
        AUTO_BUFFER struct buffer second = {0};

        ipynb_write(&untidy, &first);
        ipynb_write(&clean, &second);
        assert_string_equal(first.data, second.data);
    }
}

static void every_cell_gets_an_id_of_its_own(void **state)
{
#define RAW "'cell_type':'raw','source':''}"
    AUTO_IPYNB struct ipynb notebook =
        notebook_of("{'cells':[{" RAW ",{'id':'a'," RAW ",{'id':'a'," RAW ",{'id':'a b'," RAW
                    ",{'id':7," RAW "]}");

    assert_int_equal(notebook.count, 5);
    assert_string_equal(notebook.cells[1].id, "a");
    ipynb_insert(&notebook, 1);
    assert_string_equal(notebook.cells[2].id, "a");
    for (size_t i = 0; i < notebook.count; i++) {
        assert_true(cell_id_is_valid(bytes_of(notebook.cells[i].id)));
        for (size_t j = 0; j < i; j++)
            assert_string_not_equal(notebook.cells[i].id, notebook.cells[j].id);
    }
}

static void unknown_values_keep_their_bytes(void **state)
{
#define ODD "{'z':1.10,'a':[123456789012345678901234567890,1e999,'\\ud800\\u0000\\/']}"
    AUTO_IPYNB struct ipynb notebook = notebook_of(WITH_CODE("'metadata':" ODD));

    assert_json(&notebook.cells[1].metadata, ODD);
}

static void a_kernel_fills_in_only_what_is_absent(void **state)
{
#define SPEC "'kernelspec':{'display_name':'R','language':'R','name':'ir'}"
    static const char *const cases[][3] = {
        {"{}", "{'name':'R','mimetype':null}", "{" SPEC ",'language_info':{'name':'R'}}"},
        {"{}", "{'name':'R','mimetype':1}", "{" SPEC "}"},
        {"{" SPEC "}", "", "{" SPEC "}"},
        {"{'language_info':{'name':'r'}}", "{'name':'R'}",
         "{'language_info':{'name':'r'}," SPEC "}"},
        {"{'language_info':{'name':'c'}}", "{'name':'R'}", "{'language_info':{'name':'c'}}"},
        {"{'kernelspec':{'name':'bash'}}", "{'name':'R'}", "{'kernelspec':{'name':'bash'}}"},
    };
    json_auto_t *json = json_pack("{ss ss}", "display_name", "R", "language", "R");

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_BUFFER struct buffer metadata = json_of(cases[i][0]);
        AUTO_BUFFER struct buffer info = json_of(cases[i][1]);
        bool changed = metadata_note_kernel(
            &metadata, &(struct kernelspec){.name = "ir", .json = json}, buffer_bytes(&info));

        assert_json(&metadata, cases[i][2]);
        assert_int_equal(changed, strcmp(cases[i][0], cases[i][2]) != 0);
    }
}

static void a_cell_names_its_kernel(void **state)
{
    AUTO_BUFFER struct buffer metadata = json_of("{'tags':['parameters']}");

    metadata_set_cell_kernel(&metadata, "sql");

    AUTO_FREE char *kernel = metadata_cell_kernel(buffer_bytes(&metadata));
    assert_string_equal(kernel, "sql");
    assert_true(metadata_has_tag(buffer_bytes(&metadata), "parameters"));
    assert_false(metadata_has_tag(buffer_bytes(&metadata), "param"));
    metadata_set_cell_kernel(&metadata, NULL);
    assert_json(&metadata, "{'tags':['parameters']}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_are_named),
        cmocka_unit_test(untidy_files_read_as_clean_ones),
        cmocka_unit_test(every_cell_gets_an_id_of_its_own),
        cmocka_unit_test(unknown_values_keep_their_bytes),
        cmocka_unit_test(a_kernel_fills_in_only_what_is_absent),
        cmocka_unit_test(a_cell_names_its_kernel),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
