#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "sessions/notebook/cells.h"
#include "sessions/notebook/notebook.h"
#include "sessions/notebook/picker.h"
#include "sessions/notebook/reader.h"

enum {
    SESSION = 1,
    EXECUTION = 7
};

static struct {
    char path[32];
    struct event_base *loop;
    struct store *store;
    struct error err;
} rig;

static void add(const char *id, const char *type, const char *source, const char *metadata)
{
    struct cell_change change = {
        .fields = {bytes_of(type), bytes_of(source), bytes_of(metadata), BYTES("")}};
    char chosen[CELL_ID_SIZE] = {0};

    memcpy(chosen, id, strlen(id));
    assert_true(cells_add(rig.store, SESSION, chosen, &change, &rig.err));
}

static int set_up(void **state)
{
    strcpy(rig.path, "/tmp/cellblock-store-XXXXXX");
    close(mkstemp(rig.path));
    rig.loop = event_base_new();
    rig.store = store_open(rig.loop, rig.path, &rig.err);
    assert_non_null(rig.store);
    assert_true(store_write(rig.store,
                            SQL("INSERT INTO sessions (key, id, owner, settings, created, "
                                "last_activity) VALUES (?, 's', 'o', '{}', 0, 0)",
                                SQL_INT(SESSION)),
                            &rig.err));
    add("a", "", "\"1\"", "");
    add("text", "\"markdown\"", "\"# A\"", "{\"collapsed\":\"not for code\"}");
    add("blank", "", "\" \\n\"", "");
    add("b", "", "\"2\"", "{\"cellblock\":{\"kernel\":\"sql\"},\"kept\":1}");
    add("c", "", "\"3\"", "");
    return 0;
}

static int tear_down(void **state)
{
    char *ballast = alloc_format("%s-ballast", rig.path);

    store_close(rig.store);
    event_base_free(rig.loop);
    unlink(ballast);
    free(ballast);
    return unlink(rig.path);
}

static bool pick_all(const struct cell_selection *selection, struct buffer *out)
{
    struct cell_picker *picker = cell_picker_new(rig.store, SESSION, selection, &rig.err);
    struct runnable_cell cell = {0};
    bool is_done = false;

    while (picker && !is_done && cell_picker_next(picker, &cell, &is_done, &rig.err)) {
        if (cell.id[0])
            buffer_format(out, "%s=%s%s%s ", cell.id, cell.source.data, cell.kernel ? "@" : "",
                          cell.kernel ? cell.kernel : "");
        runnable_cell_clear(&cell);
    }
    cell_picker_free(picker);
    return is_done;
}

static void selections_give_the_cells_with_code(void **state)
{
    static const struct {
        const char *ids, *from, *to, *expected;
    } cases[] = {
        {NULL, NULL, NULL, "a=1 b=2@sql c=3 "},
        {NULL, "text", "b", "b=2@sql "},
        {NULL, "c", NULL, "c=3 "},
        {NULL, NULL, "a", "a=1 "},
        {"c blank a c", NULL, NULL, "c=3 a=1 c=3 "},
        {"", NULL, NULL, ""},
        {"a x", NULL, NULL, "there is no cell x"},
        {NULL, "c", "a", "\"from\" (c) comes after \"to\" (a)"},
        {"a", "a", NULL, "give either \"cells\" or \"from\" and \"to\""},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_STRINGS struct string_list ids = {0};
        AUTO_BUFFER struct buffer result = {0};
        struct cell_selection selection = {cases[i].ids ? &ids : NULL, cases[i].from, cases[i].to};

        string_list_split(&ids, cases[i].ids, ' ');
        assert_string_equal(pick_all(&selection, &result) ? buffer_bytes(&result).data
                                                          : rig.err.message,
                            cases[i].expected);
    }
}

static void a_run_updates_its_cell_or_appends_one(void **state)
{
    static const struct {
        const char *id, *kernel, *metadata;
        int64_t index;
    } cases[] = {
        {"a", "ir", "{\"cellblock\":{\"kernel\":\"ir\"}}", 0},
        {"b", NULL, "{\"kept\":1}", 3},
        {"text", NULL, "", 1},
        {"new", NULL, "", 5},
        {"not valid", NULL, "", 6},
        {NULL, NULL, "", 7},
    };

    assert_true(store_write(rig.store,
                            SQL("INSERT INTO executions (key, id, session, kernel, status, "
                                "message_key, execution_count, created, code) "
                                "VALUES (?, 'e', ?, '', 'ok', 0, 12, 0, '')",
                                SQL_INT(EXECUTION), SQL_INT(SESSION)),
                            &rig.err));
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct notebook_run run = {cases[i].id, BYTES("ran"), cases[i].kernel,
                                   NULL,        EXECUTION,    TIE_ALWAYS};
        AUTO_SHOWN_CELL struct shown_cell shown = {0};
        char id[CELL_ID_SIZE];

        assert_true(notebook_note_run(rig.store, SESSION, &run, id, &rig.err));
        assert_true(cell_id_is_valid(bytes_of(id)));
        assert_true(notebook_read_cell(rig.store, SESSION, id, &shown, &rig.err));
        assert_int_equal(shown.index, cases[i].index);
        assert_int_equal(shown.cell.type, CELL_CODE);
        assert_string_equal(shown.cell.source.data, "ran");
        assert_string_equal(shown.cell.metadata.data, cases[i].metadata);
        assert_string_equal(shown.cell.execution_count.data, "12");
        assert_string_equal(shown.execution_id.text, "e");
    }
}

static void a_reader_keeps_its_order_through_edits(void **state)
{
    struct notebook_reader *reader = notebook_reader_new(rig.store, SESSION, NULL, -1, &rig.err);
    AUTO_BUFFER struct buffer ids = {0};

    for (int i = 0; i < 5; i++) {
        AUTO_SHOWN_CELL struct shown_cell shown = {0};

        assert_true(notebook_reader_next(reader, &shown, &rig.err));
        buffer_format(&ids, "%s ", shown.cell.id);
        if (i > 0)
            continue;
        assert_true(
            cells_change(rig.store, SESSION, "a", &(struct cell_change){.after = "c"}, &rig.err));
        assert_true(cells_delete(rig.store, SESSION, "blank", &rig.err));
    }
    assert_string_equal(ids.data, "a text b c  ");

    assert_true(store_write(rig.store, SQL("UPDATE notebooks SET session = NULL"), &rig.err));
    assert_false(notebook_reader_next(reader, &(struct shown_cell){0}, &rig.err));
    assert_int_equal(rig.err.kind, ERROR_CONFLICT);
    notebook_reader_free(reader);
}

static void the_first_kernel_becomes_the_notebooks(void **state)
{
    assert_null(notebook_kernel_name(rig.store, SESSION));
    notebook_note_kernel(rig.store, SESSION, &(struct kernelspec){.name = "ir"},
                         BYTES("{\"name\":\"R\"}"));
    notebook_note_kernel(rig.store, SESSION, &(struct kernelspec){.name = "bash"}, BYTES(""));

    AUTO_FREE char *name = notebook_kernel_name(rig.store, SESSION);
    AUTO_FREE char *language = notebook_language(rig.store, SESSION);
    assert_string_equal(name, "ir");
    assert_string_equal(language, "R");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(selections_give_the_cells_with_code),
        TEST(a_run_updates_its_cell_or_appends_one),
        TEST(a_reader_keeps_its_order_through_edits),
        TEST(the_first_kernel_becomes_the_notebooks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
