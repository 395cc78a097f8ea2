#include "sessions/sandbox/limits/proc_scan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/process_level.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/fd.h"
#include "sessions/sandbox/limits/counter.h"

enum {
    MAX_DESCRIPTORS = 100000, /* looked at, in one jail */

    /* Fields of /proc/PID/stat, numbered as in proc(5). */
    STAT_STATE = 3,
    STAT_FLAGS = 9,
    STAT_UTIME = 14,
    STAT_CSTIME = 17,
    STAT_THREADS = 20,
    STAT_START_TIME = 22,

    FLAG_EXITING = 4,
};

/* Goes through a jail's processes, in order of their numbers. */
struct roll {
    DIR *listing;
    int process;
    pid_t pid;
};

static DIR *open_listing(int directory, const char *path)
{
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (listing)
        fd_take(&fd);
    return listing;
}

static struct roll roll_open(int init)
{
    return (struct roll){.listing = open_listing(init, "root/proc"), .process = -1};
}

static void roll_close(struct roll *roll)
{
    fd_close(&roll->process);
    if (roll->listing)
        closedir(roll->listing);
}
#define AUTO_ROLL CLEANUP(roll_close)

static bool roll_next(struct roll *roll)
{
    fd_close(&roll->process);
    for (const struct dirent *entry; roll->listing && (entry = readdir(roll->listing));) {
        roll->pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (roll->pid > 0 && !process_is_nested(dirfd(roll->listing), entry->d_name))
            roll->process = openat(dirfd(roll->listing), entry->d_name, O_RDONLY | O_CLOEXEC);
        if (roll->process >= 0)
            return true;
    }
    return false;
}

int proc_scan_open(int pidfd, pid_t *pid)
{
    struct counters info;
    char path[48];

    snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", pidfd);
    counters_read(&info, AT_FDCWD, path);
    *pid = (pid_t)counters_get(&info, "Pid:");

    snprintf(path, sizeof(path), "/proc/%d", *pid);

    /* If the process is still there afterwards, the number was still its own. */
    AUTO_CLOSE int process = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0) < 0 && errno == ESRCH
               ? -1
               : fd_take(&process);
}

bool proc_scan_is_possible(int init)
{
    AUTO_CLOSE int proc = openat(init, "root/proc", O_PATH | O_CLOEXEC);

    return proc >= 0;
}

/* The text from STAT_STATE on. A process chooses the name before it, brackets and all. */
static const char *skip_name(const char *stat)
{
    const char *name_end = strrchr(stat, ')');

    return name_end && name_end[1] ? name_end + 2 : "";
}

static const char *read_stat(int process, struct counters *stat)
{
    counters_read(stat, process, "stat");
    return skip_name(stat->text);
}

static uint64_t read_field(const char *stat, int wanted)
{
    for (int field = STAT_STATE; *stat && field < wanted; field++)
        stat = strchrnul(stat + 1, ' ');
    return strtoull(stat, NULL, 10);
}

static bool is_exiting(const char *stat)
{
    return !*stat || (read_field(stat, STAT_FLAGS) & FLAG_EXITING);
}

int64_t proc_scan_start_time(int process)
{
    struct counters stat;

    return (int64_t)read_field(read_stat(process, &stat), STAT_START_TIME);
}

struct proc_scan_load proc_scan_parse_load(const char *stat)
{
    struct proc_scan_load load = {0};
    const char *at = skip_name(stat);

    for (int field = STAT_STATE; *at && field <= STAT_THREADS; field++) {
        if (field >= STAT_UTIME && field <= STAT_CSTIME)
            load.cpu_us += strtoll(at, NULL, 10) * (1000000 / sysconf(_SC_CLK_TCK));
        else if (field == STAT_THREADS)
            load.tasks = strtoll(at, NULL, 10);
        at = strchrnul(at + 1, ' ');
    }
    return load;
}

struct proc_scan_load proc_scan_load_of(int process)
{
    struct counters stat;

    counters_read(&stat, process, "stat");
    return proc_scan_parse_load(stat.text);
}

struct proc_scan_load proc_scan_load(int init)
{
    AUTO_ROLL struct roll roll = roll_open(init);
    struct proc_scan_load total = {0};

    while (roll_next(&roll)) {
        struct proc_scan_load load = proc_scan_load_of(roll.process);

        total.cpu_us += load.cpu_us;
        total.tasks += load.tasks;
        total.last_pid = roll.pid;
    }
    return total;
}

static int64_t scratch_bytes(int init, const char *path)
{
    AUTO_CLOSE int fd = openat(init, path, O_PATH | O_CLOEXEC);
    struct statfs info;

    /* A profile may mount a directory of the host there, and that is not memory. */
    if (fd < 0 || fstatfs(fd, &info) < 0 || info.f_type != TMPFS_MAGIC)
        return 0;
    return (int64_t)(info.f_blocks - info.f_bfree) * info.f_bsize;
}

int64_t proc_scan_scratch_bytes(int init)
{
    return scratch_bytes(init, "root/tmp") + scratch_bytes(init, "root/dev/shm") +
           scratch_bytes(init, "root/");
}

struct footprint {
    int64_t private_kib;
    int64_t shared_kib;
};

static struct footprint measure(int process, bool exactly)
{
    struct counters file;

    if (exactly && counters_read(&file, process, "smaps_rollup"))
        return (struct footprint){counters_get(&file, "Pss_Anon:") +
                                      counters_get(&file, "SwapPss:"),
                                  counters_get(&file, "Pss_Shmem:")};
    counters_read(&file, process, "status");
    return (struct footprint){counters_get(&file, "RssAnon:") + counters_get(&file, "VmSwap:"),
                              counters_get(&file, "RssShmem:")};
}

static struct proc_scan_memory add_up_memory(int init, bool exactly)
{
    AUTO_ROLL struct roll roll = roll_open(init);
    struct proc_scan_memory memory = {0};
    int64_t shared_bytes = 0;
    int64_t largest_kib = 0;

    while (roll_next(&roll)) {
        struct footprint used = measure(roll.process, exactly);

        memory.bytes += used.private_kib * (int64_t)KIB;
        shared_bytes += used.shared_kib * (int64_t)KIB;
        if (roll.pid != 1 && used.private_kib + used.shared_kib > largest_kib) {
            largest_kib = used.private_kib + used.shared_kib;
            memory.largest = roll.pid;
        }
    }

    /* Shared mappings are most often of these very files. */
    int64_t file_bytes = proc_scan_scratch_bytes(init);
    memory.bytes += MAX(shared_bytes, file_bytes);
    return memory;
}

struct proc_scan_memory proc_scan_memory(int init, int64_t exact_above)
{
    struct proc_scan_memory rough = add_up_memory(init, false);

    return rough.bytes > exact_above ? add_up_memory(init, true) : rough;
}

struct unlinked {
    ino_t inode;
    int64_t bytes;
};

static int compare_inodes(const void *left, const void *right)
{
    ino_t a = ((const struct unlinked *)left)->inode;
    ino_t b = ((const struct unlinked *)right)->inode;

    return (a > b) - (a < b);
}

/* A session's overlays lie on the state directory's disk, under device numbers of their own. */
static bool is_on_overlay(int directory, const char *name)
{
    AUTO_CLOSE int fd = openat(directory, name, O_PATH | O_CLOEXEC);
    struct statfs system;

    return fd >= 0 && fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

static bool find_unlinked(int process, dev_t device, struct buffer *found, size_t *looked_at)
{
    DIR *listing = open_listing(process, "fd");
    struct counters stat;
    struct stat info;

    /* A zombie's directory is closed to us too, but holds nothing. */
    if (!listing)
        return errno != EACCES || strchr("ZX", read_stat(process, &stat)[0]);
    for (const struct dirent *entry; *looked_at < MAX_DESCRIPTORS && (entry = readdir(listing));) {
        ++*looked_at;
        if (fstatat(dirfd(listing), entry->d_name, &info, 0) == 0 && info.st_nlink == 0 &&
            (info.st_dev == device || is_on_overlay(dirfd(listing), entry->d_name))) {
            struct unlinked file = {info.st_ino, info.st_blocks * S_BLKSIZE};

            buffer_append(found, (struct bytes){(const char *)&file, sizeof(file)});
        }
    }
    closedir(listing);
    return *looked_at < MAX_DESCRIPTORS;
}

struct proc_scan_files proc_scan_files(int init, dev_t device)
{
    AUTO_ROLL struct roll roll = roll_open(init);
    AUTO_BUFFER struct buffer found = {0};
    struct proc_scan_files total = {0};
    struct counters io;
    size_t looked_at = 0;

    while (roll_next(&roll)) {
        counters_read(&io, roll.process, "io");
        total.written_bytes += counters_get(&io, "write_bytes:");
        if (roll.pid != 1 && !find_unlinked(roll.process, device, &found, &looked_at))
            total.is_partial = true;
    }

    struct unlinked *files = (struct unlinked *)found.data;
    size_t count = found.len / sizeof(*files);
    if (count > 0)
        qsort(files, count, sizeof(*files), compare_inodes);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || files[i].inode != files[i - 1].inode)
            total.unlinked_bytes += files[i].bytes;
    }
    return total;
}

static bool maps_a_file(const char *line)
{
    const char *modes = strchr(line, ' ');
    const char *path = strchr(line, '/');

    return modes && path && strlen(modes) > 4 && modes[2] == 'w' && modes[4] == 's' &&
           !bytes_starts_with(bytes_of(path), "/dev/") &&
           !bytes_starts_with(bytes_of(path), "/memfd:") &&
           !bytes_starts_with(bytes_of(path), "/SYSV");
}

static bool may_map_a_file(int process)
{
    AUTO_CLOSE int fd = openat(process, "maps", O_RDONLY | O_CLOEXEC);
    FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    bool found = false;

    if (!maps)
        return errno != ENOENT && errno != ESRCH;
    fd_take(&fd);
    while (!found && getline(&line, &size, maps) > 0)
        found = maps_a_file(line);
    fclose(maps);
    return found;
}

bool proc_scan_finds_mapped_files(int init)
{
    AUTO_ROLL struct roll roll = roll_open(init);

    while (roll_next(&roll)) {
        if (roll.pid != 1 && may_map_a_file(roll.process))
            return true;
    }
    return !roll.listing;
}

static bool send_signal(int process, int signal)
{
    return syscall(SYS_pidfd_send_signal, process, signal, NULL, 0) == 0;
}

bool proc_scan_signal(int init, pid_t pid, int signal)
{
    AUTO_FREE char *path = alloc_format("root/proc/%d", pid);
    AUTO_CLOSE int process = openat(init, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return process >= 0 && send_signal(process, signal);
}

static void note_stopped(struct proc_scan_stopped *stopped, pid_t pid)
{
    for (size_t i = 0; i < stopped->count; i++) {
        if (stopped->pids[i] == pid)
            return;
    }
    stopped->pids = alloc_resize(stopped->pids, stopped->count + 1, sizeof(pid_t));
    stopped->pids[stopped->count++] = pid;
}

void proc_scan_move(struct proc_scan_stopped *from, struct proc_scan_stopped *to)
{
    for (size_t i = 0; i < from->count; i++)
        note_stopped(to, from->pids[i]);
    free(TAKE(from->pids));
    from->count = 0;
}

bool proc_scan_shares_cgroups(int init)
{
    AUTO_ROLL struct roll roll = roll_open(init);
    struct counters expected;
    struct counters found;

    counters_read(&expected, init, "cgroup");
    while (roll_next(&roll)) {
        struct counters stat;

        /* On cgroup v1, a process that is exiting shows none. */
        if (counters_read(&found, roll.process, "cgroup") &&
            strcmp(found.text, expected.text) != 0 && !is_exiting(read_stat(roll.process, &stat)))
            return false;
    }
    return true;
}

void proc_scan_stop(int init, struct proc_scan_stopped *stopped)
{
    AUTO_ROLL struct roll roll = roll_open(init);
    struct counters stat;

    while (roll_next(&roll)) {
        if (roll.pid == 1 || read_stat(roll.process, &stat)[0] == 'T' ||
            !send_signal(roll.process, SIGSTOP))
            continue;
        note_stopped(stopped, roll.pid);
    }
}

void proc_scan_find_stopped(int init, struct proc_scan_stopped *stopped)
{
    AUTO_ROLL struct roll roll = roll_open(init);
    struct counters stat;

    while (roll_next(&roll)) {
        if (read_stat(roll.process, &stat)[0] == 'T')
            note_stopped(stopped, roll.pid);
    }
}

void proc_scan_continue(int init, struct proc_scan_stopped *stopped)
{
    /* Children first, so that a shell never sees its job stopped. */
    for (; stopped->count > 0; stopped->count--)
        proc_scan_signal(init, stopped->pids[stopped->count - 1], SIGCONT);
    free(TAKE(stopped->pids));
}

void proc_scan_kill_all(int init)
{
    struct proc_scan_stopped stopped = {0};

    if (!proc_scan_is_possible(init)) {
        send_signal(init, SIGKILL);
        return;
    }

    /* Stopped first, so that none forks behind the second pass. */
    proc_scan_stop(init, &stopped);
    free(stopped.pids);

    AUTO_ROLL struct roll roll = roll_open(init);
    while (roll_next(&roll)) {
        if (roll.pid != 1)
            send_signal(roll.process, SIGKILL);
    }
}
