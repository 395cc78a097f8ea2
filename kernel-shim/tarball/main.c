/* cellblock-tarball: protocol/ipc/tarball.h is its contract. It is a program of its own because
 * libarchive changes the umask and the directory, and so that a gateway never maps it. */

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "kernel-shim/tarball/tarball.h"
#include "protocol/base/alloc.h"
#include "protocol/base/file.h"

/* In a user namespace, an ordinary user can read its own files whatever their modes, and chroot. */
static bool gain_rights_over_own_files(struct error *err)
{
    AUTO_FREE char *uids = alloc_format("%u %u 1", geteuid(), geteuid());
    AUTO_FREE char *gids = alloc_format("%u %u 1", getegid(), getegid());

    if (geteuid() == 0)
        return true;
    if (unshare(CLONE_NEWUSER) < 0)
        return error_errno(err, "create a user namespace");
    return file_write("/proc/self/setgroups", "deny", err) &&
           file_write("/proc/self/uid_map", uids, err) &&
           file_write("/proc/self/gid_map", gids, err);
}

static bool unpack(char **arguments, struct error *err)
{
    struct tarball_room room = {strtoll(arguments[1], NULL, 10), strtoll(arguments[2], NULL, 10)};
    char rest[4096];

    if (chdir(arguments[0]) < 0 || chroot(".") < 0)
        return error_errno(err, "enter %s", arguments[0]);
    if (!tarball_unpack(TARBALL_STREAM_FD, room, err))
        return false;

    /* The sender must not find the stream closed before its padding is through. */
    for (int i = 0; i < 64 && read(TARBALL_STREAM_FD, rest, sizeof(rest)) > 0; i++) {
    }
    return true;
}

static bool run(int argc, char **argv, struct error *err)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (argc >= 4 && argc % 2 == 0 && strcmp(argv[1], "pack") == 0)
        return gain_rights_over_own_files(err) && tarball_pack(TARBALL_STREAM_FD, argv + 2, err);
    if (argc == 5 && strcmp(argv[1], "unpack") == 0)
        return gain_rights_over_own_files(err) && unpack(argv + 2, err);
    return error_set(err, ERROR_INVALID, "only cellblock runs this program");
}

/* It does not return, because the leak checker needs /proc. */
int main(int argc, char **argv)
{
    struct error err;
    bool is_well = run(argc, argv, &err);

    dprintf(TARBALL_VERDICT_FD, "%s", is_well ? TARBALL_DONE : err.message);
    _exit(is_well ? EXIT_SUCCESS : EXIT_FAILURE);
}
