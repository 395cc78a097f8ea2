#include <archive.h>
#include <archive_entry.h>
#include <string.h>
#include <sys/statvfs.h>

#include "kernel-shim/tarball/tarball.h"
#include "protocol/base/alloc.h"
#include "protocol/base/bytes.h"

#define MEASURE_EVERY_BYTES ((int64_t)MIB)

struct unpacking {
    struct archive *in;
    struct archive *disk;
    struct tarball_room room;
    int64_t measure_at;
};

static bool fail(struct archive *archive, struct error *err)
{
    return error_set(err, ERROR_FAILED, "%s", archive_error_string(archive) ?: "it is damaged");
}

static bool check_room(struct unpacking *unpacking, struct error *err)
{
    int64_t bytes = archive_filter_bytes(unpacking->in, -1);
    struct statvfs disk;

    if (bytes > unpacking->room.max_bytes)
        return error_set(err, ERROR_TOO_LARGE, "it is larger than was announced");
    if (bytes < unpacking->measure_at)
        return true;
    unpacking->measure_at = bytes + MEASURE_EVERY_BYTES;
    if (statvfs(".", &disk) < 0)
        return error_errno(err, "measure the disk");
    return (int64_t)(disk.f_bavail * disk.f_frsize) > unpacking->room.reserve_bytes ||
           error_set(err, ERROR_NO_SPACE, "the disk is down to its reserve (disk_reserve_mb)");
}

/* The gateway opens what is at the top by its path, so none of that may be a link. */
static bool check_entry(struct archive_entry *entry, struct error *err)
{
    const char *path = archive_entry_pathname(entry) ?: "";
    const char *rest = path + strcspn(path, "/");
    bool is_at_top = rest[strspn(rest, "/.")] == '\0' && !strstr(rest, "...");
    mode_t type = archive_entry_filetype(entry);

    if (path[0] == '\0' || path[0] == '.' || path[0] == '/')
        return error_set(err, ERROR_INVALID, "a name in it leads elsewhere");
    if (archive_entry_hardlink(entry))
        return (!is_at_top && archive_entry_size(entry) == 0) ||
               error_set(err, ERROR_INVALID, "a hard link in it is malformed");
    if (is_at_top)
        return type == (strcmp(path, TARBALL_ROWS) == 0 ? AE_IFREG : AE_IFDIR) ||
               error_set(err, ERROR_INVALID, "something at its top is of the wrong kind");
    return type == AE_IFREG || type == AE_IFDIR || type == AE_IFLNK || type == AE_IFIFO ||
           error_set(err, ERROR_INVALID, "it holds a device or a socket");
}

static void drop_privileges_of(struct archive_entry *entry)
{
    struct archive_entry *original = alloc_check(archive_entry_clone(entry));
    const char *name;
    const void *value;
    size_t len;

    archive_entry_set_perm(entry, archive_entry_perm(entry) &
                                      (archive_entry_filetype(entry) == AE_IFDIR ? 03777 : 01777));
    archive_entry_xattr_clear(entry);
    archive_entry_xattr_reset(original);
    while (archive_entry_xattr_next(original, &name, &value, &len) == ARCHIVE_OK) {
        if (bytes_starts_with(bytes_of(name), "user."))
            archive_entry_xattr_add_entry(entry, name, value, len);
    }
    archive_entry_free(original);
}

static bool unpack_content(struct unpacking *unpacking, struct error *err)
{
    for (;;) {
        const void *block;
        size_t len;
        la_int64_t offset;
        int status = archive_read_data_block(unpacking->in, &block, &len, &offset);

        if (status != ARCHIVE_OK)
            return status == ARCHIVE_EOF || fail(unpacking->in, err);
        if (!check_room(unpacking, err))
            return false;
        if (len > 0 && archive_write_data_block(unpacking->disk, block, len, offset) < ARCHIVE_OK)
            return fail(unpacking->disk, err);
    }
}

/* A warning is of an attribute that this file system cannot keep. */
static bool unpack_entries(struct unpacking *unpacking, struct error *err)
{
    struct archive_entry *entry;

    for (int status; (status = archive_read_next_header(unpacking->in, &entry)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return fail(unpacking->in, err);
        if (!check_room(unpacking, err) || !check_entry(entry, err))
            return false;
        drop_privileges_of(entry);
        if (archive_write_header(unpacking->disk, entry) < ARCHIVE_WARN)
            return fail(unpacking->disk, err);
        if (!unpack_content(unpacking, err))
            return false;
        if (archive_write_finish_entry(unpacking->disk) < ARCHIVE_WARN)
            return fail(unpacking->disk, err);
    }
    return archive_write_close(unpacking->disk) >= ARCHIVE_WARN || fail(unpacking->disk, err);
}

bool tarball_unpack(int fd, struct tarball_room room, struct error *err)
{
    struct unpacking unpacking = {alloc_check(archive_read_new()),
                                  alloc_check(archive_write_disk_new()), room, 0};

    archive_read_support_format_tar(unpacking.in);
    archive_read_set_options(unpacking.in, "!mac-ext"); /* or "._x" would be taken as metadata */
    archive_write_disk_set_options(unpacking.disk, ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_PERM |
                                                       ARCHIVE_EXTRACT_XATTR | ARCHIVE_EXTRACT_ACL |
                                                       ARCHIVE_EXTRACT_SECURE_SYMLINKS |
                                                       ARCHIVE_EXTRACT_SECURE_NODOTDOT |
                                                       ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS);

    bool is_well = archive_read_open_fd(unpacking.in, fd, 64 * 1024) == ARCHIVE_OK
                       ? unpack_entries(&unpacking, err)
                       : fail(unpacking.in, err);
    archive_write_free(unpacking.disk);
    archive_read_free(unpacking.in);
    return is_well;
}
