#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "sessions/policy/gpu/gpu_policy.h"

#define HEAD "cdiVersion: 0.5.0\nkind: nvidia.com/gpu\ndevices:\n"
#define DEVICE(name, nodes) "- name: " name "\n  containerEdits: {deviceNodes: [" nodes "]}\n"
#define NODE(name, host) "{path: /dev/" name ", hostPath: /dev/" host "},"
#define FIRST NODE("nvidia0", "null")
#define SECOND NODE("nvidia1", "zero")
#define TWO \
    HEAD DEVICE("0", FIRST) DEVICE("GPU-a", FIRST) DEVICE("1", SECOND) DEVICE("all", FIRST SECOND)

static const struct {
    const char *file, *settings;
    const char *outcome; /* the names of the GPUs, or part of the error */
} cases[] = {
    {TWO, "{}", "<0 1 >"},
    {"\xef\xbb\xbf---\r\ncdiVersion: 1.0.0\r\ndevices:\r\n" DEVICE("\"0\"", FIRST), "{}", "<0 >"},
    {TWO, "{\"devices\": [\"GPU-a\"]}", "<GPU-a >"},
    {HEAD DEVICE("all", NODE("dxg", "null")), "{\"count\": \"all\"}", "<all >"},
    {HEAD DEVICE("\"0:0\"", FIRST NODE("nvidia-caps/nvidia-cap12", "zero"))
         DEVICE("\"0:1\"", FIRST NODE("nvidia-caps/nvidia-cap21", "full")),
     "{\"count\": 2}", "<0:0 0:1 >"},
    {TWO, "{\"count\": 3}", "a session needs 3, and there are 2"},
    {TWO, "{\"count\": \"some\"}", "expected a number of GPUs, or \"all\""},
    {TWO, "{\"share\": true}", "share"},
    {TWO, "{\"devices\": [\"7\"]}", "no single GPU called \"7\""},
    {TWO, "{\"devices\": [\"all\"]}", "no single GPU called \"all\""},
    {HEAD, "{\"count\": \"all\"}", "a session needs 1, and there are 0"},
    {HEAD DEVICE("0", ""), "{}", "it has no device node"},
    {HEAD DEVICE("0", NODE("nvidia0", "absent")), "{}", "the driver is not loaded"},
    {HEAD DEVICE("0", NODE("../etc/passwd", "null")), "{}", "not a device for a place under /dev"},
    {TWO "containerEdits: {env: [NAME]}", "{}", "expected NAME=VALUE"},
    {HEAD "- [", "{}", "line "},
    {"a: &x [1]\nb: *x", "{}", "line 2: aliases"},
    {"a: [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]", "{}",
     "too deeply"},
    {"", "{}", "expected a YAML mapping"},
    {"kind: nvidia.com/gpu", "{}", "cdiVersion"},
};

static char *read_policy(const char *file, const char *settings)
{
    char path[] = "/tmp/cellblock-cdi-XXXXXX";
    AUTO_CLOSE int fd = mkstemp(path);
    struct error err = {0};
    AUTO_JSON json_t *json = json_parse_object(bytes_of(settings), &err);
    CLEANUP(gpu_policy_clear) struct gpu_policy policy = {0};
    AUTO_STRINGS struct string_list env = {0};
    AUTO_FREE char *names = alloc_string("");
    const char *node;
    json_t *device;

    assert_true(fd_write_all(fd, bytes_of(file), &err));
    json_object_set_new(json, "cdi", json_string(path));

    bool is_read = gpu_policy_read(&policy, json, "/", &env, &err);
    unlink(path);
    json_object_foreach (policy.devices, node, device) {
        AUTO_FREE char *before = names;

        names =
            alloc_format("%s%s ", before,
                         json_string_value(json_array_get(json_object_get(device, "names"), 0)));
    }
    return is_read ? alloc_format("<%s>", names) : alloc_string(err.message);
}

static void test_files_give_their_gpus_or_say_what_is_wrong(void **state)
{
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *outcome = read_policy(cases[i].file, cases[i].settings);

        if (!strstr(outcome, cases[i].outcome))
            fail_msg("case %zu gave: %s", i, outcome);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_files_give_their_gpus_or_say_what_is_wrong),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
