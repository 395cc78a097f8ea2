#include "kernel-shim/guest/devices.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/random.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "kernel-shim/confine/loopback.h"
#include "kernel-shim/confine/mount_fd.h"
#include "kernel-shim/guest/cgroup.h"
#include "kernel-shim/jail/layout.h"
#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"

enum {
    LINK_POLL_MS = 2,
    LINK_PATIENCE_MS = 60 * 1000,
    TOLERATED_US = 50 * 1000,
};

static bool load_modules(struct error *err)
{
    CLEANUP(globfree) glob_t found = {0};

    glob("/modules/*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_CLOSE int module = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC);

        if (syscall(SYS_finit_module, module, "", 0) < 0)
            return error_errno(err, "load %s", found.gl_pathv[i]);
        unlink(found.gl_pathv[i]);
    }
    return true;
}

/* As in a jail, memory may be reserved past the limit, and only its use ends a program. What is
 * written through a mapping reaches the host only when Linux writes it back. */
static bool tune(struct error *err)
{
    return (sethostname(LAYOUT_HOSTNAME, strlen(LAYOUT_HOSTNAME)) == 0 ||
            error_errno(err, "set the host name")) &&
           file_write("/proc/sys/kernel/modules_disabled", "1", err) &&
           file_write("/proc/sys/vm/overcommit_memory", "1", err) &&
           file_write("/proc/sys/vm/dirty_expire_centisecs", "50", err) &&
           file_write("/proc/sys/vm/dirty_writeback_centisecs", "50", err);
}

bool devices_prepare(struct error *err)
{
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);

    return rootfs_add_file_system(root, "/dev", "devtmpfs", NULL, MOUNT_ATTR_NOSUID, err) &&
           rootfs_add_file_system(root, "/proc", "proc", NULL, MOUNT_INERT, err) &&
           rootfs_add_file_system(root, CGROUP_MOUNT, "cgroup2", NULL, MOUNT_INERT, err) &&
           load_modules(err) && loopback_raise(err) && tune(err);
}

/* The port appears some time after its driver has loaded. */
int devices_open_link(struct error *err)
{
    for (int64_t end_ms = clock_now_ms() + LINK_PATIENCE_MS; clock_now_ms() < end_ms;) {
        CLEANUP(globfree) glob_t found = {0};
        int link = glob("/dev/vport*p1", 0, NULL, &found) == 0
                       ? open(found.gl_pathv[0], O_RDWR | O_NONBLOCK | O_CLOEXEC)
                       : -1;
        struct pollfd port = {link, POLLOUT, 0};

        if (link >= 0 && poll(&port, 1, 0) == 1 && port.revents == POLLOUT)
            return link;
        fd_close(&link);
        poll(NULL, 0, LINK_POLL_MS);
    }
    error_set(err, ERROR_FAILED, "the guest's kernel has no virtio-serial port");
    return -1;
}

bool devices_add_entropy(struct bytes seed, struct error *err)
{
    AUTO_CLOSE int random = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    AUTO_FREE struct rand_pool_info *gift = alloc_zeroed(sizeof(*gift) + seed.len);

    gift->entropy_count = 8 * (int)seed.len;
    gift->buf_size = (int)seed.len;
    memcpy(gift->buf, seed.data, seed.len);
    return (ioctl(random, RNDADDENTROPY, gift) == 0 && ioctl(random, RNDRESEEDCRNG) == 0) ||
           error_errno(err, "add entropy");
}

void devices_set_time(int64_t wall_us)
{
    if (llabs(wall_us - clock_wall_us()) > TOLERATED_US)
        clock_settime(CLOCK_REALTIME,
                      &(struct timespec){wall_us / 1000000, wall_us % 1000000 * 1000});
}

/* A share's file lasts while an unused name leads to it. The second number counts those. */
void devices_spare_shares(void)
{
    AUTO_BUFFER struct buffer counts = {0};
    const char *most = getenv(DEVICES_FILES_VARIABLE);
    struct error ignored;

    if (!most || !file_read("/proc/sys/fs/dentry-state", KIB, &counts, &ignored))
        return;

    const char *unused = strchr(buffer_bytes(&counts).data, '\t');
    if (unused && strtol(unused, NULL, 10) > strtol(most, NULL, 10) / 2)
        file_write("/proc/sys/vm/drop_caches", "2", &ignored);
}
