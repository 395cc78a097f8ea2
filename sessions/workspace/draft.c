#include "sessions/workspace/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/uuid.h"
#include "sessions/workspace/acting.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/details.h"
#include "sessions/workspace/disk_walk.h"
#include "sessions/workspace/job.h"
#include "sessions/workspace/space.h"
#include "sessions/workspace/transit.h"

#define WRITEBACK_BYTES ((int64_t)(4 * MIB))

enum {
    WRITING = PLACE_FOLLOW | PLACE_CHANGE,
    MAX_LOCK_WAIT_MS = 500,
};

struct draft {
    struct workspaces *host;
    char *owner;
    char *path;          /* for errors */
    struct space *space; /* until the file is stored */
    int64_t limit_bytes;
    int64_t claimed_bytes;
    int64_t replaced_bytes;
    int64_t written_bytes;
    int64_t flushed_bytes;
    int fd;
    char *mount; /* the path in the jail of the one in which the file lies, or NULL */
    bool is_on_host;
    bool is_in_system; /* such a file takes none of the session's room */
    int transit_fd;    /* the directory in which the draft is named, if in a mount */
    char *transit_path;
    bool is_in_transit; /* the draft has that name */
};

static int64_t disk_bytes(const struct stat *status)
{
    return MAX(status->st_blocks * 512, DISK_ENTRY_BYTES);
}

struct draft *draft_new(const struct job *job, struct space *space, int64_t limit_bytes)
{
    struct draft *draft = alloc_zeroed(sizeof(*draft));

    *draft = (struct draft){.host = job->host,
                            .owner = alloc_string(job->owner),
                            .space = space,
                            .limit_bytes = limit_bytes,
                            .fd = -1,
                            .transit_fd = AT_FDCWD,
                            .transit_path = transit_path_beside(job->directory)};
    return draft;
}

void draft_free(struct draft *draft)
{
    if (!draft)
        return;
    if (draft->is_in_transit)
        unlinkat(draft->transit_fd, draft->transit_path, 0);
    if (draft->transit_fd != AT_FDCWD)
        fd_close(&draft->transit_fd);
    fd_close(&draft->fd);
    if (draft->space)
        space_release(draft->space, draft->claimed_bytes, 0);
    free(draft->transit_path);
    free(draft->mount);
    free(draft->owner);
    free(draft->path);
    free(draft);
}

void draft_release(struct draft **draft)
{
    draft_free(TAKE(*draft));
}

static void free_on_thread(void *draft)
{
    draft_free(draft);
}

void draft_discard(struct draft *draft)
{
    if (!draft)
        return;

    AUTO_FREE char *owner = TAKE(draft->owner);
    workers_run_for(draft->host->workers, owner, free_on_thread, NULL, draft);
}

int draft_fd(const struct draft *draft)
{
    return draft->fd;
}

static bool is_on_host(const struct jail_mount *mount)
{
    return mount && !jail_mount_is_ours(mount);
}

/* Makes sure that the file may grow to `size_bytes`. */
static bool secure_room(struct draft *draft, const struct reach *reach, int64_t size_bytes,
                        struct error *err)
{
    int64_t reserve_bytes = draft->host->reserve_bytes;
    int64_t more_bytes = MAX(size_bytes, DISK_ENTRY_BYTES) - draft->claimed_bytes;
    struct statvfs disk;

    if (draft->is_in_system)
        return system_check_room(reach->root_fd, size_bytes - draft->written_bytes, err);
    if (draft->is_on_host)
        return true;

    /* Only the gateway can measure a view and the workspace. */
    acting_end();
    if (more_bytes > 0) {
        if (!space_claim(draft->space, &reach->mounts, more_bytes, draft->limit_bytes,
                         draft->replaced_bytes, err))
            return false;
        draft->claimed_bytes += more_bytes;
    }
    /* Not the workspace itself, for which a project quota would show as a small disk. */
    if (statvfs(draft->host->state->path, &disk) < 0)
        return error_errno(err, "measure the disk");
    if (size_bytes - draft->written_bytes <=
        (int64_t)(disk.f_bavail * disk.f_frsize) - reserve_bytes)
        return true;
    return error_set(err, ERROR_NO_SPACE,
                     "the disk is full: the upload would leave less than %lld MiB free "
                     "(disk_reserve_mb)",
                     (long long)(reserve_bytes / (int64_t)MIB));
}

/* Finds what would be refused in the end, before the client has sent it all. */
static bool check_target(struct draft *draft, const struct reach *reach, const char *path,
                         struct place *place, struct error *err)
{
    struct stat status;

    if (!place_find(reach, path, WRITING, place, err))
        return err->kind == ERROR_NOT_FOUND && place->parent_fd >= 0;
    if (fstatat(place->parent_fd, place->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || place_explain(err, path);
    if (S_ISDIR(status.st_mode)) {
        errno = EISDIR;
        return place_explain(err, path);
    }
    draft->replaced_bytes = status.st_nlink == 1 ? disk_bytes(&status) : 0;
    return true;
}

/* No name can be moved into an overlay from beside it. */
static bool is_on_own_mount(const struct reach *reach)
{
    struct statx info;

    return statx(reach->home_fd, "", AT_EMPTY_PATH, 0, &info) == 0 &&
           (info.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/* A draft without a name cannot be left behind, and one made in the workspace joins its quota. One
 * for a mount must be on that file system, which has no place that is out of the jail's sight. */
bool draft_open(struct draft *draft, const struct reach *reach, const char *path,
                uint64_t expected_bytes, struct error *err)
{
    AUTO_PLACE(place);
    struct stat folder;

    draft->path = alloc_string(path);
    if (!check_target(draft, reach, path, &place, err))
        return false;
    if (place.mount ? !place.is_mounted_file : is_on_own_mount(reach)) {
        draft->mount = place.mount ? alloc_string(place.mount->jail) : NULL;
        draft->is_on_host = is_on_host(place.mount);
        draft->is_in_system = system_is(place.mount);
        draft->transit_fd = fd_take(&place.parent_fd);
        free(draft->transit_path);
        draft->transit_path = alloc_format(".cellblock-%s", uuid_new().text);
    }

    /* Sums must fit. */
    if (!secure_room(draft, reach, (int64_t)MIN(expected_bytes, (uint64_t)1 << 52), err))
        return false;
    if (draft->mount && !draft->is_on_host &&
        (fstat(draft->transit_fd, &folder) < 0 || !acting_begin(&folder)))
        return place_explain(err, path);
    draft->fd = openat(draft->mount ? draft->transit_fd : reach->home_fd, ".",
                       O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (draft->fd < 0 && errno == EOPNOTSUPP) {
        draft->fd = openat(draft->transit_fd, draft->transit_path,
                           O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
        draft->is_in_transit = draft->fd >= 0;
    }
    return draft->fd >= 0 || place_explain(err, path);
}

/* Waits for the last stretch to reach the disk, and sends the next. So little is ever on its way
 * that neither the last fsync nor anyone else's write has long to wait. An error that is reported
 * here is not reported to that fsync again. */
static bool write_back(struct draft *draft)
{
    draft->flushed_bytes = draft->written_bytes;
    return sync_file_range(draft->fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) ==
               0 ||
           errno == ENOSYS;
}

bool draft_write(struct draft *draft, const struct reach *reach, struct bytes bytes,
                 struct error *err)
{
    int64_t size_bytes = draft->written_bytes + (int64_t)bytes.len;

    if (!secure_room(draft, reach, size_bytes, err))
        return false;
    if (!fd_write_all(draft->fd, bytes, err)) {
        errno = err->errnum;
        return place_explain(err, draft->path);
    }
    draft->written_bytes = size_bytes;

    return size_bytes - draft->flushed_bytes < WRITEBACK_BYTES || write_back(draft) ||
           place_explain(err, draft->path);
}

/* Sets errno if not. */
static bool is_unchanged(const struct stat *then, const struct place *place)
{
    struct stat now;

    if (!then || (fstatat(place->parent_fd, place->name, &now, AT_SYMLINK_NOFOLLOW) == 0 &&
                  now.st_ino == then->st_ino && now.st_size == then->st_size &&
                  now.st_ctim.tv_sec == then->st_ctim.tv_sec &&
                  now.st_ctim.tv_nsec == then->st_ctim.tv_nsec))
        return true;
    errno = ESTALE;
    return false;
}

/* Keeps other drafts, of any session or gateway, from replacing a file between an edit's last look
 * at it and its own turn. Anyone may lock a directory, so the wait has an end. May return -1. */
static int lock_directory(const struct place *place, struct draft_ending ending)
{
    int fd = beneath_open(place->parent_fd, "", O_RDONLY | O_DIRECTORY);
    int how = (ending.original ? LOCK_EX : LOCK_SH) | LOCK_NB;

    for (int waited_ms = 0;
         fd >= 0 && flock(fd, how) < 0 && errno == EWOULDBLOCK && waited_ms < MAX_LOCK_WAIT_MS;
         waited_ms++)
        usleep(1000);
    return fd;
}

/* Closing is not enough while a child that is being started has a copy of the descriptor. */
static void unlock_directory(int *fd)
{
    int errnum = errno;

    if (*fd >= 0)
        flock(*fd, LOCK_UN);
    fd_close(fd);
    errno = errnum;
}

#define AUTO_UNLOCK CLEANUP(unlock_directory)

/* A link cannot replace a file, so the draft is named beside the workspace and then moved. */
static bool install(struct draft *draft, const struct reach *reach, const struct place *place,
                    struct draft_ending ending, struct stat *status, bool *is_new)
{
    struct stat old;

    *is_new = fstatat(place->parent_fd, place->name, &old, AT_SYMLINK_NOFOLLOW) < 0;

    mode_t mode = !*is_new && S_ISREG(old.st_mode) ? old.st_mode & 0777 : 0644;

    if (!details_write_labels(draft->fd, ending.labels) ||
        fchmod(draft->fd, ending.has_mode ? ending.mode : mode) < 0 ||
        !place_give_to_owner(reach, place, draft->fd) || fsync(draft->fd) < 0 ||
        fstat(draft->fd, status) < 0)
        return false;
    if (!draft->is_in_transit &&
        linkat(AT_FDCWD, beneath_name_of(draft->fd).text, draft->transit_fd, draft->transit_path,
               AT_SYMLINK_FOLLOW) < 0)
        return false;

    AUTO_UNLOCK int lock_fd = *is_new ? -1 : lock_directory(place, ending);
    draft->is_in_transit =
        !is_unchanged(ending.original, place) ||
        !place_rename(draft->transit_fd, draft->transit_path, place, !ending.is_exclusive);
    return !draft->is_in_transit;
}

/* A jail would go on seeing the old file if this one were replaced. */
static bool overwrite(struct draft *draft, const struct place *place, struct draft_ending ending,
                      struct stat *status)
{
    AUTO_UNLOCK int lock_fd = lock_directory(place, ending);

    if (!is_unchanged(ending.original, place))
        return false;

    AUTO_CLOSE int fd = beneath_open(place->parent_fd, place->name, O_WRONLY | O_NONBLOCK);

    for (off_t at = 0; fd >= 0 && at < draft->written_bytes;) {
        if (sendfile(fd, draft->fd, &at, (size_t)(draft->written_bytes - at)) <= 0)
            return false;
    }
    return fd >= 0 && details_write_labels(fd, ending.labels) &&
           ftruncate(fd, draft->written_bytes) == 0 && fsync(fd) == 0 && fstat(fd, status) == 0;
}

bool draft_store(struct draft *draft, const struct reach *reach, const char *path,
                 struct draft_ending ending, struct stat *status, bool *is_new, struct error *err)
{
    AUTO_PLACE(place);

    if (!place_find(reach, path, WRITING | PLACE_MAKE_PARENTS, &place, err))
        return false;
    if (strcmp(place.mount ? place.mount->jail : "", draft->mount ?: "") != 0 &&
        !place.is_mounted_file)
        return error_set(err, ERROR_CONFLICT, "\"%.512s\" leads elsewhere by now", path);
    *is_new = false;
    errno = EEXIST;
    if (place.is_mounted_file ? ending.is_exclusive || !overwrite(draft, &place, ending, status)
                              : !install(draft, reach, &place, ending, status, is_new))
        return place_explain(err, path);

    /* A program cannot be run while it is open for writing. */
    fd_close(&draft->fd);
    space_release(TAKE(draft->space), draft->claimed_bytes,
                  is_on_host(place.mount) ? 0 : disk_bytes(status) - draft->replaced_bytes);
    place_sync(&place);
    return true;
}
