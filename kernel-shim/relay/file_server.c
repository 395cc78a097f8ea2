#include "kernel-shim/relay/file_server.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "kernel-shim/confine/privileges.h"
#include "kernel-shim/relay/program.h"
#include "protocol/base/fd.h"
#include "protocol/ipc/guest_plan.h"
#include "protocol/ipc/jail_plan.h"

enum {
    /* Those of Landlock's second version, before which it refuses to move a file to another folder.
     */
    ALL_ACCESS = (1 << 14) - 1,
    READ_FILE = LANDLOCK_ACCESS_FS_READ_FILE,
    RUN = READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE,
};

/* A path that is missing needs no rule. */
static bool allow(int ruleset, const char *path, uint64_t access)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = {.allowed_access = access, .parent_fd = fd};

    return fd < 0
               ? errno == ENOENT
               : syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

/* virtiofsd's own sandbox needs privileges that a jail lacks, and without one it trusts the names
 * that a guest's kernel sends. Those must not lead to the memory of a process, in /proc. */
static bool keep_to_tree(struct error *err)
{
    const uint64_t handled = ALL_ACCESS;
    AUTO_CLOSE int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);

    if (ruleset < 0)
        return error_errno(err, "this needs Linux 5.19 or later, with Landlock enabled");

    bool is_made = allow(ruleset, GUEST_TREE, ALL_ACCESS) && allow(ruleset, GUEST_RUNTIME, RUN) &&
                   allow(ruleset, "/proc/self/mountinfo", READ_FILE) &&
                   allow(ruleset, "/proc/sys/fs/nr_open", READ_FILE);
    for (size_t i = 0; is_made && jail_system_directories[i]; i++)
        is_made = allow(ruleset, jail_system_directories[i], RUN);
    return (is_made && syscall(SYS_landlock_restrict_self, ruleset, 0) == 0) ||
           error_errno(err, "confine it with Landlock");
}

static bool confine(const void *file_bytes, struct error *err)
{
    signal(SIGXFSZ, SIG_IGN);
    return privileges_limit(RLIMIT_FSIZE, (uint64_t) * (const int64_t *)file_bytes, err) &&
           keep_to_tree(err);
}

/* With no name of its own, a socket is given one in the abstract namespace. */
static int connect_to_new(int listener)
{
    AUTO_CLOSE int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t len = sizeof(address);

    if (bind(listener, &address, sizeof(address.sun_family)) < 0 || listen(listener, 1) < 0 ||
        getsockname(listener, &address, &len) < 0 || connect(connection, &address, len) < 0)
        return -1;
    return fd_take(&connection);
}

int file_server_start(bool is_live, int64_t file_bytes, int log, struct error *err)
{
    CLEANUP(program_clear)
    struct program server = {.fds = {{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)}, 1},
                             .log = log,
                             .confine = confine,
                             .context = &file_bytes};
    AUTO_CLOSE int connection = connect_to_new(server.fds.fds[0]);

    if (connection < 0) {
        error_errno(err, "make a socket for virtiofsd");
        return -1;
    }
    program_add(&server, GUEST_RUNTIME "/virtiofsd --fd %d --shared-dir " GUEST_TREE,
                PROGRAM_FIRST_FD);
    program_add(&server, "--sandbox none --inode-file-handles=never --rlimit-nofile 0");
    program_add(&server, "--log-level error --no-readdirplus %s",
                is_live ? "--cache never --allow-mmap --xattr" : "--cache always --readonly");
    return program_start(&server, err) ? fd_take(&connection) : -1;
}
