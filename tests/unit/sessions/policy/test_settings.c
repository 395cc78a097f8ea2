#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sodium.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/jupyter/kernelspec.h"
#include "sessions/policy/host_ids.h"
#include "sessions/policy/profile.h"

/* The examples are written with single quotes. */
static json_t *parse(const char *example)
{
    AUTO_FREE char *text = alloc_string(example);

    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    return alloc_check(json_loads(text, 0, NULL));
}

static void assert_mentions(const struct error *err, const char *cause)
{
    if (!strstr(err->message, cause))
        fail_msg("\"%s\" lacks \"%s\"", err->message, cause);
}

static void a_whole_number_may_have_a_point(void **state)
{
    AUTO_JSON json_t *json = parse("{'a': 20.0, 'b': 20.5, 'c': 1e300, 'd': '20'}");
    int64_t number = 0;
    struct error err;

    assert_true(json_field_integer(json, "a", 0, 20, &number, &err) && number == 20);
    assert_false(json_field_integer(json, "a", 0, 19, &number, &err));
    for (char key[] = "b"; key[0] <= 'd'; key[0]++)
        assert_false(json_field_integer(json, key, INT64_MIN, INT64_MAX, &number, &err));
}

static void a_spec_is_filled_in(void **state)
{
    json_t *json = parse("{'argv': ['{prefix}/k', '{resource_dir}', '{connection_file}'],"
                         " 'interrupt_mode': 'Message', 'display_name': '',"
                         " 'env': {'PATH': '/a:${PATH}', 'B': '$PATH $$PATH $NONE ${PATH $'}}");
    AUTO_STRINGS struct string_list env = {0};
    struct error err;
    struct kernelspec *spec = kernelspec_new("k", "/p/share/jupyter/kernels/k", json, &err);

    assert_string_equal(spec->argv.items[0], "/p/k");
    assert_string_equal(spec->argv.items[1], spec->directory);
    assert_string_equal(spec->argv.items[2], "{connection_file}");
    assert_string_equal(json_string_value(json_object_get(spec->json, "display_name")), "k");
    assert_true(spec->interrupt_by_message);

    string_list_add(&env, "PATH=/bin");
    kernelspec_apply_env(spec, &env);
    assert_string_equal(string_list_variable(&env, "PATH"), "/a:/bin");
    assert_string_equal(string_list_variable(&env, "B"), "/bin $PATH $NONE ${PATH $");
    kernelspec_free(spec);
}

static void a_bad_spec_names_its_fault(void **state)
{
    static const char *const examples[][2] = {
        {"{}", "names no program"},
        {"{'argv': 'k'}", "array of strings"},
        {"{'argv': ['k'], 'env': {'A': 1}}", "\"A\" must be a string"},
        {"{'argv': ['k'], 'interrupt_mode': 'x'}", "interrupt_mode"},
        {"{'argv': ['k'], 'metadata': []}", "metadata"},
    };
    struct error err;

    for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
        assert_null(kernelspec_new("k", "/k", parse(examples[i][0]), &err));
        assert_mentions(&err, examples[i][1]);
        assert_mentions(&err, "/k/kernel.json");
    }
}

static void a_name_is_never_a_path(void **state)
{
    static const char *const bad[] = {"", ".", "..", "a/b", "a b", "é"};

    assert_true(kernelspec_name_is_valid("Julia-1.10_x"));
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        assert_false(kernelspec_name_is_valid(bad[i]));
}

static bool read_profiles(struct profiles *profiles, const char *example, struct error *err)
{
    AUTO_JSON json_t *json = parse(example);

    return profiles_read(profiles, json, "/usr", err);
}

static void a_limit_is_its_own_ceiling_unless_one_is_given(void **state)
{
    CLEANUP(profiles_clear) struct profiles profiles = {0};
    struct error err;

    assert_true(read_profiles(&profiles,
                              "{'p': {'extends': 'strict', 'limits': {'cpus': 3, 'pids': 20},"
                              " 'ceilings': {'pids': 30}}}",
                              &err));

    const struct profile *own = profiles_find(&profiles, "p", &err);
    assert_true(own->ceilings.cpus == 3 && own->limits.pids == 20 && own->ceilings.pids == 30);
    assert_int_equal(own->limits.memory_mb,
                     profiles_find(&profiles, "strict", &err)->limits.memory_mb);
}

static void a_bad_profile_names_its_fault(void **state)
{
    static const char *const examples[][2] = {
        {"{'a b': {}}", "a name has only"},
        {"{'p': []}", "expected an object"},
        {"{'p': {'extends': 'p'}}", "extends"},
        {"{'p': {'limits': {'memory': 1}}}", "unknown key \"memory\""},
        {"{'p': {'limits': {'pids': 10.5}}}", "whole number"},
        {"{'p': {'limits': {'pids': 20}, 'ceilings': {'pids': 10}}}", "above the ceiling"},
        {"{'p': {'mounts': ['lib']}}", "HOST:JAIL"},
        {"{'p': {'mounts': [':/a']}}", "HOST:JAIL"},
        {"{'p': {'mounts': ['lib:/a:rx']}}", "HOST:JAIL"},
        {"{'p': {'mounts': ['lib:/a/..']}}", "root"},
        {"{'p': {'mounts': ['no-such:/a']}}", "/usr/no-such"},
    };

    for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
        CLEANUP(profiles_clear) struct profiles profiles = {0};
        struct error err;

        assert_false(read_profiles(&profiles, examples[i][0], &err));
        assert_mentions(&err, examples[i][1]);
    }
}

static void a_folder_is_found_in_the_innermost_mount(void **state)
{
    static const char *const examples[][2] = {
        {"/usr", "/all"},     {"/usr/bin", "/all/bin"}, {"bin", "/all/bin"}, {"/usr/lib", "/inner"},
        {"/all/x", "/all/x"}, {"/etc", "none"},         {"../etc", "none"},  {"no-such", "none"},
    };
    CLEANUP(profiles_clear) struct profiles profiles = {0};
    struct error err;

    assert_true(read_profiles(&profiles, "{'p': {'mounts': ['.:/all:ro', 'lib:/inner/']}}", &err));

    const struct profile *profile = profiles_find(&profiles, "p", &err);
    assert_int_equal(profile->mounts.items[0].kind, JAIL_MOUNT_READ_ONLY);
    assert_int_equal(profile->mounts.items[1].kind, JAIL_MOUNT_READ_WRITE);
    for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
        AUTO_FREE char *found = profile_locate(profile, examples[i][0]);

        assert_string_equal(found ? found : "none", examples[i][1]);
    }
}

static void root_lends_only_ids_that_are_mapped(void **state)
{
    static const struct {
        const char *uid_map;
        struct host_ids wanted;
        uint32_t first; /* 0 for a refusal */
    } examples[] = {
        {"0 0 4294967295\n", {0}, 0x70000000},
        {"0 1000 1\n1 100000 65536\n", {0}, 60706},
        {"0 1000 1\n", {0}, 0},
        {"0 0 1000\n", {.first = 998, .count = 2}, 998},
        {"0 0 1000\n", {.first = 999, .count = 2}, 0},
    };
    struct error err;

    for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
        struct host_ids ids = examples[i].wanted;
        uint32_t first = examples[i].first;

        assert_int_equal(host_ids_settle(&ids, 0, examples[i].uid_map, &err), first != 0);
        for (int turn = 0; first != 0 && turn < 500; turn++)
            assert_in_range(host_ids_take(&ids), first, first + ids.count - 1);
        assert_true(host_ids_settle(&ids, 1000, examples[i].uid_map, &err));
        assert_int_equal(host_ids_take(&ids), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_number_may_have_a_point),
        cmocka_unit_test(a_spec_is_filled_in),
        cmocka_unit_test(a_bad_spec_names_its_fault),
        cmocka_unit_test(a_name_is_never_a_path),
        cmocka_unit_test(a_limit_is_its_own_ceiling_unless_one_is_given),
        cmocka_unit_test(a_bad_profile_names_its_fault),
        cmocka_unit_test(a_folder_is_found_in_the_innermost_mount),
        cmocka_unit_test(root_lends_only_ids_that_are_mapped),
    };

    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
