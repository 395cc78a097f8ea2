#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocol/base/alloc.h"
#include "sessions/sandbox/limits/cgroup_place.h"

#define V2 "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define HYBRID                                                         \
    "31 24 0:27 / /cg/unified rw - cgroup2 cgroup2 rw\n"               \
    "32 24 0:28 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"           \
    "33 24 0:29 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n" \
    "34 24 0:30 /docker/abc /cg/memory ro master:9 - cgroup none rw,memory\n"

static const struct {
    const char *controller;
    const char *membership;
    const char *mountinfo;
    const char *place;
} cases[] = {
    {NULL, "0::/\n", V2, "/sys/fs/cgroup"},
    {NULL, "0::/user.slice/a:b.scope\n", V2, "/sys/fs/cgroup/user.slice/a:b.scope"},
    {NULL, "0::/../other\n", V2, NULL},
    {NULL, "0::/a\n", "1 1 0:1 / /my\\040groups rw - cgroup2 none rw\n", "/my groups/a"},
    {NULL, "0::/a\n", V2 "1 1 0:1 / /later rw - cgroup2 none rw\n", "/later/a"},
    {NULL, "1:name=systemd:/x\n0::/y\n", HYBRID, "/cg/unified/y"},
    {"memory", "0::/a\n", V2, NULL},
    {"cpu", "3:cpuset:/x\n2:cpu,cpuacct:/y\n", HYBRID, "/cg/cpu,cpuacct/y"},
    {"cpuacct", "2:cpu,cpuacct:/y\n", HYBRID, "/cg/cpu,cpuacct/y"},
    {"memory", "4:memory:/docker/abc\n", HYBRID, "/cg/memory"},
    {"memory", "4:memory:/docker/abc/d\n", HYBRID, "/cg/memory/d"},
    {"memory", "4:memory:/docker/abcd\n", HYBRID, NULL},
    {"pids", "5:pids:/\n", HYBRID, NULL},
    {NULL, "0:\n", V2, NULL},
    {NULL, "0::/\n", " - cgroup2\n", NULL},
    {NULL, NULL, NULL, NULL},
};

static void finds_the_cgroup_through_a_mount_that_shows_it(void **state)
{
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *place =
            cgroup_place(cases[i].controller, cases[i].membership, cases[i].mountinfo);

        assert_string_equal(place ? place : "nowhere", cases[i].place ? cases[i].place : "nowhere");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_cgroup_through_a_mount_that_shows_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
