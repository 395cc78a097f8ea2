#include "kernel-shim/jail/trust.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/roots.h"
#include "kernel-shim/confine/mount_fd.h"
#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"

#define MAX_BUNDLE_BYTES (4 * MIB)

/* An image's links must not lead to the host's files. */
static bool read_in_jail(int root, const char *path, struct buffer *text)
{
    struct open_how how = {.flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    AUTO_CLOSE int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
    char data[16 * KIB];
    struct stat info;
    ssize_t len = -1;

    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISREG(info.st_mode))
        return false;
    while (text->len < MAX_BUNDLE_BYTES && (len = read(fd, data, sizeof(data))) > 0)
        buffer_append(text, (struct bytes){data, (size_t)len});
    return len == 0 && text->len > 0;
}

/* An image may have no roots, where Python's packages would have used their own. */
static void read_roots(int root, struct buffer *text)
{
    for (size_t i = 0; i < ARRAY_LEN(root_bundles); i++) {
        if (read_in_jail(root, root_bundles[i], text))
            return;
        buffer_clear(text);
    }
    for (size_t i = 0; i < ARRAY_LEN(root_bundles); i++) {
        if (file_read(root_bundles[i], MAX_BUNDLE_BYTES, text, &(struct error){0}))
            return;
        buffer_clear(text);
    }
}

bool trust_fill(int root, const struct jail_plan *plan, struct error *err)
{
    AUTO_BUFFER struct buffer bundle = {0};

    if (!plan->authority)
        return true;
    read_roots(root, &bundle);
    buffer_end_line(&bundle);
    buffer_add(&bundle, plan->authority);

    /* The root's own file system is too small for some bundles. */
    if (!rootfs_add_file_system(root, JAIL_TRUST_DIR, "tmpfs", "mode=755,size=5m,nr_inodes=8",
                                MOUNT_INERT, err) ||
        !rootfs_add_bytes(root, JAIL_TRUST_BUNDLE, buffer_bytes(&bundle), err) ||
        !rootfs_add_file(root, JAIL_TRUST_AUTHORITY, plan->authority, err) ||
        !rootfs_cover(root, JAIL_TRUST_DIR, JAIL_TRUST_DIR, err))
        return false;

    /* For programs that take no variable, such as wget. Where a link is in the way, they lose. */
    for (size_t i = 0; i < ARRAY_LEN(root_bundles); i++)
        rootfs_cover(root, root_bundles[i], JAIL_TRUST_BUNDLE, &(struct error){0});
    return true;
}
