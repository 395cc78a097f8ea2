#include "kernel-shim/jail/sources.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel-shim/confine/mount_fd.h"
#include "kernel-shim/jail/layout.h"
#include "kernel-shim/jail/ownership.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/path.h"

enum {
    MAX_IMAGE_ENTRIES = 512 /* in each of / and /etc; every one is a mount */
};

/* What programs need of the host's configuration. None of it names a user or holds a secret. */
static const char *const host_settings[] = {
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/timezone",
    "/etc/os-release",
    "/etc/debian_version",
    "/etc/mime.types",
    "/etc/protocols",
    "/etc/services",
    "/etc/fonts",
    "/var/cache/fontconfig",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/ca-certificates/extracted",
    "/etc/pki/ca-trust/extracted",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/tls/cert.pem",
    "/etc/crypto-policies",
    "/etc/python3*",
    "/etc/matplotlibrc",
    "/etc/R",
    "/etc/java*",
};

static const char *const standard_devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                               "/dev/random", "/dev/urandom", "/dev/tty"};

/* Opens a path on the host, for its mount to be copied. */
static int open_source(const char *path, int flags, struct stat *info, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC | flags);

    if (fd < 0 || fstat(fd, info) < 0) {
        error_errno(err, "open %s", path);
        return -1;
    }
    return fd_take(&fd);
}

static bool add_detached(struct mount_list *list, int fd, const char *path, unsigned attributes,
                         struct error *err)
{
    int mount = mount_fd_copy(fd, attributes, err);

    if (mount < 0)
        return error_wrap(err, "%s", path);
    mount_list_add_mount(list, path, mount, false);
    return true;
}

/* With O_NOFOLLOW a link stays a link, and so is resolved in the jail. */
static bool add_system_entry(struct mount_list *list, const char *host, const char *path, int flags,
                             struct error *err)
{
    struct stat info;
    AUTO_CLOSE int fd = open_source(host, flags, &info, err);
    char target[PATH_MAX] = "";

    if (fd < 0)
        return false;
    if (S_ISDIR(info.st_mode) || S_ISREG(info.st_mode))
        return add_detached(list, fd, path, MOUNT_SEALED, err);
    if (!S_ISLNK(info.st_mode))
        return true;
    if (readlinkat(fd, "", target, sizeof(target) - 1) < 0)
        return error_errno(err, "read the link %s", host);
    mount_list_add_link(list, path, target);
    return true;
}

static bool add_host_entry(struct mount_list *list, const char *path, struct error *err)
{
    AUTO_FREE char *real = realpath(path, NULL);

    /* A link that would dangle in the jail is replaced by what it leads to. */
    return !real ||
           add_system_entry(list, path, path, path_beneath("/usr", real) ? O_NOFOLLOW : 0, err);
}

static bool add_host_system(struct mount_list *list, struct error *err)
{
    for (size_t i = 0; jail_system_directories[i]; i++) {
        if (!add_host_entry(list, jail_system_directories[i], err))
            return false;
    }
    for (size_t i = 0; i < ARRAY_LEN(host_settings); i++) {
        CLEANUP(globfree) glob_t found = {0};

        if (glob(host_settings[i], 0, NULL, &found) != 0)
            continue;
        for (size_t j = 0; j < found.gl_pathc; j++) {
            if (!add_host_entry(list, found.gl_pathv[j], err))
                return false;
        }
    }
    return true;
}

/* It stops at one more than MAX_IMAGE_ENTRIES. */
static bool list_directory(const char *path, struct string_list *names, struct error *err)
{
    DIR *directory = opendir(path);

    if (!directory)
        return error_errno(err, "list %s", path);
    for (const struct dirent *entry;
         names->count <= MAX_IMAGE_ENTRIES && (entry = readdir(directory));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            string_list_add(names, entry->d_name);
    }
    closedir(directory);
    return true;
}

static bool is_plain_directory(const char *path)
{
    struct stat info;

    return lstat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static bool is_empty_directory(const char *path)
{
    AUTO_STRINGS struct string_list names = {0};
    struct error ignored;

    return is_plain_directory(path) && list_directory(path, &names, &ignored) && names.count == 0;
}

/* The image is never written to, so it is mounted entry by entry, with the jail's own files in
 * between. An empty /opt or /mnt is left out, which leaves room for mounts beneath it. */
static bool add_image_entries(struct mount_list *list, const char *image, const char *directory,
                              struct error *err)
{
    AUTO_FREE char *host_directory = alloc_format("%s%s", image, directory);
    AUTO_STRINGS struct string_list names = {0};

    if (!list_directory(host_directory, &names, err))
        return false;
    if (names.count > MAX_IMAGE_ENTRIES)
        return error_set(err, ERROR_TOO_LARGE, "the image has over %d entries in %s/",
                         MAX_IMAGE_ENTRIES, directory);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = alloc_format("%s/%s", directory, names.items[i]);
        AUTO_FREE char *host = alloc_format("%s%s", image, path);

        if (!layout_provides(path) && !is_empty_directory(host) &&
            !add_system_entry(list, host, path, O_NOFOLLOW, err))
            return false;
    }
    return true;
}

static bool add_image(struct mount_list *list, const char *image, struct error *err)
{
    AUTO_FREE char *etc = alloc_format("%s/etc", image);

    return add_image_entries(list, image, "", err) &&
           (!is_plain_directory(etc) || add_image_entries(list, image, "/etc", err));
}

/* A read-only mount lets a device be written, but not its node be changed. */
static bool add_device(struct mount_list *list, const char *path, struct error *err)
{
    struct stat info;
    AUTO_CLOSE int fd = open_source(path, 0, &info, err);

    if (fd < 0)
        return false;
    if (!S_ISCHR(info.st_mode) && !S_ISBLK(info.st_mode))
        return error_set(err, ERROR_INVALID, "%s is not a device", path);
    return add_detached(list, fd, path, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC,
                        err);
}

static bool add_devices(struct mount_list *list, const struct string_list *named, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(standard_devices); i++) {
        if (!add_device(list, standard_devices[i], err))
            return false;
    }
    for (size_t i = 0; i < named->count; i++) {
        if (!add_device(list, named->items[i], err))
            return false;
    }
    return true;
}

/* /proc/PID/exe can lead a jail to this file, which an ordinary user may own. */
static bool open_init(struct sources *sources, struct error *err)
{
    char helper[PATH_MAX] = "";
    struct stat info;

    if (readlink("/proc/self/exe", helper, sizeof(helper) - 1) < 0)
        return error_errno(err, "find cellblock-init");

    AUTO_FREE char *path = path_resolve(helper, "../cellblock-init");
    AUTO_CLOSE int fd = open_source(path, 0, &info, err);
    if (fd < 0)
        return false;
    sources->init = mount_fd_copy(fd, MOUNT_SEALED, err);
    return sources->init >= 0 || error_wrap(err, "%s", path);
}

/* The loader finds a program's libraries by way of /proc/self/exe. */
static bool add_own_proc(struct mount_list *list, struct error *err)
{
    return add_system_entry(list, "/proc/self", "/proc/self", 0, err) &&
           add_system_entry(list, "/proc/cpuinfo", "/proc/cpuinfo", 0, err) &&
           add_system_entry(list, "/proc/stat", "/proc/stat", 0, err);
}

static bool add_mount(struct sources *sources, const struct jail_mount *wanted,
                      struct ownership *ownership, struct error *err)
{
    bool prefix = wanted->kind == JAIL_MOUNT_PREFIX;
    bool writable = wanted->kind == JAIL_MOUNT_READ_WRITE || jail_mount_is_ours(wanted);
    int flags = prefix && !file_is_directory(wanted->host) ? O_NOFOLLOW : 0;
    struct stat info;
    AUTO_CLOSE int fd = open_source(wanted->host, flags, &info, err);

    if (fd < 0)
        return false;
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode) && !S_ISLNK(info.st_mode))
        return error_set(err, ERROR_INVALID, "%s is not a directory or a file", wanted->host);

    AUTO_CLOSE int mount = mount_fd_copy(fd, writable ? MOUNT_INERT : MOUNT_SEALED, err);
    if (mount < 0 || (ownership && !ownership_grant(ownership, mount, wanted, &info, err)))
        return error_wrap(err, "%s", wanted->host);
    mount_list_add_mount(prefix ? &sources->prefixes : &sources->mounts, wanted->jail,
                         fd_take(&mount), prefix);
    if (wanted->kind == JAIL_MOUNT_VIEW) {
        AUTO_FREE char *link = alloc_format(JAIL_VIEWS "/%zu", sources->system.count);

        mount_list_add_link(&sources->system, link, wanted->jail);
    }
    return true;
}

bool sources_gather(struct sources *sources, const struct jail_plan *plan, struct error *err)
{
    CLEANUP(ownership_clear) struct ownership ownership = {.host_id = plan->host_id, .map = -1};

    for (size_t i = 0; i < plan->mounts.count; i++) {
        /* With its owner's rights, a profile's root would show more in a layer than it did before.
         */
        bool keeps_owner =
            plan->action == JAIL_UNSEAL && plan->mounts.items[i].kind == JAIL_MOUNT_PREFIX;

        if (!add_mount(sources, &plan->mounts.items[i], keeps_owner ? NULL : &ownership, err))
            return false;
    }
    if (plan->action == JAIL_ATTACH)
        return true;
    if (plan->action == JAIL_UNSEAL)
        return open_init(sources, err);
    return (plan->root ? add_image(&sources->system, plan->root, err)
                       : add_host_system(&sources->system, err)) &&
           add_devices(&sources->system, &plan->devices, err) &&
           gpu_view_gather(&sources->gpus, plan->gpus, err) &&
           (plan->action == JAIL_TEMPLATE ? add_own_proc(&sources->system, err)
                                          : open_init(sources, err));
}

bool sources_place(const struct sources *sources, int root, struct error *err)
{
    return mount_list_place(&sources->mounts, root, err) &&
           mount_list_place(&sources->prefixes, root, err);
}

void sources_clear(struct sources *sources)
{
    mount_list_clear(&sources->system);
    mount_list_clear(&sources->mounts);
    mount_list_clear(&sources->prefixes);
    gpu_view_clear(&sources->gpus);
    fd_close(&sources->init);
}
