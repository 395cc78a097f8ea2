#include "kernel-shim/jail/supervised_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "protocol/base/fd.h"
#include "protocol/base/rights.h"

#define OWN_DESCRIPTORS "/proc/self/fd/"

enum {
    /* Init's, and one for each kernel from a template of which some descendant still runs. */
    MAX_LISTENERS = 512,
    ORDINARY_MODES = 01777,
    ANSWERED = -1,
};

struct call {
    const struct supervised_places *places;
    int listener;
    struct seccomp_notif notice;
};

/* Returns ANSWERED, or an errno. */
static int lend_netlink(const struct call *call)
{
    int type = (int)call->notice.data.args[1];
    AUTO_CLOSE int fd = socket(AF_NETLINK, type, NETLINK_ROUTE);
    struct seccomp_notif_addfd gift = {.id = call->notice.id,
                                       .flags = SECCOMP_ADDFD_FLAG_SEND,
                                       .srcfd = (unsigned)fd,
                                       .newfd_flags = type & SOCK_CLOEXEC ? O_CLOEXEC : 0};

    return fd < 0 || ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) < 0 ? errno : ANSWERED;
}

/* The caller's directory in /proc. Its number is its own for as long as the call is waiting. */
static int open_caller(const struct call *call)
{
    char name[16];

    snprintf(name, sizeof(name), "%u", call->notice.pid);

    AUTO_CLOSE int caller = openat(call->places->proc, name, O_PATH);
    if (caller < 0 || ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->notice.id) < 0)
        return -1;
    return fd_take(&caller);
}

static bool read_path(int caller, uint64_t address, char path[PATH_MAX])
{
    AUTO_CLOSE int memory = openat(caller, "mem", O_RDONLY);

    if (memory < 0)
        return false;

    ssize_t len = pread(memory, path, PATH_MAX, (off_t)address);
    errno = len == PATH_MAX ? ENAMETOOLONG : EFAULT;
    return len > 0 && memchr(path, '\0', (size_t)len);
}

static int open_descriptor(int caller, int number)
{
    char name[24];

    snprintf(name, sizeof(name), "fd/%d", number);

    int fd = openat(caller, name, O_PATH);
    if (fd < 0 && errno == ENOENT)
        errno = EBADF;
    return fd;
}

static bool enter_root(int root)
{
    return fchdir(root) == 0 && chroot(".") == 0;
}

/* virtiofsd names a descriptor of its own by its number, beneath an open /proc/self/fd. */
static int open_by_number(int caller, int start, const char *number)
{
    char name[24];
    struct stat own;
    struct stat named;

    snprintf(name, sizeof(name), "fd/%.12s", number);

    AUTO_CLOSE int fd = openat(caller, name, O_PATH);
    AUTO_CLOSE int target = openat(start, number, O_PATH);
    if (fstat(fd, &own) == 0 && fstat(target, &named) == 0 && own.st_dev == named.st_dev &&
        own.st_ino == named.st_ino)
        return fd_take(&fd);
    errno = ELOOP;
    return -1;
}

/* Opens what `path` means to the caller. The jail's /proc has no "self" for the supervisor, and
 * glibc goes by way of it to change a mode without following a link. */
static int open_path(const struct call *call, int caller, int directory, const char *path)
{
    if (strncmp(path, OWN_DESCRIPTORS, strlen(OWN_DESCRIPTORS)) == 0) {
        const char *number = path + strlen(OWN_DESCRIPTORS);

        if (number[strspn(number, "0123456789")] == '\0')
            return openat(caller, path + strlen("/proc/self/"), O_PATH);
    }

    AUTO_CLOSE int root = openat(caller, "root", O_PATH);
    AUTO_CLOSE int start = directory == AT_FDCWD || path[0] == '/'
                               ? openat(caller, "cwd", O_PATH)
                               : open_descriptor(caller, directory);
    struct open_how how = {.flags = O_PATH, .resolve = RESOLVE_NO_MAGICLINKS};

    if (root < 0 || start < 0 || !enter_root(root))
        return -1;

    AUTO_CLOSE int fd = (int)syscall(SYS_openat2, start, path, &how, sizeof(how));
    if (fd < 0 && errno == ELOOP && path[strspn(path, "0123456789")] == '\0')
        fd = open_by_number(caller, start, path);
    return enter_root(call->places->root) ? fd_take(&fd) : -1;
}

/* chmod(path, mode), fchmod(fd, mode) or fchmodat(fd, path, mode). */
static int open_subject(const struct call *call)
{
    const struct seccomp_data *data = &call->notice.data;
    bool is_at = data->nr == SYS_fchmodat;
    AUTO_CLOSE int caller = open_caller(call);
    char path[PATH_MAX];

    if (caller < 0)
        return -1;
    if (data->nr == SYS_fchmod)
        return open_descriptor(caller, (int)data->args[0]);
    if (!read_path(caller, data->args[is_at], path))
        return -1;
    return open_path(call, caller, is_at ? (int)data->args[0] : AT_FDCWD, path);
}

/* A file would be setgid on the host too, so it gets the rest of the mode, as it does from Linux
 * when its owner is not in its group. Returns 0, or an errno. */
static int change_mode(const struct call *call)
{
    const struct seccomp_data *data = &call->notice.data;
    mode_t asked = (mode_t)data->args[data->nr == SYS_fchmodat ? 2 : 1];
    mode_t mode = asked & ORDINARY_MODES;
    AUTO_CLOSE int subject = open_subject(call);
    struct stat info;
    char name[32];

    if (subject < 0 || fstat(subject, &info) < 0)
        return errno;
    if (S_ISDIR(info.st_mode))
        mode |= asked & S_ISGID;
    snprintf(name, sizeof(name), "self/fd/%d", subject);
    return fchmodat(call->places->proc, name, mode, 0) < 0 ? errno : 0;
}

/* The caller may be killed or interrupted at any point, and then nobody waits for the answer. */
static void answer(const struct supervised_places *places, int listener)
{
    struct call call = {.places = places, .listener = listener};

    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call.notice) < 0)
        return;

    int outcome = call.notice.data.nr == SYS_socket ? lend_netlink(&call) : change_mode(&call);
    struct seccomp_notif_resp response = {.id = call.notice.id, .error = -outcome};
    if (outcome != ANSWERED)
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

/* Returns -1 for anything else, which might never hang up and so keep the supervisor alive. */
static int receive_listener(int inbox)
{
    CLEANUP(rights_close) struct rights rights = {0};
    uint64_t no_call = 0;
    char byte;

    if (rights_receive(inbox, &byte, 1, &rights) < 0 || rights.count != 1 ||
        ioctl(rights.fds[0], SECCOMP_IOCTL_NOTIF_ID_VALID, &no_call) == 0 || errno != ENOENT)
        return -1;
    return fd_take(&rights.fds[0]);
}

void supervised_calls_serve(const struct supervised_places *places, int listener, int inbox)
{
    struct pollfd watched[1 + MAX_LISTENERS] = {{inbox, POLLIN, 0}, {listener, POLLIN, 0}};
    nfds_t count = 2;

    while (count > 1 && TEMP_FAILURE_RETRY(poll(watched, count, -1)) > 0) {
        for (nfds_t i = count - 1; i > 0; i--) {
            if (watched[i].revents & POLLIN) {
                answer(places, watched[i].fd);
            } else if (watched[i].revents & POLLHUP) {
                close(watched[i].fd);
                watched[i] = watched[--count];
            }
        }

        AUTO_CLOSE int another = watched[0].revents ? receive_listener(inbox) : -1;
        if (another >= 0 && count < ARRAY_LEN(watched))
            watched[count++] = (struct pollfd){fd_take(&another), POLLIN, 0};
    }
}
