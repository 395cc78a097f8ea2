#include "kernel-shim/jail/gpu_view.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "kernel-shim/confine/mount_fd.h"
#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/path.h"
#include "protocol/ipc/jail_gpus.h"
#include "protocol/ipc/jail_plan.h"

/* These wait beneath JAIL_GPU_DIR until there is a /proc for them to cover. */
#define DRIVERS JAIL_GPU_DIR "/driver"
#define MODULES JAIL_GPU_DIR "/modules"
#define PARAMETERS JAIL_GPU_DIR "/params"

#define MODULE_PREFIX "/sys/module/"
#define MODIFY_KEY "ModifyDeviceFiles: "
#define MAX_PARAMETERS_BYTES (64 * KIB)

static bool is_required(const char *path)
{
    return path_beneath("/dev", path) || path_beneath("/sys", path) ||
           path_beneath(JAIL_GPU_DIR, path) || path_beneath(JAIL_PROGRAMS, path);
}

static bool add_mount(struct gpu_view *view, const char *jail, const char *host, struct error *err)
{
    const char *driver = path_beneath("/proc/driver", jail);
    AUTO_FREE char *path = driver ? alloc_format(DRIVERS "%s", driver) : alloc_string(jail);
    AUTO_CLOSE int fd = open(host, O_PATH | O_CLOEXEC);
    bool is_node = path_beneath("/dev", jail) != NULL;
    struct stat info;

    if (fd < 0 || fstat(fd, &info) < 0)
        return error_errno(err, "open %s, of the GPU's driver", host);
    if (is_node ? !S_ISCHR(info.st_mode) : !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode))
        return error_set(err, ERROR_INVALID, "%s does not suit %s", host, jail);

    int mount = mount_fd_copy(
        fd, is_node ? MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC : MOUNT_SEALED,
        err);
    if (mount < 0)
        return error_wrap(err, "%s", host);
    mount_list_add_mount(is_required(path) ? &view->required : &view->optional, path, mount, false);
    return true;
}

bool gpu_view_gather(struct gpu_view *view, json_t *gpus, struct error *err)
{
    const char *path;
    json_t *source;

    json_object_foreach (json_object_get(gpus, "mounts"), path, source) {
        if (!add_mount(view, path, json_string_value(source), err))
            return false;
    }
    json_object_foreach (json_object_get(gpus, "links"), path, source)
        mount_list_add_link(&view->required, path, json_string_value(source));
    return true;
}

static bool has_drivers(const struct gpu_view *view)
{
    for (size_t i = 0; i < view->required.count; i++) {
        if (path_beneath(DRIVERS, view->required.items[i].path))
            return true;
    }
    return false;
}

/* Older drivers look for their modules in /proc/modules, which a jail otherwise finds empty. */
static bool list_modules(const struct gpu_view *view, int root, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    for (size_t i = 0; i < view->required.count; i++) {
        const char *path = view->required.items[i].path;

        if (fnmatch(MODULE_PREFIX "*/initstate", path, FNM_PATHNAME) != 0)
            continue;
        path += strlen(MODULE_PREFIX);
        buffer_format(&text, "%.*s 0 0 - Live 0x0\n", (int)strcspn(path, "/"), path);
    }
    return rootfs_add_bytes(root, MODULES, buffer_bytes(&text), err);
}

/* In a jail, the nodes do not belong to root. Unless told to leave them alone, the driver's
 * libraries try to mend that, and give up. */
static bool protect_nodes(int root, struct error *err)
{
    AUTO_FREE char *path = alloc_format("/proc/self/fd/%d" DRIVERS "/nvidia/params", root);
    AUTO_BUFFER struct buffer text = {0};

    if (!file_read(path, MAX_PARAMETERS_BYTES, &text, err))
        return err->errnum == ENOENT;

    char *setting = text.len > 0 ? strstr(text.data, MODIFY_KEY "1") : NULL;
    if (setting)
        setting[strlen(MODIFY_KEY)] = '0';
    return rootfs_add_bytes(root, PARAMETERS, buffer_bytes(&text), err) &&
           rootfs_cover(root, DRIVERS "/nvidia/params", PARAMETERS, err);
}

bool gpu_view_place(const struct gpu_view *view, int root, struct error *err)
{
    for (size_t i = 0; i < view->optional.count; i++)
        mount_list_place(&(struct mount_list){&view->optional.items[i], 1}, root, err);
    return mount_list_place(&view->required, root, err) &&
           (!has_drivers(view) || (list_modules(view, root, err) && protect_nodes(root, err)));
}

bool gpu_view_cover_proc(const struct gpu_view *view, int root, struct error *err)
{
    return !has_drivers(view) || (rootfs_cover(root, "/proc/driver", DRIVERS, err) &&
                                  rootfs_cover(root, "/proc/modules", MODULES, err));
}

void gpu_view_clear(struct gpu_view *view)
{
    mount_list_clear(&view->required);
    mount_list_clear(&view->optional);
}
