#include <archive.h>
#include <archive_entry.h>
#include <string.h>
#include <sys/param.h>

#include "kernel-shim/tarball/tarball.h"
#include "protocol/base/alloc.h"

struct packing {
    struct archive *out;
    struct archive_entry_linkresolver *links;
};

static bool fail(struct archive *archive, struct error *err)
{
    return error_set(err, ERROR_FAILED, "%s", archive_error_string(archive) ?: "it failed");
}

/* The writer expects a hole's zeros, and leaves them out. */
static bool skip_hole(struct archive *out, int64_t len, struct error *err)
{
    static char zeros[1 << 20];

    for (; len > 0; len -= (int64_t)sizeof(zeros)) {
        if (archive_write_data(out, zeros, (size_t)MIN(len, (int64_t)sizeof(zeros))) < 0)
            return fail(out, err);
    }
    return true;
}

static bool pack_content(struct archive *disk, struct archive *out, struct error *err)
{
    for (int64_t written = 0;;) {
        const void *block;
        size_t len;
        la_int64_t offset;
        int status = archive_read_data_block(disk, &block, &len, &offset);

        if (status != ARCHIVE_OK)
            return status == ARCHIVE_EOF || fail(disk, err);
        if (!skip_hole(out, offset - written, err))
            return false;
        if (archive_write_data(out, block, len) < 0)
            return fail(out, err);
        written = offset + (int64_t)len;
    }
}

static bool pack_entry(struct packing *packing, struct archive *disk, struct archive_entry *entry,
                       struct error *err)
{
    struct archive_entry *spare = NULL;
    mode_t type = archive_entry_filetype(entry);

    if (type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK && type != AE_IFIFO)
        return true;
    if (type == AE_IFDIR && archive_read_disk_descend(disk) != ARCHIVE_OK)
        return fail(disk, err);
    if (type == AE_IFREG)
        archive_entry_linkify(packing->links, &entry, &spare);
    if (archive_write_header(packing->out, entry) < ARCHIVE_WARN)
        return fail(packing->out, err);
    return type != AE_IFREG || archive_entry_size(entry) == 0 ||
           pack_content(disk, packing->out, err);
}

static bool pack_tree(struct packing *packing, const char *name, const char *path,
                      struct error *err)
{
    struct archive *disk = alloc_check(archive_read_disk_new());
    struct archive_entry *entry = alloc_check(archive_entry_new());

    archive_read_disk_set_symlink_physical(disk);
    archive_read_disk_set_behavior(disk, ARCHIVE_READDISK_NO_FFLAGS);

    bool is_well = archive_read_disk_open(disk, path) == ARCHIVE_OK || fail(disk, err);
    for (int status; is_well && (status = archive_read_next_header2(disk, entry)) != ARCHIVE_EOF;) {
        if (status < ARCHIVE_WARN) {
            is_well = fail(disk, err);
            break;
        }

        AUTO_FREE char *inside =
            alloc_format("%s%s", name, archive_entry_pathname(entry) + strlen(path));
        archive_entry_copy_pathname(entry, inside);
        is_well = pack_entry(packing, disk, entry, err);
    }
    archive_entry_free(entry);
    archive_read_free(disk);
    return is_well;
}

bool tarball_pack(int fd, char *const *pairs, struct error *err)
{
    struct packing packing = {alloc_check(archive_write_new()),
                              alloc_check(archive_entry_linkresolver_new())};

    archive_entry_linkresolver_set_strategy(packing.links, ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE);

    /* Names are bytes, in no encoding. */
    bool is_well = (archive_write_set_format_pax(packing.out) == ARCHIVE_OK &&
                    archive_write_set_options(packing.out, "hdrcharset=BINARY") == ARCHIVE_OK &&
                    archive_write_set_bytes_per_block(packing.out, 64 * 1024) == ARCHIVE_OK &&
                    archive_write_set_bytes_in_last_block(packing.out, 1) == ARCHIVE_OK &&
                    archive_write_open_fd(packing.out, fd) == ARCHIVE_OK) ||
                   fail(packing.out, err);
    for (; is_well && pairs[0] && pairs[1]; pairs += 2)
        is_well = pack_tree(&packing, pairs[0], pairs[1], err);
    is_well = is_well && (archive_write_close(packing.out) == ARCHIVE_OK || fail(packing.out, err));
    archive_entry_linkresolver_free(packing.links);
    archive_write_free(packing.out);
    return is_well;
}
