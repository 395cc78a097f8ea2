#include "tests/unit/kernel-shim/jail/jail_rig.h"

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "protocol/base/alloc.h"

static void plan_mount(struct rig *rig, enum jail_mount_kind kind, const char *name,
                       const char *jail)
{
    jail_mounts_add(&rig->plan.mounts, kind, rig_path(rig, name), jail);
}

static bool attach_prefix(struct rig *rig, const char *name, const char *jail)
{
    CLEANUP(jail_mounts_clear) struct jail_mounts mounts = {0};

    assert_true(rig->init != 0 || rig_build(rig));
    jail_mounts_add(&mounts, JAIL_MOUNT_PREFIX, rig_path(rig, name), jail);
    return rig_attach(rig, &mounts);
}

static void private_files_appear_as_the_kernels_own(void **state)
{
    struct rig *rig = *state;

    rig_host(rig, "umask 077; mkdir ro rw; echo one > ro/file; echo two > single");
    if (geteuid() == 0)
        rig_host(rig, "chown 4321:4322 rw");
    plan_mount(rig, JAIL_MOUNT_READ_ONLY, "ro", "/data/ro");
    plan_mount(rig, JAIL_MOUNT_READ_WRITE, "rw", "/data/rw");
    plan_mount(rig, JAIL_MOUNT_READ_ONLY, "single", "/data/single");
    assert_prints(rig, "cd /data; cat ro/file single; touch rw/new ~user/new; stat -c %U ro rw/new",
                  "one\ntwo\nuser\nuser\n");
    assert_int_not_equal(rig_run(rig, "touch /data/ro/file"), 0);
    rig_host(rig, "for d in rw workspace; do "
                  "test $(stat -c %u:%g $d/new) = $(stat -c %u:%g $d); done");
}

static void mounts_nest_in_any_order(void **state)
{
    struct rig *rig = *state;

    rig_host(rig, "mkdir -p project/data; touch project/data/file");
    plan_mount(rig, JAIL_MOUNT_READ_ONLY, "project/data", JAIL_HOME "/project/data");
    plan_mount(rig, JAIL_MOUNT_READ_WRITE, "project", JAIL_HOME "/project");
    assert_prints(rig, "touch project/new; ls project/data", "file\n");
    assert_int_not_equal(rig_run(rig, "touch project/data/new"), 0);
}

static void a_mount_that_cannot_be_made_is_named(void **state)
{
    struct rig *rig = *state;

    plan_mount(rig, JAIL_MOUNT_READ_ONLY, "data", "/usr/cellblock-test");
    assert_false(rig_build(rig));
    assert_contains(rig->error.message, "/data: No such file");
    rig_host(rig, "mkfifo data");
    assert_false(rig_build(rig));
    assert_contains(rig->error.message, "not a directory or a file");
    rig_host(rig, "rm data; mkdir data");
    assert_false(rig_build(rig));
    assert_contains(rig->error.message, "create /usr/cellblock-test: Read-only file system");
}

static void prefixes_attach_to_a_running_jail(void **state)
{
    static const char *const places[] = {"/opt/envs/a", "/root/.pyenv/b", "/tmp/x/c", "/etc/d"};
    struct rig *rig = *state;

    rig_host(rig, "umask 077; mkdir prefix; echo hello > prefix/file");
    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        AUTO_FREE char *command = alloc_format("cd %s; cat file; test ! -w .", places[i]);

        assert_true(attach_prefix(rig, "prefix", places[i]));
        assert_prints(rig, command, "hello\n");
    }
    assert_prints(rig, "test ! -w / -a ! -w /opt/envs", "");
}

static void a_prefix_is_mounted_once(void **state)
{
    struct rig *rig = *state;

    rig_host(rig, "mkdir -p prefix/inner; ln -s inner prefix/alias");
    assert_true(attach_prefix(rig, "prefix", "/opt/p"));
    assert_true(attach_prefix(rig, "prefix", "/opt/p"));
    assert_true(attach_prefix(rig, "prefix/inner", "/opt/p/inner"));
    assert_true(attach_prefix(rig, "prefix/inner", "/opt/p/alias"));
    assert_prints(rig, "grep -c ' /opt/p' /proc/mounts", "1\n");
}

static void a_prefix_that_is_a_link_stays_one(void **state)
{
    struct rig *rig = *state;

    rig_host(rig, "echo hello > program; ln -s program link");
    assert_true(attach_prefix(rig, "link", "/opt/bin/link"));
    assert_true(attach_prefix(rig, "link", "/opt/bin/link"));
    assert_true(attach_prefix(rig, "program", "/opt/bin/program"));
    assert_prints(rig, "readlink /opt/bin/link; cat /opt/bin/link", "program\nhello\n");
}

static void a_prefix_in_the_home_leaves_one_empty_directory(void **state)
{
    struct rig *rig = *state;

    rig_host(rig, "mkdir prefix; touch prefix/python");
    assert_true(attach_prefix(rig, "prefix", JAIL_HOME "/conda"));
    assert_prints(rig, "touch mine; ls conda", "python\n");
    rig_host(rig, "test \"$(echo $(find workspace | sort))\" = "
                  "'workspace workspace/conda workspace/mine'");
}

static void planted_links_are_not_followed(void **state)
{
    static const char *const places[] = {"/tmp/up/prefix", "/tmp/up", "/home/user/out/prefix"};
    struct rig *rig = *state;
    AUTO_FREE char *plant =
        alloc_format("ln -s /etc /tmp/up; ln -s %s out; mkfifo /tmp/fifo", rig_path(rig, "canary"));

    rig_host(rig, "mkdir prefix; mkdir -m 777 canary");
    assert_prints(rig, plant, "");
    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        assert_false(attach_prefix(rig, "prefix", places[i]));
        assert_contains(rig->error.message, "is a symbolic link in the jail");
    }
    assert_false(attach_prefix(rig, "prefix", "/tmp/fifo/prefix"));
    assert_contains(rig->error.message, "/tmp/fifo is not a directory");
    assert_prints(rig, "test ! -e /etc/prefix -a -e /etc/passwd", "");
    rig_host(rig, "rmdir canary");
}

static void a_link_left_in_the_workspace_stops_the_next_jail(void **state)
{
    struct rig *rig = *state;

    rig_host(rig, "mkdir project; mkdir -m 777 canary; ln -s \"$PWD/canary\" workspace/sub");
    plan_mount(rig, JAIL_MOUNT_READ_WRITE, "project", JAIL_HOME "/sub/project");
    assert_false(rig_build(rig));
    assert_contains(rig->error.message, "/home/user/sub is a symbolic link");
    rig_host(rig, "rmdir canary");
}

/* ramfs has no idmapped mounts. Only root needs them. */
static void root_copes_without_idmapped_mounts(void **state)
{
    struct rig *rig = *state;

    if (geteuid() != 0)
        skip();
    rig_host(rig, "mkdir plain");
    assert_int_equal(unshare(CLONE_NEWNS), 0);
    assert_int_equal(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
    assert_int_equal(mount("none", rig_path(rig, "plain"), "ramfs", 0, NULL), 0);
    rig_host(rig, "cd plain; mkdir -p ours/sub theirs; echo hello > theirs/file;"
                  "touch ours/sub/file; ln -s ../theirs ours/link");

    plan_mount(rig, JAIL_MOUNT_WORKSPACE, "plain/ours", "/ours");
    plan_mount(rig, JAIL_MOUNT_READ_WRITE, "plain/theirs", "/theirs");
    assert_false(rig_build(rig));
    assert_contains(rig->error.message, "needs a file system that has idmapped mounts");

    rig->plan.mounts.items[2].kind = JAIL_MOUNT_READ_ONLY;
    assert_prints(rig, "echo > /ours/sub/file; cat /theirs/file", "hello\n");
    rig_host(rig, "test $(stat -c %u plain/theirs plain/theirs/file | uniq) = 0");
    assert_int_equal(umount2(rig_path(rig, "plain"), MNT_DETACH), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(private_files_appear_as_the_kernels_own),
        RIG_TEST(mounts_nest_in_any_order),
        RIG_TEST(a_mount_that_cannot_be_made_is_named),
        RIG_TEST(prefixes_attach_to_a_running_jail),
        RIG_TEST(a_prefix_is_mounted_once),
        RIG_TEST(a_prefix_that_is_a_link_stays_one),
        RIG_TEST(a_prefix_in_the_home_leaves_one_empty_directory),
        RIG_TEST(planted_links_are_not_followed),
        RIG_TEST(a_link_left_in_the_workspace_stops_the_next_jail),
        RIG_TEST(root_copes_without_idmapped_mounts),
    };

    return rig_main(tests, ARRAY_LEN(tests));
}
