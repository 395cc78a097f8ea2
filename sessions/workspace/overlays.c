/* overlays/ID/user       a link that spells the host id
 * overlays/ID/jail       one that spells the latest jail
 * overlays/ID/KEY/       `upper`, `work`, and `layers`: the reference to its frozen copy
 *
 * An overlay exists for as long as that reference does. Until then and afterwards, the tree is the
 * folder that it is mounted on. */

#include "sessions/workspace/overlays.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/path.h"
#include "protocol/base/tree.h"
#include "sessions/workspace/attributes.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/outline.h"
#include "sessions/workspace/overlay_mount.h"

enum {
    PAUSE_US = 20 * 1000, /* longer than a tick of the clock that stamps files */
    MAX_PAUSES = 100,
    MAX_COPIES = 3,
};

bool overlays_enter_namespace(void)
{
    return geteuid() == 0 && unshare(CLONE_NEWNS) == 0 &&
           mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0;
}

static char *locate(struct overlay_name name, const char *part)
{
    return alloc_format("%s/overlays/%s/%s%s", name.state->path, name.session_id, name.key, part);
}

static char *locate_tree(struct overlay_name name)
{
    return strcmp(name.key, OVERLAY_WORKSPACE) == 0
               ? alloc_format("%s/workspaces/%s", name.state->path, name.session_id)
               : alloc_format("%s/views/%s/%s/files", name.state->path, name.session_id, name.key);
}

static char *name_mount(struct overlay_name name)
{
    return alloc_format("overlays/%s/%s", name.session_id, name.key);
}

static bool exists(struct overlay_name name)
{
    AUTO_FREE char *reference = locate(name, "/layers");

    return lstat(reference, &(struct stat){0}) == 0;
}

static void list_names(const char *path, struct string_list *names)
{
    DIR *listing = opendir(path);

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            string_list_add(names, entry->d_name);
    }
    if (listing)
        closedir(listing);
}

static void list_keys(const struct state_dir *state, const char *id, struct string_list *keys)
{
    AUTO_FREE char *path = locate((struct overlay_name){state, id, ""}, "");
    AUTO_STRINGS struct string_list names = {0};

    list_names(path, &names);
    for (size_t i = 0; i < names.count; i++) {
        if (strcmp(names.items[i], "user") != 0 && strcmp(names.items[i], "jail") != 0)
            string_list_add(keys, names.items[i]);
    }
}

void overlays_list_sessions(const struct state_dir *state, struct string_list *ids)
{
    AUTO_FREE char *path = alloc_format("%s/overlays", state->path);

    list_names(path, ids);
}

uid_t overlays_user(const struct state_dir *state, const char *session_id)
{
    AUTO_FREE char *path = locate((struct overlay_name){state, session_id, "user"}, "");
    AUTO_FREE char *text = beneath_read_link(AT_FDCWD, path);

    return text ? (uid_t)strtoul(text, NULL, 10) : 0;
}

void overlays_note_jail(const struct state_dir *state, const char *session_id, const char *text)
{
    AUTO_FREE char *path = locate((struct overlay_name){state, session_id, "jail"}, "");

    unlink(path);
    if (symlink(text, path) < 0 && errno != ENOENT)
        log_warning(session_id, "note which jail has its overlays: %s", strerror(errno));
}

char *overlays_read_jail(const struct state_dir *state, const char *session_id)
{
    AUTO_FREE char *path = locate((struct overlay_name){state, session_id, "jail"}, "");

    return beneath_read_link(AT_FDCWD, path);
}

char *overlay_upper(struct overlay_name name)
{
    return exists(name) ? locate(name, "/upper") : NULL;
}

static void remove_path(const char *path)
{
    struct error err;

    if (!tree_remove(AT_FDCWD, path, &err))
        log_warning(NULL, "remove an overlay: %s", err.message);
}

/* Once it is unmounted. */
static void forget(struct overlay_name name)
{
    AUTO_FREE char *folder = locate(name, "");
    AUTO_FREE char *parent = path_parent(folder);
    AUTO_STRINGS struct string_list others = {0};
    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0 && unlinkat(fd, "layers", 0) == 0)
        fsync(fd);
    remove_path(folder);
    list_keys(name.state, name.session_id, &others);
    if (others.count == 0)
        remove_path(parent);
}

void overlay_discard(struct overlay_name name)
{
    AUTO_FREE char *tree = locate_tree(name);

    if (!overlays_user(name.state, name.session_id))
        return;
    umount2(tree, MNT_DETACH | UMOUNT_NOFOLLOW);
    forget(name);
}

bool overlays_discard(const struct state_dir *state, const char *session_id)
{
    AUTO_FREE char *folder = locate((struct overlay_name){state, session_id, ""}, "");
    AUTO_STRINGS struct string_list keys = {0};

    if (!file_is_directory(folder))
        return false;

    AUTO_CLOSE int lock = layers_lock(state, session_id, &(struct error){0});
    list_keys(state, session_id, &keys);
    for (size_t i = 0; i < keys.count; i++)
        overlay_discard((struct overlay_name){state, session_id, keys.items[i]});
    remove_path(folder);
    return true;
}

/* The top of an overlay has the attributes of its upper folder. */
static bool make_folders(struct overlay_name name, const struct frozen *frozen, uid_t host_id,
                         struct error *err)
{
    AUTO_FREE char *session = locate((struct overlay_name){name.state, name.session_id, ""}, "");
    AUTO_FREE char *user = alloc_format("%suser", session);
    AUTO_FREE char *id = alloc_format("%u", host_id);
    AUTO_FREE char *upper = locate(name, "/upper");
    AUTO_FREE char *work = locate(name, "/work");
    AUTO_FREE char *top = frozen_path(frozen, 0);
    AUTO_OPENED(from);
    AUTO_OPENED(to);

    if (!file_make_directories(session, 0700, err))
        return false;
    if (symlink(id, user) < 0 && errno != EEXIST)
        return error_errno(err, "create %s", user);
    return file_make_directories(upper, 0700, err) && file_make_directories(work, 0700, err) &&
           ((opened_open(&from, AT_FDCWD, top, S_IFDIR, 0) &&
             opened_open(&to, AT_FDCWD, upper, S_IFDIR, 0)) ||
            error_errno(err, "open a layer")) &&
           attributes_copy(&from, to.fd, &to.info, &(int64_t){0}, err);
}

bool overlay_create(struct overlay_name name, const struct frozen *frozen, uid_t host_id,
                    struct error *err)
{
    AUTO_FREE char *reference = locate(name, "/layers");
    AUTO_FREE char *folder = name_mount(name);
    AUTO_FREE char *tree = locate_tree(name);
    AUTO_CLOSE int mount = make_folders(name, frozen, host_id, err)
                               ? overlay_mount_make(frozen, folder, host_id, err)
                               : -1;

    if (mount >= 0 && frozen_save(frozen, reference, err) && overlay_mount_attach(mount, tree, err))
        return true;
    if (mount < 0 && (err->errnum == EPERM || err->errnum == EACCES || err->errnum == EINVAL ||
                      err->errnum == ENODEV || err->errnum == ENOSYS))
        err->kind = ERROR_UNSUPPORTED;
    fd_close(&mount);
    forget(name);
    return false;
}

static bool is_mounted(const char *tree)
{
    struct statx info;

    return statx(AT_FDCWD, tree, AT_SYMLINK_NOFOLLOW, 0, &info) == 0 &&
           (info.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/* Linux may still be taking down the mount of a jail that has ended. */
static int mount_again(struct overlay_name name, struct error *err)
{
    AUTO_FREE char *reference = locate(name, "/layers");
    AUTO_FREE char *folder = name_mount(name);
    AUTO_FROZEN struct frozen *frozen = frozen_load(name.state, reference, err);

    for (int i = 0; frozen; i++) {
        int mount =
            overlay_mount_make(frozen, folder, overlays_user(name.state, name.session_id), err);

        if (mount >= 0 || err->errnum != EBUSY || i == MAX_PAUSES)
            return mount;
        usleep(PAUSE_US);
    }
    return -1;
}

static bool recover(struct overlay_name name, int init_pidfd, struct error *err)
{
    AUTO_FREE char *folder = name_mount(name);
    AUTO_FREE char *tree = locate_tree(name);

    if (!exists(name)) {
        forget(name);
        return true;
    }
    if (is_mounted(tree))
        return true;

    /* It may hold part of a flattening. */
    if (!tree_remove(AT_FDCWD, tree, err) || !file_make_directories(tree, 0700, err))
        return false;

    AUTO_CLOSE int mount = init_pidfd < 0 ? -1 : overlay_mount_find(init_pidfd, folder);
    if (mount < 0)
        mount = mount_again(name, err);
    return mount >= 0 && overlay_mount_attach(mount, tree, err);
}

bool overlays_recover(const struct state_dir *state, const char *session_id, int init_pidfd,
                      struct error *err)
{
    AUTO_STRINGS struct string_list keys = {0};

    list_keys(state, session_id, &keys);
    for (size_t i = 0; i < keys.count; i++) {
        if (!recover((struct overlay_name){state, session_id, keys.items[i]}, init_pidfd, err))
            return false;
    }
    return true;
}

static bool write_out(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return (fd >= 0 && syncfs(fd) == 0) || error_errno(err, "write the files out");
}

/* Clients may use the files meanwhile. MNT_EXPIRE unmounts only what nobody has open, or has used
 * since the last such call, so no change can come between the check and the unmounting. */
static bool unmount_if_unchanged(const char *tree, const char *upper, uint64_t state,
                                 struct error *err)
{
    for (int i = 0; i < MAX_PAUSES; i++) {
        if (umount2(tree, MNT_EXPIRE | UMOUNT_NOFOLLOW) == 0)
            return true;
        error_errno(err, "unmount its overlay");
        if (err->errnum == EBUSY)
            usleep(PAUSE_US);
        else if (err->errnum != EAGAIN || outline_of(upper).state != state)
            break;
    }
    return false;
}

/* It reads from a copy of the mount, and writes to the folder that the mount covers. */
static bool flatten(struct overlay_name name, int64_t reserve_bytes, struct error *err)
{
    AUTO_FREE char *tree = locate_tree(name);
    AUTO_FREE char *parent = path_parent(tree);
    AUTO_FREE char *upper = locate(name, "/upper");

    if (!exists(name) || !is_mounted(tree))
        return error_set(err, ERROR_FAILED, "its overlay is not mounted");

    AUTO_CLOSE int merged = overlay_mount_copy(tree, err);
    AUTO_CLOSE int beneath = merged < 0 ? -1 : overlay_mount_copy(parent, err);
    if (beneath < 0)
        return false;

    AUTO_FREE char *from = beneath_join(beneath_name_of(merged).text, ".");
    AUTO_FREE char *to = beneath_join(beneath_name_of(beneath).text, strrchr(tree, '/') + 1);
    for (int i = 0; i < MAX_COPIES; i++) {
        struct copy_tree copy_tree = {.max_bytes = INT64_MAX, .reserve_bytes = reserve_bytes};
        uint64_t state = outline_of(upper).state;

        usleep(PAUSE_US);
        is_mounted(tree); /* using it withdraws an earlier MNT_EXPIRE */
        if (!tree_empty(to, err) || !copy_tree_copy(&copy_tree, from, to, err) ||
            !write_out(to, err))
            break;
        if (unmount_if_unchanged(tree, upper, state, err)) {
            forget(name);
            return true;
        }
        if (err->errnum != EAGAIN)
            break;
    }
    tree_empty(to, &(struct error){0});
    return false;
}

bool overlays_flatten(const struct state_dir *state, const char *session_id, int64_t reserve_bytes,
                      struct error *err)
{
    AUTO_CLOSE int lock = layers_lock(state, session_id, err);
    AUTO_STRINGS struct string_list keys = {0};
    bool are_flat = lock >= 0;

    list_keys(state, session_id, &keys);
    for (size_t i = 0; lock >= 0 && i < keys.count; i++)
        are_flat &=
            flatten((struct overlay_name){state, session_id, keys.items[i]}, reserve_bytes, err);
    fd_close(&lock);
    layers_sweep(state);
    return are_flat;
}
