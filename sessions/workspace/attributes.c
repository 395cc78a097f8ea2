#include "sessions/workspace/attributes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/bytes.h"

/* In this order, since an access control list may take away the right to set the others. */
static const char *const kept_prefixes[] = {"user.", "system.posix_acl_"};

static mode_t kept_mode(const struct stat *info)
{
    return info->st_mode & (S_ISDIR(info->st_mode) ? 03777 : 01777);
}

/* Names that each end with a NUL. Leaves `*names` NULL if there are none. */
static bool list_names(int fd, char **names, size_t *len)
{
    ssize_t got = flistxattr(fd, NULL, 0);

    if (got > 0) {
        *names = alloc_resize(NULL, XATTR_LIST_MAX, 1);
        got = flistxattr(fd, *names, XATTR_LIST_MAX);
    }
    *len = got > 0 ? (size_t)got : 0;
    return got >= 0 || errno == EOPNOTSUPP;
}

static bool is_kept(const char *name)
{
    return bytes_starts_with(bytes_of(name), kept_prefixes[0]) ||
           bytes_starts_with(bytes_of(name), kept_prefixes[1]);
}

static bool remove_extras(int from, int to)
{
    AUTO_FREE char *names = NULL;
    size_t len;

    if (!list_names(to, &names, &len))
        return false;
    for (size_t at = 0; at < len; at += strlen(names + at) + 1) {
        if (is_kept(names + at) && fgetxattr(from, names + at, NULL, 0) < 0 &&
            fremovexattr(to, names + at) < 0 && errno != ENODATA)
            return false;
    }
    return true;
}

static bool copy_one(int from, int to, const char *name, int64_t *bytes)
{
    AUTO_FREE char *value = alloc_resize(NULL, XATTR_SIZE_MAX, 1);
    ssize_t len = fgetxattr(from, name, value, XATTR_SIZE_MAX);

    if (len < 0)
        return errno == ENODATA;
    *bytes += len;
    return fsetxattr(to, name, value, (size_t)len, 0) == 0 || errno == EOPNOTSUPP;
}

bool attributes_copy_extended(int from, int to, int64_t *bytes)
{
    AUTO_FREE char *names = NULL;
    size_t len;

    if (!list_names(from, &names, &len) || !remove_extras(from, to))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(kept_prefixes); i++) {
        for (size_t at = 0; at < len; at += strlen(names + at) + 1) {
            if (bytes_starts_with(bytes_of(names + at), kept_prefixes[i]) &&
                !copy_one(from, to, names + at, bytes))
                return false;
        }
    }
    return true;
}

bool attributes_copy(const struct opened *from, int to, const struct stat *owner, int64_t *bytes,
                     struct error *err)
{
    const struct timespec times[] = {from->info.st_atim, from->info.st_mtim};

    if (!attributes_copy_extended(from->fd, to, bytes))
        return error_errno(err, "copy its extended attributes");
    if ((owner->st_uid != geteuid() && fchown(to, owner->st_uid, owner->st_gid) < 0) ||
        fchmod(to, kept_mode(&from->info)) < 0 || futimens(to, times) < 0)
        return error_errno(err, "set its mode and times");
    return true;
}

bool attributes_set(const struct stat *original, int directory_fd, const char *name,
                    const struct stat *owner, struct error *err)
{
    const struct timespec times[] = {original->st_atim, original->st_mtim};

    if ((owner->st_uid != geteuid() &&
         fchownat(directory_fd, name, owner->st_uid, owner->st_gid, AT_SYMLINK_NOFOLLOW) < 0) ||
        (!S_ISLNK(original->st_mode) &&
         fchmodat(directory_fd, name, kept_mode(original), AT_SYMLINK_NOFOLLOW) < 0) ||
        utimensat(directory_fd, name, times, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "set its mode and times");
    return true;
}
