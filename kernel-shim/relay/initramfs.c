#include "kernel-shim/relay/initramfs.h"

#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/ipc/guest_plan.h"

#define MAX_FILE_BYTES (32 * MIB)

static void pad(struct buffer *archive)
{
    buffer_append(archive, (struct bytes){"\0\0\0", -archive->len % 4});
}

/* In cpio's "newc" format. */
static void add_entry(struct buffer *archive, const char *name, mode_t mode, struct bytes content)
{
    const size_t fields[13] = {[1] = mode, [4] = 1, [6] = content.len, [11] = strlen(name) + 1};

    buffer_add(archive, "070701");
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        buffer_format(archive, "%08zx", fields[i]);
    buffer_append(archive, (struct bytes){name, strlen(name) + 1});
    pad(archive);
    buffer_append(archive, content);
    pad(archive);
}

static bool add_file(struct buffer *archive, const char *name, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer content = {0};

    if (!file_read(path, MAX_FILE_BYTES, &content, err))
        return false;
    add_entry(archive, name, S_IFREG | 0755, buffer_bytes(&content));
    return true;
}

static bool fill(struct buffer *archive, struct error *err)
{
    CLEANUP(globfree) glob_t modules = {0};

    add_entry(archive, "modules", S_IFDIR | 0755, BYTES(""));
    glob(GUEST_RUNTIME "/modules/*.ko", 0, NULL, &modules);
    for (size_t i = 0; i < modules.gl_pathc; i++) {
        const char *path = modules.gl_pathv[i];

        if (!add_file(archive, path + strlen(GUEST_RUNTIME "/"), path, err))
            return false;
    }
    if (!add_file(archive, "init", GUEST_PROGRAMS "/cellblock-guest", err) ||
        !add_file(archive, "cellblock-init", GUEST_PROGRAMS "/cellblock-init", err))
        return false;
    add_entry(archive, "TRAILER!!!", 0, BYTES(""));
    return true;
}

int initramfs_make(struct error *err)
{
    AUTO_CLOSE int file = memfd_create("initramfs", MFD_CLOEXEC);
    AUTO_BUFFER struct buffer archive = {0};

    if (file < 0) {
        error_errno(err, "make the guest's first root");
        return -1;
    }
    return fill(&archive, err) && fd_write_all(file, buffer_bytes(&archive), err) ? fd_take(&file)
                                                                                  : -1;
}
