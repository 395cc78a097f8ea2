#include "sessions/workspace/project/hunks.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "protocol/base/fd.h"

#define DIFF_PROGRAM "/usr/bin/diff"
#define DIFF_MEMORY_BYTES (512 * MIB)
#define NO_NEWLINE "\\ No newline at end of file\n"

enum {
    DIFF_CPU_S = 5,
    NOBODY = 65534,
    FIRST_SPARE_FD = 10,
};

/* With its newline, if it has one. */
static struct bytes take_line(struct bytes *text)
{
    const char *end = text->len > 0 ? memchr(text->data, '\n', text->len) : NULL;
    struct bytes line = {text->data, end ? (size_t)(end - text->data) + 1 : text->len};

    *text = bytes_slice(*text, line.len, text->len);
    return line;
}

static bool take_word(struct bytes *text, const char *word)
{
    if (!bytes_starts_with(*text, word))
        return false;
    *text = bytes_slice(*text, strlen(word), text->len);
    return true;
}

static size_t take_number(struct bytes *text)
{
    size_t number = 0;

    for (; text->len > 0 && isdigit((unsigned char)text->data[0]); text->data++, text->len--)
        number = number * 10 + (size_t)(text->data[0] - '0');
    return number;
}

/* One of the two texts, while hunks are checked against it. */
struct side {
    struct bytes rest;
    size_t taken; /* lines */
    size_t start; /* the lines before the present hunk */
    size_t count; /* those that it has yet to show */
};

static bool take_range(struct bytes *header, const char *lead, struct side *side)
{
    if (!take_word(header, lead))
        return false;
    side->start = take_number(header);
    side->count = take_word(header, ",") ? take_number(header) : 1;
    side->start -= side->count > 0;
    return true;
}

static bool match(struct side *side, struct bytes line)
{
    side->taken++;
    return side->count-- > 0 && line.len > 0 && bytes_equal(take_line(&side->rest), line);
}

static bool check_hunk(struct bytes *hunks, struct side *old, struct side *new)
{
    if (!take_range(hunks, "@@ -", old) || !take_range(hunks, " +", new) ||
        !take_word(hunks, " @@\n"))
        return false;
    for (; old->taken < old->start && old->rest.len > 0; old->taken++, new->taken++) {
        if (!bytes_equal(take_line(&old->rest), take_line(&new->rest)))
            return false;
    }
    if (old->taken != old->start || new->taken != new->start)
        return false;
    while (old->count > 0 || new->count > 0) {
        struct bytes line = take_line(hunks);

        if (line.len < 2 || !line.data[0] || !strchr(" -+", line.data[0]) ||
            !bytes_ends_with(line, "\n"))
            return false;

        struct bytes text = bytes_slice(line, 1, line.len - take_word(hunks, NO_NEWLINE));
        if ((line.data[0] != '+' && !match(old, text)) ||
            (line.data[0] != '-' && !match(new, text)))
            return false;
    }
    return true;
}

bool hunks_check(struct bytes hunks, struct bytes old, struct bytes new)
{
    struct side old_side = {.rest = old};
    struct side new_side = {.rest = new};

    while (hunks.len > 0) {
        if (!check_hunk(&hunks, &old_side, &new_side))
            return false;
    }
    return bytes_equal(old_side.rest, new_side.rest);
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
    close(STDIN_FILENO);
    close(STDERR_FILENO);
    syscall(SYS_close_range, 5, ~0U, 0);
    setrlimit(RLIMIT_CPU, &(struct rlimit){DIFF_CPU_S, DIFF_CPU_S});
    setrlimit(RLIMIT_AS, &(struct rlimit){DIFF_MEMORY_BYTES, DIFF_MEMORY_BYTES});
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);

    /* These fail for an ordinary user, and in a namespace whose root is one. */
    syscall(SYS_setgroups, 0, NULL);
    syscall(SYS_setresgid, NOBODY, NOBODY, NOBODY);
    syscall(SYS_setresuid, NOBODY, NOBODY, NOBODY);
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
static void ask_diff(struct bytes old, struct bytes new, struct buffer *output)
{
    AUTO_CLOSE int old_fd = hold_in_memory(old);
    AUTO_CLOSE int new_fd = hold_in_memory(new);
    size_t max_bytes = 4 * (old.len + new.len) + 4 * KIB;
    int ends[2];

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

static size_t count_lines(struct bytes text)
{
    size_t count = 0;

    while (take_line(&text).len > 0)
        count++;
    return count;
}

static void write_lines(const char *marker, struct bytes text, struct buffer *out)
{
    for (struct bytes line; (line = take_line(&text)).len > 0;) {
        buffer_add(out, marker);
        buffer_append(out, line);
        if (!bytes_ends_with(line, "\n"))
            buffer_add(out, "\n" NO_NEWLINE);
    }
}

void hunks_write(struct bytes old, struct bytes new, struct buffer *out)
{
    AUTO_BUFFER struct buffer output = {0};

    if (old.len > 0 && new.len > 0)
        ask_diff(old, new, &output);

    struct bytes hunks = buffer_bytes(&output);

    take_line(&hunks);
    take_line(&hunks);
    if (hunks_check(hunks, old, new)) {
        buffer_append(out, hunks);
        return;
    }
    buffer_format(out, "@@ -%d,%zu +%d,%zu @@\n", old.len > 0, count_lines(old), new.len > 0,
                  count_lines(new));
    write_lines("-", old, out);
    write_lines("+", new, out);
}
