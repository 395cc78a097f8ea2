#include "kernel-shim/relay/machine.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "kernel-shim/guest/devices.h"
#include "kernel-shim/init/packets.h"
#include "kernel-shim/relay/file_server.h"
#include "kernel-shim/relay/initramfs.h"
#include "kernel-shim/relay/program.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/ipc/guest_plan.h"

enum {
    MAX_CPUS = 255,
    COUNTER_TRIES = 20,
    COUNTER_SPAN_US = 20 * 1000,
};

/* Takes over `fd`, and returns the number that the monitor has it under; or 0 for none. */
static int give(struct program *monitor, int fd)
{
    if (fd < 0)
        return 0;
    monitor->fds.fds[monitor->fds.count] = fd;
    return PROGRAM_FIRST_FD + (int)monitor->fds.count++;
}

static void add_board(struct program *monitor, struct bytes limits, bool is_emulated)
{
    int64_t mib = guest_machine_bytes(packets_integer(limits, "memory_bytes")) / (int64_t)MIB;
    int64_t cpus = MIN(packets_integer(limits, "cpus"), sysconf(_SC_NPROCESSORS_ONLN));

    program_add(monitor, "-nodefaults -no-user-config -display none -nic none -no-reboot");
    program_add(monitor, "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny");
    program_add(monitor, "-machine microvm,acpi=on,rtc=on,x-option-roms=on,memory-backend=ram");
    program_add(monitor, "%s",
                is_emulated ? "-accel tcg,tb-size=64 -cpu Nehalem-v1"
                            : "-accel kvm -cpu host,-vmx,-svm");
    program_add(monitor, "-smp %" PRId64, MIN(MAX(cpus, 1), MAX_CPUS));
    program_add(monitor,
                "-m %" PRId64 " -object memory-backend-memfd,id=ram,share=on,size=%" PRId64 "M",
                mib, mib);
    program_add(monitor, "-global virtio-mmio.force-legacy=false");

    /* Through this, the guest gives back the memory that it has freed. */
    program_add(monitor, "-device virtio-balloon-device,free-page-reporting=on");
    program_add(monitor, "-chardev stdio,id=console,signal=off -serial chardev:console");
}

static double exact_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Reads the processor's counter, between two readings of the clock that lie close together. */
static double read_counter(double *at_ms)
{
    double counter = 0;
    double closest_ms = INFINITY;

#ifdef __x86_64__
    for (int i = 0; i < COUNTER_TRIES; i++) {
        double before_ms = exact_ms();
        double reading = (double)__builtin_ia32_rdtsc();
        double span_ms = exact_ms() - before_ms;

        if (span_ms < closest_ms) {
            closest_ms = span_ms;
            counter = reading;
            *at_ms = before_ms;
        }
    }
#endif
    return counter;
}

/* An emulated machine has the host's counter, and on a busy host its kernel fails to time that. */
static char *describe_emulation(void)
{
    double from_ms = 0;
    double to_ms = 1;
    double from = read_counter(&from_ms);

    usleep(COUNTER_SPAN_US);

    double ticks = read_counter(&to_ms) - from;
    return alloc_format("mitigations=off tsc_early_khz=%.0f", ticks / (to_ms - from_ms));
}

/* A pause looks like a stall from within. Each file that the guest knows costs virtiofsd a
 * descriptor, so it is told how many there are. It often reads its table of TCP sockets, which is
 * therefore small. */
static bool add_kernel(struct program *monitor, bool is_emulated, struct error *err)
{
    int initramfs = give(monitor, initramfs_make(err));
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);

    AUTO_FREE char *emulation = is_emulated ? describe_emulation() : NULL;
    AUTO_FREE char *words =
        alloc_format("thash_entries=1024 console=ttyS0 quiet loglevel=1 panic=-1 reboot=t pci=off "
                     "i8042.nokbd i8042.noaux "
                     "nowatchdog no_timer_check tsc=reliable rcupdate.rcu_cpu_stall_suppress=1 "
                     "cryptomgr.notests "
                     "%s " DEVICES_FILES_VARIABLE "=%ju",
                     emulation ?: "", (uintmax_t)files.rlim_cur);
    program_add(monitor, "-kernel " GUEST_RUNTIME "/kernel -initrd /proc/self/fd/%d -append",
                initramfs);
    string_list_add(&monitor->argv, words);
    return initramfs > 0;
}

static bool add_share(struct program *monitor, bool is_live, struct bytes limits, struct error *err)
{
    const char *tag = is_live ? DEVICES_LIVE_TAG : DEVICES_FIXED_TAG;
    int64_t file_bytes =
        packets_integer(limits, "file_bytes") > 0 ? packets_integer(limits, "most_file_bytes") : 0;
    int server = give(monitor, file_server_start(is_live, file_bytes, monitor->log, err));

    program_add(monitor,
                "-chardev socket,id=%s,fd=%d -device vhost-user-fs-device,chardev=%s,tag=%s", tag,
                server, tag, tag);
    return server > 0;
}

int machine_start(struct bytes settings, int log, struct error *err)
{
    CLEANUP(program_clear) struct program monitor = {.log = log};
    struct bytes limits = json_raw_member(settings, "limits");
    bool is_emulated = packets_is_true(settings, "is_emulated");
    const char *path = guest_find_monitor();
    int ends[2];

    if (!path || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
        error_errno(err, path ? "make the link" : "find qemu-system-x86_64");
        return -1;
    }

    AUTO_CLOSE int link = ends[0];
    string_list_add(&monitor.argv, path);
    add_board(&monitor, limits, is_emulated);
    program_add(&monitor, "-chardev socket,id=link,fd=%d", give(&monitor, ends[1]));
    program_add(&monitor, "-device virtio-serial-device,max_ports=2");
    program_add(&monitor, "-device virtserialport,chardev=link,nr=1");

    bool has_started = add_kernel(&monitor, is_emulated, err) &&
                       add_share(&monitor, false, limits, err) &&
                       add_share(&monitor, true, limits, err) && program_start(&monitor, err);
    return has_started ? fd_take(&link) : -1;
}
