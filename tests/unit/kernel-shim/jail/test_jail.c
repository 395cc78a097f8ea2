#include "tests/unit/kernel-shim/jail/jail_rig.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

static void assert_refused(struct rig *rig, const char *part)
{
    assert_false(rig_build(rig));
    assert_contains(rig->error.message, part);
}

static bool shares_namespace(pid_t a, pid_t b, const char *name)
{
    AUTO_FREE char *first = alloc_format("/proc/%d/ns/%s", a, name);
    AUTO_FREE char *second = alloc_format("/proc/%d/ns/%s", b, name);
    struct stat one;
    struct stat other;

    assert_int_equal(stat(first, &one), 0);
    assert_int_equal(stat(second, &other), 0);
    return one.st_ino == other.st_ino;
}

static void it_shares_only_the_shims_user_and_network(void **state)
{
    static const char *const names[] = {"user", "net", "mnt", "pid", "ipc", "uts", "cgroup"};
    struct rig *rig = *state;

    assert_true(rig_build(rig));
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        assert_false(shares_namespace(rig->init, getpid(), names[i]));
        assert_int_equal(shares_namespace(rig->init, rig->shim, names[i]), i < 2);
    }
}

static void a_process_has_no_privileges_and_inherits_nothing(void **state)
{
    struct rig *rig = *state;
    AUTO_FREE char *map = alloc_format("1000 %u 1\n", rig_host_id() ? rig_host_id() : getuid());

    assert_prints(rig, "echo $(id -un) $(id -gn) $(uname -n) $PWD",
                  "user user cellblock /home/user\n");
    assert_prints(rig, "echo $(cat /proc/self/uid_map)", map);
    assert_prints(rig, "exec grep -cE '^(Cap...|SigBlk|SigIgn):.0{16}' /proc/self/status", "7\n");
    assert_prints(rig, "grep -E '^(NoNewPrivs|Seccomp):' /proc/self/status",
                  "NoNewPrivs:\t1\nSeccomp:\t2\n");
    assert_prints(rig, "exec ls /proc/self/fd", "0\n1\n2\n3\n"); /* 3 is the listing itself */
    assert_prints(rig, "ulimit -Hc; cut -d' ' -f7 /proc/1/stat", "0\n0\n"); /* 7 is the terminal */
}

static void only_scratch_places_are_writable(void **state)
{
    struct rig *rig = *state;

    assert_prints(rig, "awk '$4 ~ /^rw/ {print $2}' /proc/mounts | sort",
                  "/dev/pts\n/dev/shm\n/home/user\n/proc\n/run/cellblock\n/tmp\n");
    assert_prints(rig, "awk '$4 !~ /nosuid/ || ($4 !~ /nodev/ && $2 !~ /^.dev/)' /proc/mounts", "");
    assert_prints(rig, "touch /tmp/a /dev/shm/a /run/cellblock/a a; echo > /dev/null", "");
    assert_int_not_equal(rig_run(rig, "touch /etc/passwd"), 0);
    assert_contains(rig->output, "Read-only file system");
}

static void scratch_places_are_bounded(void **state)
{
    struct rig *rig = *state;

    assert_prints(rig,
                  "for d in /tmp /dev/shm /run/cellblock; do "
                  "  head -c 9M /dev/zero 2>&1 > $d/big | grep -c 'No space'; rm $d/big; done",
                  "1\n1\n1\n");
    assert_int_not_equal(rig_run(rig, "cd /tmp; seq 3000 | xargs touch 2>/dev/null"), 0);
}

static void the_hosts_files_are_absent(void **state)
{
    struct rig *rig = *state;
    AUTO_FREE char *command = alloc_format("test -e %s", rig_path(rig, "canary"));

    rig_host(rig, "touch canary");
    rig_host(rig, command);
    assert_int_equal(rig_run(rig, command), 1);
    assert_prints(rig, "cut -d: -f1 /etc/passwd", "root\nuser\nnobody\n");
    assert_prints(rig, "ls -A /tmp /home", "/home:\nuser\n\n/tmp:\n");
    assert_prints(rig, "test ! -e /etc/shadow -a ! -e /etc/ssl/private -a ! -e /etc/ssh", "");
    assert_prints(rig, "cat /proc/cmdline", "");
}

static void ordinary_programs_work(void **state)
{
    struct rig *rig = *state;

    assert_prints(rig, "getent ahosts localhost | head -c 9", "127.0.0.1");
    assert_prints(rig, "exec 5<>/dev/ptmx; ls /dev/pts", "0\nptmx\n");
    assert_prints(rig, "echo 'int main(void){return 0;}' | cc -xc - -o program; ./program", "");
}

static void a_shim_outlives_its_jail(void **state)
{
    struct rig *rig = *state;

    assert_prints(rig, "touch kept /tmp/lost", "");
    fd_close(&rig->init_socket);
    fd_close(&rig->init_pidfd);
    assert_int_equal(waitpid(rig->init, NULL, 0), rig->init);
    assert_true(rig_build(rig));
    assert_prints(rig, "ls /tmp; ls", "kept\n");
}

static void limits_apply(void **state)
{
    struct rig *rig = *state;

    rig->plan.limits = (struct jail_limits){
        .file_bytes = MIB, .processes = 50, .open_files = 64, .forbid_fallocate = true};
    assert_prints(rig, "echo $(grep -E 'Max (file size|processes|open)' /proc/self/limits)",
                  "Max file size 1048576 1048576 bytes Max processes 50 50 processes "
                  "Max open files 64 64 files\n");
    assert_int_not_equal(rig_run(rig, "fallocate -l 4096 /tmp/file"), 0);
    assert_contains(rig->output, "not supported");
    assert_prints(rig, "cat /proc/sys/user/max_inotify_instances", "16\n");
}

static void libraries_can_see_the_limits(void **state)
{
    struct rig *rig = *state;

    rig->plan.limits = (struct jail_limits){.memory_bytes = 256 * MIB, .cpus = 0.5};
    assert_prints(rig, "cd /sys/fs/cgroup; cat memory.max memory/* cpu.max cpu/*",
                  "268435456\n268435456\n50000 100000\n100000\n50000\n");
    assert_prints(rig, "echo $(grep MemTotal /proc/meminfo)", "MemTotal: 262144 kB\n");
    assert_prints(rig, "getconf _NPROCESSORS_ONLN", "1\n");
    assert_prints(rig, "cut -d: -f3 /proc/self/cgroup | sort -u", "/\n");
    assert_int_not_equal(rig_run(rig, "echo 1 > /sys/fs/cgroup/memory.max"), 0);
}

/* LLVM's OpenMP aborts otherwise. */
static void every_cpu_that_it_may_run_on_is_possible(void **state)
{
    AUTO_FREE char *count = alloc_format("%ld\n", sysconf(_SC_NPROCESSORS_CONF));
    struct rig *rig = *state;

    rig->plan.limits = (struct jail_limits){.cpus = 1};
    assert_prints(rig, "getconf _NPROCESSORS_CONF", count);
    assert_prints(rig, "ls /sys/devices/system/cpu | grep -c '^cpu[0-9]'", count);
}

static void without_limits_it_sees_the_hosts_cpus(void **state)
{
    struct rig *rig = *state;
    cpu_set_t allowed;

    assert_int_equal(sched_getaffinity(0, sizeof(allowed), &allowed), 0);

    AUTO_FREE char *count = alloc_format("%d\n", CPU_COUNT(&allowed));
    assert_prints(rig, "test ! -e /sys/fs/cgroup; getconf _NPROCESSORS_ONLN", count);
}

/* A plain file stands in for cgroup.procs. */
static void init_joins_the_given_cgroups(void **state)
{
    struct rig *rig = *state;

    rig_host(rig, "touch procs");
    rig->cgroup = open(rig_path(rig, "procs"), O_RDONLY | O_CLOEXEC);
    assert_refused(rig, "join cgroups: write");
    fd_close(&rig->cgroup);
    rig->cgroup = open(rig_path(rig, "procs"), O_WRONLY | O_CLOEXEC);
    assert_true(rig_build(rig));
    rig_host(rig, "test $(cat procs) = 0");
}

static void named_devices_are_shared(void **state)
{
    struct rig *rig = *state;

    string_list_add(&rig->plan.devices, "/dev/shm");
    assert_refused(rig, "/dev/shm is not a device");
    alloc_replace(&rig->plan.devices.items[0], "/dev/full");
    assert_prints(rig, "grep -c ' /dev/full ' /proc/mounts; head -c 3 /dev/full | wc -c", "2\n3\n");
}

static void an_image_replaces_the_hosts_system(void **state)
{
    struct rig *rig = *state;

    rig_host(rig, "mkdir -p image/etc image/opt image/tmp image/bin extra; cd image;"
                  "echo image > etc/issue; echo theirs > etc/hostname; touch tmp/old;"
                  "ln -s \"$PWD/../extra\" escape; touch ../extra/file;"
                  "for f in /bin/sh /bin/ls /bin/cat; do cp $f bin; "
                  "  cp --parents $(ldd $f | grep -o '/[^ ]*') .; done;"
                  "find . | sort > ../before");
    rig->plan.root = alloc_string(rig_path(rig, "image"));
    jail_mounts_add(&rig->plan.mounts, JAIL_MOUNT_READ_ONLY, rig_path(rig, "extra"), "/opt/extra");
    assert_prints(rig, "cat /etc/issue /etc/hostname; ls /tmp; ls /bin; ls /opt/extra",
                  "image\ncellblock\ncat\nls\nsh\nfile\n");
    assert_prints(rig, "test -L /escape; test ! -e /escape", "");
    assert_int_not_equal(rig_run(rig, "echo > /bin/new"), 0);
    rig_host(rig, "cd image; find . | sort | cmp - ../before");
}

static void bad_plans_are_refused_with_the_cause(void **state)
{
    struct rig *rig = *state;
    int shim = rig->shim_pidfd;

    rig->plan.host_id = rig_host_id() ? 0 : RIG_HOST_ID;
    assert_refused(rig, "host id");
    rig->plan.host_id = rig_host_id();

    rig->shim_pidfd = rig->shim_lifeline;
    assert_refused(rig, "join the session's namespaces");
    rig->shim_pidfd = shim;

    rig->plan.root = alloc_string(rig_path(rig, "no-image"));
    assert_refused(rig, "no-image: No such file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(it_shares_only_the_shims_user_and_network),
        RIG_TEST(a_process_has_no_privileges_and_inherits_nothing),
        RIG_TEST(only_scratch_places_are_writable),
        RIG_TEST(scratch_places_are_bounded),
        RIG_TEST(the_hosts_files_are_absent),
        RIG_TEST(ordinary_programs_work),
        RIG_TEST(a_shim_outlives_its_jail),
        RIG_TEST(limits_apply),
        RIG_TEST(libraries_can_see_the_limits),
        RIG_TEST(every_cpu_that_it_may_run_on_is_possible),
        RIG_TEST(without_limits_it_sees_the_hosts_cpus),
        RIG_TEST(init_joins_the_given_cgroups),
        RIG_TEST(named_devices_are_shared),
        RIG_TEST(an_image_replaces_the_hosts_system),
        RIG_TEST(bad_plans_are_refused_with_the_cause),
    };

    return rig_main(tests, ARRAY_LEN(tests));
}
