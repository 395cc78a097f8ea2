#include "sessions/workspace/overlay_mount.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/mount.h>
#include <mntent.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/ipc/jail_plan.h"

/* With the first, a directory can be renamed, and with the second, a file's names stay one file. */
#define OPTIONS "redirect_dir=on,index=on,metacopy=off,nfs_export=off"

#define STACK_BYTES (64 * KIB)

/* For a thread of its own, which may leave the gateway's mount namespace. */
struct errand {
    const struct frozen *frozen;
    const char *folder;
    int fd; /* a user namespace, or a pidfd */
    int mount;
    struct error *err;
};

static int run_apart(void *(*work)(void *errand), struct errand errand)
{
    pthread_t thread;

    errand.mount = -1;
    errno = pthread_create(&thread, NULL, work, &errand);
    if (errno != 0)
        error_errno(errand.err, "start a thread");
    else
        pthread_join(thread, NULL);
    return errand.mount;
}

int overlay_mount_copy(const char *path, struct error *err)
{
    int mount = (int)syscall(SYS_open_tree, AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    if (mount < 0)
        error_errno(err, "copy the mount at %s", path);
    return mount;
}

bool overlay_mount_attach(int mount, const char *path, struct error *err)
{
    return syscall(SYS_move_mount, mount, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) == 0 ||
           error_errno(err, "mount on %s", path);
}

static int leave_at_once(void *unused)
{
    return 0;
}

/* Overlayfs works in the layers as the gateway, so that needs an id there too. */
static bool exchange_ids(pid_t pid, const char *map, unsigned own, unsigned other,
                         struct error *err)
{
    AUTO_FREE char *path = alloc_format("/proc/%d/%s", pid, map);
    AUTO_FREE char *text = alloc_format("%u %u 1\n%u %u 1\n", own, other, other, own);

    return file_write(path, text, err);
}

/* A user namespace needs a process to be born with. Since this one sends no signal as it ends, the
 * loop does not reap it. */
static int make_id_map(uid_t host_id, struct error *err)
{
    AUTO_FREE char *stack = alloc_zeroed(STACK_BYTES);
    pid_t pid = clone(leave_at_once, stack + STACK_BYTES,
                      CLONE_NEWUSER | CLONE_VM | CLONE_VFORK | CLONE_FILES, NULL);
    int map = -1;

    if (pid < 0) {
        error_errno(err, "create a user namespace");
        return -1;
    }
    if (exchange_ids(pid, "uid_map", geteuid(), host_id, err) &&
        exchange_ids(pid, "gid_map", getegid(), host_id, err)) {
        AUTO_FREE char *path = alloc_format("/proc/%d/ns/user", pid);

        map = open(path, O_RDONLY | O_CLOEXEC);
        if (map < 0)
            error_errno(err, "open %s", path);
    }
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, __WALL));
    return map;
}

static bool enter_mapped(const char *path, int id_map, struct error *err)
{
    struct mount_attr mapped = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)id_map};

    if (unshare(CLONE_NEWNS) < 0)
        return error_errno(err, "create a mount namespace");

    AUTO_CLOSE int mount = overlay_mount_copy(path, err);
    if (mount < 0)
        return false;
    if (syscall(SYS_mount_setattr, mount, "", AT_EMPTY_PATH, &mapped, sizeof(mapped)) < 0)
        return error_errno(err, "map the ids of %s", path);
    return overlay_mount_attach(mount, path, err) &&
           (fchdir(mount) == 0 || error_errno(err, "enter %s", path));
}

/* Uploads rely on it, and Linux has had it since 6.10. */
static bool has_nameless_files(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);

    return fd >= 0 || errno != EOPNOTSUPP;
}

static void *make(void *context)
{
    struct errand *errand = context;
    const struct frozen *frozen = errand->frozen;
    const char *folder = errand->folder;
    AUTO_FREE char *index = alloc_format("%s/work/index", folder);
    AUTO_BUFFER struct buffer options = {0};

    buffer_format(&options, OPTIONS ",upperdir=%s/upper,workdir=%s/work,lowerdir=", folder, folder);
    for (size_t i = 0; i < frozen->count; i++)
        buffer_format(&options, "%slayers/%s/files", i > 0 ? ":" : "", frozen->layers[i].id.text);
    if (!enter_mapped(frozen->state->path, errand->fd, errand->err))
        return NULL;

    /* Linux goes on without those two features where the file system lacks what they need. */
    if (syscall(SYS_mount, folder, "run", "overlay", MS_NOSUID | MS_NODEV, options.data) < 0)
        error_errno(errand->err, "mount an overlay");
    else if (access(index, F_OK) < 0)
        error_set(errand->err, ERROR_UNSUPPORTED, "an overlay would break hard links here");
    else if (!has_nameless_files("run"))
        error_set(errand->err, ERROR_UNSUPPORTED, "this Linux has no O_TMPFILE in an overlay");
    else
        errand->mount = overlay_mount_copy("run", errand->err);
    return NULL;
}

int overlay_mount_make(const struct frozen *frozen, const char *folder, uid_t host_id,
                       struct error *err)
{
    AUTO_CLOSE int id_map = make_id_map(host_id, err);

    return id_map < 0
               ? -1
               : run_apart(make, (struct errand){
                                     .frozen = frozen, .folder = folder, .fd = id_map, .err = err});
}

static bool enter_jail(int init_pidfd)
{
    if (unshare(CLONE_FS) < 0 || setns(init_pidfd, CLONE_NEWNS) < 0)
        return false;

    AUTO_CLOSE int tree = open(JAIL_TREE_NAMESPACE, O_RDONLY | O_CLOEXEC);
    return tree >= 0 && setns(tree, CLONE_NEWNS) == 0;
}

/* The jail can rename what lies above a mount, so the one that was opened is checked. */
static int copy_checked(const char *path, int mount_id)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct statx info;

    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &info) < 0 ||
        info.stx_mnt_id != (uint64_t)mount_id || !(info.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return -1;
    return (int)syscall(SYS_open_tree, fd, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
}

static FILE *open_table(int own_proc, const char *name)
{
    AUTO_CLOSE int fd = openat(own_proc, name, O_RDONLY | O_CLOEXEC);
    FILE *table = fd < 0 ? NULL : fdopen(fd, "r");

    if (table)
        fd_take(&fd);
    return table;
}

static void close_table(FILE **table)
{
    if (*table)
        fclose(*table);
}

/* The two tables list the same mounts in the same order. One has the ids, and glibc reads the
 * other's paths. */
static void *find(void *context)
{
    struct errand *errand = context;
    AUTO_CLOSE int own_proc = open("/proc/thread-self", O_PATH | O_CLOEXEC);

    if (!enter_jail(errand->fd))
        return NULL;

    CLEANUP(close_table) FILE *mounts = open_table(own_proc, "mounts");
    CLEANUP(close_table) FILE *details = open_table(own_proc, "mountinfo");
    AUTO_FREE char *line = NULL;
    char text[3 * PATH_MAX];
    struct mntent mount;
    size_t size = 0;

    while (mounts && details && errand->mount < 0 &&
           getmntent_r(mounts, &mount, text, sizeof(text)) && getline(&line, &size, details) > 0) {
        if (strcmp(mount.mnt_type, "overlay") == 0 && strcmp(mount.mnt_fsname, errand->folder) == 0)
            errand->mount = copy_checked(mount.mnt_dir, (int)strtol(line, NULL, 10));
    }
    return NULL;
}

int overlay_mount_find(int init_pidfd, const char *folder)
{
    return run_apart(
        find, (struct errand){.folder = folder, .fd = init_pidfd, .err = &(struct error){0}});
}
