#include "kernel-shim/jail/layer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel-shim/confine/mount_fd.h"
#include "kernel-shim/jail/layout.h"
#include "kernel-shim/jail/mount_table.h"
#include "kernel-shim/jail/rootfs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/path.h"

#define UPPERS JAIL_LAYER "/upper"
#define WORK JAIL_LAYER "/work"
/* Others would need escaping among an overlay's options. */
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

enum {
    CLOCK_TICK_US = 10 * 1000,
    MAX_GROUPS_BYTES = 64 * 1024,
    MAX_LENT_DIRECTORIES = 4096, /* in one overlay */
    LENT_DEPTH = 2,              /* /usr/local/bin is the deepest */
};

/* Programs expect these of a system. */
static const char *const usual_directories[] = {"/mnt",     "/opt",     "/root",   "/srv",
                                                "/var/lib", "/var/log", "/var/tmp"};

/* The overlays are put together in a mount namespace of the helper's own, where the jail cannot
 * interfere and sees nothing half made. */
struct workshop {
    int root;
    const char *base; /* where the system's files are: the image, or "" for the jail's own view */
    struct string_list mounts;
    struct mount_list finished;
};

static void workshop_clear(struct workshop *workshop)
{
    fd_close(&workshop->root);
    string_list_clear(&workshop->mounts);
    mount_list_clear(&workshop->finished);
}

static void list_names(const char *path, unsigned char type, struct string_list *names)
{
    DIR *directory = opendir(path);

    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_type == type && strcmp(entry->d_name, ".") != 0 &&
            strcmp(entry->d_name, "..") != 0)
            string_list_add(names, entry->d_name);
    }
    closedir(directory);
}

static bool is_same_file(const char *one, const char *other)
{
    struct stat first;
    struct stat second;

    return lstat(one, &first) == 0 && lstat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* The jail has no rights over another user's files, and to map their owner to it would let it read
 * what only that owner may. But an overlay's directory has the owner of its upper half, so the
 * jail can add, replace and remove names in those that are made here. */
static void lend_directories(const char *lower, const char *upper)
{
    AUTO_STRINGS struct string_list lent = {0};
    size_t next = 0;

    string_list_add(&lent, "");
    for (int depth = 0; depth < LENT_DEPTH; depth++) {
        for (size_t end = lent.count; next < end; next++) {
            AUTO_FREE char *parent = alloc_format("%s%s", lower, lent.items[next]);
            AUTO_STRINGS struct string_list names = {0};

            list_names(parent, DT_DIR, &names);
            for (size_t i = 0; i < names.count && lent.count < MAX_LENT_DIRECTORIES; i++) {
                AUTO_FREE char *path = alloc_format("%s/%s", lent.items[next], names.items[i]);
                AUTO_FREE char *copy = alloc_format("%s%s", upper, path);

                if (mkdir(copy, 0755) == 0)
                    string_list_add(&lent, path);
            }
        }
    }
}

/* dpkg refuses to work if a group that its records name is missing. Users are left out, or apt
 * would try to become its own, and find that it had not. */
static void add_image_groups(struct buffer *own)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_STRINGS struct string_list lines = {0};

    file_read(JAIL_LAYER_IMAGE "/etc/group", MAX_GROUPS_BYTES, &text, &(struct error){0});
    string_list_split(&lines, buffer_bytes(&text).data, '\n');
    for (size_t i = 0; i < lines.count; i++) {
        AUTO_FREE char *name = alloc_substring(lines.items[i], strcspn(lines.items[i], ":"));

        if (strcmp(name, "root") != 0 && strcmp(name, JAIL_USER) != 0 &&
            strcmp(name, "nogroup") != 0)
            buffer_format(own, "%s\n", lines.items[i]);
    }
}

/* The jail's accounts and host names go on hiding the image's. */
static bool keep_own_settings(const struct workshop *workshop, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};

    list_names("/etc", DT_REG, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = alloc_format("/etc/%s", names.items[i]);
        AUTO_FREE char *copy = alloc_format(UPPERS "%s", path);
        AUTO_BUFFER struct buffer text = {0};

        if (string_list_has(&workshop->mounts, path))
            continue;
        if (!file_read(path, MIB, &text, err))
            return false;
        if (strcmp(path, "/etc/group") == 0)
            add_image_groups(&text);
        if (!rootfs_add_bytes(workshop->root, copy, buffer_bytes(&text), err))
            return false;
    }
    return rootfs_add_link(workshop->root, UPPERS "/etc/mtab", "/proc/mounts", err);
}

/* Copies the mounts that an overlay on `top` would hide, unless it shows the same files itself. */
static bool copy_inner_mounts(const struct workshop *workshop, const char *top,
                              struct mount_list *copies, struct error *err)
{
    for (size_t i = 0; i < workshop->mounts.count; i++) {
        const char *path = workshop->mounts.items[i];
        AUTO_FREE char *original = alloc_format("%s%s", workshop->base, path);
        bool is_needed = path_beneath(top, path) && strcmp(top, path) != 0 &&
                         !(workshop->base[0] && is_same_file(path, original));

        for (size_t j = 0; is_needed && j < copies->count; j++)
            is_needed = !path_beneath(copies->items[j].path, path);
        if (!is_needed)
            continue;

        AUTO_CLOSE int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        int copy = mount_fd_copy(fd, 0, err);
        if (copy < 0)
            return error_wrap(err, "%s", path);
        mount_list_add_mount(copies, path, copy, false);
    }
    return true;
}

/* Where Linux refuses the overlay, the directory stays read-only. */
static bool make_overlay(struct workshop *workshop, const char *top, struct error *err)
{
    AUTO_FREE char *lower = alloc_format("%s%s", workshop->base, top);
    AUTO_FREE char *upper = alloc_format(UPPERS "%s", top);
    AUTO_FREE char *work = alloc_format(WORK "%s", top);
    AUTO_FREE char *options =
        alloc_format("lowerdir=%s,upperdir=%s,workdir=%s,userxattr", lower, upper, work);
    CLEANUP(mount_list_clear) struct mount_list inner = {0};
    struct stat info;

    if (lstat(lower, &info) < 0 || !S_ISDIR(info.st_mode))
        return true;
    if (!rootfs_add_directory(workshop->root, upper, err) ||
        !rootfs_add_directory(workshop->root, work, err) ||
        (strcmp(top, "/etc") == 0 && !keep_own_settings(workshop, err)) ||
        !copy_inner_mounts(workshop, top, &inner, err))
        return false;
    if (info.st_uid != JAIL_UID)
        lend_directories(lower, upper);

    AUTO_CLOSE int overlay = mount_fd_create("overlay", options, MOUNT_INERT, err);
    if (overlay < 0)
        return true;
    if (!rootfs_add_mount(workshop->root, top, overlay, err) ||
        !mount_list_place(&inner, workshop->root, err))
        return false;

    int whole = mount_fd_copy(overlay, 0, err);
    if (whole >= 0)
        mount_list_add_mount(&workshop->finished, top, whole, false);
    return whole >= 0;
}

/* A profile's mount is not, even in the place of one that would be. */
static bool is_system_directory(const struct workshop *workshop, const char *top)
{
    AUTO_FREE char *original = alloc_format(JAIL_LAYER_IMAGE "%s", top);
    size_t mounts = 0;

    for (size_t i = 0; i < workshop->mounts.count; i++)
        mounts += strcmp(workshop->mounts.items[i], top) == 0;

    if (top[1 + strspn(top + 1, PLAIN_CHARACTERS)] != '\0')
        return false;
    if (!workshop->base[0])
        return mounts == 1 && jail_shows_system_path(top);
    return strcmp(top, "/etc") == 0 ? mounts == 0 : is_same_file(top, original);
}

static bool make_overlays(struct workshop *workshop, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};

    list_names("/", DT_DIR, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *top = alloc_format("/%s", names.items[i]);

        if (is_system_directory(workshop, top) && !make_overlay(workshop, top, err))
            return error_wrap(err, "make a layer over %s", top);
    }
    return true;
}

static bool open_workshop(struct workshop *workshop, const struct sources *sources, int proc_self,
                          struct error *err)
{
    if (!mount_table_list(proc_self, &workshop->mounts, err))
        return false;
    if (unshare(CLONE_NEWNS) < 0)
        return error_errno(err, "create a mount namespace");
    workshop->root = open("/", O_PATH | O_CLOEXEC);

    AUTO_CLOSE int run = open("/run", O_PATH | O_CLOEXEC);
    return mount_fd_unseal(run, err) && rootfs_add_directory(workshop->root, UPPERS, err) &&
           sources_place(sources, workshop->root, err);
}

/* The root comes last: until then the jail can put nothing in the way, and afterwards anyone can
 * tell by it that all is done. */
static bool hand_over(const struct workshop *workshop, const struct sources *sources, int root,
                      struct error *err)
{
    if (!mount_list_place(&workshop->finished, root, err) ||
        !rootfs_add_mount(root, JAIL_SUDO, sources->init, err))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(usual_directories); i++)
        rootfs_add_directory(root, usual_directories[i], &(struct error){0});
    if (!rootfs_add_directory(root, JAIL_LAYER "/since", err))
        return false;

    /* kernel-shim/shell/scratch.sh knows what the jail wrote by its being newer than that. */
    usleep(CLOCK_TICK_US);
    return mount_fd_unseal(root, err);
}

bool layer_add(const struct jail_plan *plan, const struct sources *sources, int proc_self,
               struct error *err)
{
    CLEANUP(workshop_clear)
    struct workshop workshop = {.root = -1, .base = plan->root ? JAIL_LAYER_IMAGE : ""};
    AUTO_CLOSE int tree = openat(proc_self, "ns/mnt", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);

    if (tree < 0 || root < 0)
        return error_errno(err, "open the jail's root");
    if (layout_is_unsealed(root))
        return true;
    if (!layout_widen(root, plan->tmp_bytes, err))
        return false;

    /* An earlier attempt that failed may have left overlays, whose folders no other may use. */
    if (access(UPPERS, F_OK) < 0 &&
        !(open_workshop(&workshop, sources, proc_self, err) && make_overlays(&workshop, err)))
        return false;
    if (setns(tree, CLONE_NEWNS) < 0)
        return error_errno(err, "return to the jail's tree");
    return hand_over(&workshop, sources, root, err) && mount_table_update(root, proc_self, err);
}
