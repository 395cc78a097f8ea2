#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocol/base/id_index.h"
#include "protocol/base/uuid.h"

enum {
    COUNT = 1000
};

static void things_are_found_until_they_are_removed(void **state)
{
    static struct {
        struct uuid id;
        struct id_entry entry;
    } things[COUNT];
    struct id_index index = {0};

    assert_null(id_index_find(&index, ""));
    for (size_t i = 0; i < COUNT; i++) {
        things[i].id = uuid_new();
        id_index_add(&index, &things[i].entry, things[i].id.text, &things[i]);
    }
    for (size_t i = 0; i < COUNT; i += 2)
        id_index_remove(&index, &things[i].entry);
    for (size_t i = 0; i < COUNT; i++)
        assert_ptr_equal(id_index_find(&index, things[i].id.text), i % 2 ? &things[i] : NULL);
    for (size_t i = 1; i < COUNT; i += 2)
        id_index_remove(&index, &things[i].entry);
    assert_null(id_index_find(&index, things[1].id.text));
    assert_null(index.buckets);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(things_are_found_until_they_are_removed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
