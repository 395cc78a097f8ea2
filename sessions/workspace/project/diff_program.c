#include "sessions/workspace/project/diff_program.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sodium.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/filter.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/log.h"

#define DIFF_PROGRAM "/usr/bin/diff"
#define DIFF_MEMORY_BYTES (512 * MIB)

enum {
    DIFF_CPU_S = 5,
    NOBODY = 65534,
    FIRST_SPARE_FD = 10,
};

/* Made once. Linux refuses it for as long as it is empty. */
static struct sock_filter instructions[BPF_MAXINSNS];
static struct sock_fprog filter = {.filter = instructions};

/* It is loaded before the exec, so it must serve the dynamic loader too. */
static void make_filter(void)
{
    const struct filter_rule rules[] = {
        {.calls = "execve exit exit_group read pread64 write lseek close access faccessat stat "
                  "fstat newfstatat statx"},
        {.calls = "brk mmap munmap mremap mprotect madvise arch_prctl set_tid_address "
                  "set_robust_list rseq futex getrandom rt_sigaction rt_sigprocmask sigaltstack"},
        {"open", FILTER_ALLOW, {ARG_BITS(1, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY)}},
        {"openat", FILTER_ALLOW, {ARG_BITS(2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY)}},
        {"prlimit64", FILTER_ALLOW, {ARG_IS(0, 0), ARG_IS(2, 0)}},
        {"fcntl", FILTER_ALLOW, {ARG_IS(1, F_GETFD)}},
        {"fcntl", FILTER_ALLOW, {ARG_IS(1, F_GETFL)}},
    };
    struct error err;
    AUTO_FREE char *text = filter_export(rules, ARRAY_LEN(rules), ENOSYS, &err);
    size_t len = 0;

    if (text)
        sodium_hex2bin((unsigned char *)instructions, sizeof(instructions), text, strlen(text),
                       NULL, &len, NULL);
    else
        log_warning(NULL, "patches will replace whole files: %s", err.message);
    filter.len = (unsigned short)(len / sizeof(*instructions));
}

/* Above the numbers that the child gives to its own. */
static int make_spare(int fd)
{
    AUTO_CLOSE int low_fd = fd;

    return low_fd < 0 ? -1 : fcntl(low_fd, F_DUPFD_CLOEXEC, FIRST_SPARE_FD);
}

static int hold_in_memory(struct bytes text)
{
    AUTO_CLOSE int fd = make_spare(memfd_create("diff", MFD_CLOEXEC));

    return fd >= 0 && fd_write_all(fd, text, &(struct error){0}) ? fd_take(&fd) : -1;
}

/* It shares the gateway's memory until the exec, so it makes nothing but system calls. */
static void become_diff(int old_fd, int new_fd, int output_fd)
{
    static char *const argv[] = {"diff", "-a", "-u", "/proc/self/fd/3", "/proc/self/fd/4", NULL};

    if (dup2(output_fd, STDOUT_FILENO) < 0 || dup2(old_fd, 3) < 0 || dup2(new_fd, 4) < 0)
        return;

    /* It would open these for writing if they were closed. */
    if (dup2(old_fd, STDIN_FILENO) < 0 || dup2(output_fd, STDERR_FILENO) < 0)
        return;
    syscall(SYS_close_range, 5, ~0U, 0);
    setrlimit(RLIMIT_CPU, &(struct rlimit){DIFF_CPU_S, DIFF_CPU_S});
    setrlimit(RLIMIT_AS, &(struct rlimit){DIFF_MEMORY_BYTES, DIFF_MEMORY_BYTES});
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);

    /* These fail for an ordinary user, and in a namespace whose root is one. */
    syscall(SYS_setgroups, 0, NULL);
    syscall(SYS_setresgid, NOBODY, NOBODY, NOBODY);
    syscall(SYS_setresuid, NOBODY, NOBODY, NOBODY);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0) == 0)
        execve(DIFF_PROGRAM, argv, (char *const[]){NULL});
}

static pid_t start_diff(int old_fd, int new_fd, int output_fd)
{
    // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork)
    pid_t pid = vfork();

    if (pid == 0) {
        become_diff(old_fd, new_fd, output_fd);
        _exit(127);
    }
    // NOLINTEND(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork)
    return pid;
}

/* Its exit status may go to the loop, which reaps every child, so only its output counts. */
void diff_program_run(struct bytes old, struct bytes new, struct buffer *output)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    AUTO_CLOSE int old_fd = hold_in_memory(old);
    AUTO_CLOSE int new_fd = hold_in_memory(new);
    size_t max_bytes = 4 * (old.len + new.len) + 4 * KIB;
    int ends[2];

    pthread_once(&once, make_filter);
    if (old_fd < 0 || new_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return;

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = make_spare(ends[1]);
    pid_t pid = theirs < 0 ? -1 : start_diff(old_fd, new_fd, theirs);
    char piece[16 * KIB];

    fd_close(&theirs);
    for (ssize_t len; output->len < max_bytes &&
                      (len = TEMP_FAILURE_RETRY(read(ours, piece, sizeof(piece)))) > 0;)
        buffer_append(output, (struct bytes){piece, (size_t)len});
    fd_close(&ours);
    if (pid > 0)
        waitpid(pid, NULL, 0);
}
