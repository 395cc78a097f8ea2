#include "sessions/workspace/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/fd.h"
#include "protocol/base/uuid.h"
#include "sessions/workspace/acting.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/disk_walk.h"
#include "sessions/workspace/place.h"
#include "sessions/workspace/space.h"
#include "sessions/workspace/transit.h"

#define MAX_WAITING_BYTES (256 * KIB)
#define WRITEBACK_BYTES ((int64_t)(4 * MIB))

enum {
    WRITING = PLACE_FOLLOW | PLACE_CHANGE
};

struct upload {
    struct job job;
    const struct upload_handlers *handlers;
    void *context;
    struct buffer waiting;
    bool is_open;
    bool is_complete;
    bool has_mode;
    mode_t mode;

    /* The steps' own. */
    struct buffer writing;
    struct space *space; /* until the file is stored */
    int64_t limit_bytes;
    int64_t expected_bytes;
    int64_t claimed_bytes;
    int64_t replaced_bytes;
    int64_t written_bytes;
    int64_t flushed_bytes;
    int fd;
    const struct jail_mount *mount; /* in which the file lies, or NULL */
    int transit_fd;                 /* the directory in which the draft is named, if in a mount */
    char *transit_path;
    bool is_in_transit; /* the draft has that name */
    struct file_entry entry;
    bool is_new;
};

static int64_t disk_bytes(const struct stat *status)
{
    return MAX(status->st_blocks * 512, DISK_ENTRY_BYTES);
}

static void clear(struct job *job)
{
    struct upload *upload = (struct upload *)job;

    if (upload->is_in_transit)
        unlinkat(upload->transit_fd, upload->transit_path, 0);
    if (upload->transit_fd != AT_FDCWD)
        fd_close(&upload->transit_fd);
    fd_close(&upload->fd);
    if (upload->space)
        space_release(upload->space, upload->claimed_bytes, 0);
    buffer_clear(&upload->waiting);
    buffer_clear(&upload->writing);
    free(upload->transit_path);
}

/* Such a file takes none of the session's room. */
static bool is_on_host(const struct jail_mount *mount)
{
    return mount && mount->kind != JAIL_MOUNT_VIEW;
}

/* Makes sure that the file may grow to `size_bytes`. */
static bool secure_room(struct upload *upload, int64_t size_bytes, struct error *err)
{
    int64_t reserve_bytes = upload->job.host->reserve_bytes;
    int64_t more_bytes = MAX(size_bytes, DISK_ENTRY_BYTES) - upload->claimed_bytes;
    struct statvfs disk;

    if (is_on_host(upload->mount))
        return true;
    if (more_bytes > 0) {
        if (!space_claim(upload->space, &upload->job.reach.mounts, more_bytes, upload->limit_bytes,
                         upload->replaced_bytes, err))
            return false;
        upload->claimed_bytes += more_bytes;
    }
    /* Not the workspace itself, for which a project quota would show as a small disk. */
    if (statvfs(upload->job.host->state->path, &disk) < 0)
        return error_errno(err, "measure the disk");
    if (size_bytes - upload->written_bytes <=
        (int64_t)(disk.f_bavail * disk.f_frsize) - reserve_bytes)
        return true;
    return error_set(err, ERROR_NO_SPACE,
                     "the disk is full: the upload would leave less than %lld MiB free "
                     "(disk_reserve_mb)",
                     (long long)(reserve_bytes / (int64_t)MIB));
}

/* Finds what would be refused in the end, before the client has sent it all. */
static bool check_target(struct upload *upload, struct place *place, struct error *err)
{
    struct stat status;

    if (!place_find(&upload->job.reach, upload->job.path, WRITING, place, err))
        return err->kind == ERROR_NOT_FOUND && place->parent_fd >= 0;
    if (fstatat(place->parent_fd, place->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || place_explain(err, upload->job.path);
    if (S_ISDIR(status.st_mode)) {
        errno = EISDIR;
        return place_explain(err, upload->job.path);
    }
    upload->replaced_bytes = status.st_nlink == 1 ? disk_bytes(&status) : 0;
    return true;
}

/* No name can be moved into an overlay from beside it. */
static bool is_on_own_mount(const struct job *job)
{
    struct statx info;

    return statx(job->reach.home_fd, "", AT_EMPTY_PATH, 0, &info) == 0 &&
           (info.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/* A draft without a name cannot be left behind, and one made in the workspace joins its quota. One
 * for a mount must be on that file system, which has no place that is out of the jail's sight. */
static bool open_draft(struct job *job, struct error *err)
{
    struct upload *upload = (struct upload *)job;
    AUTO_PLACE(place);
    struct stat folder;

    if (!check_target(upload, &place, err))
        return false;
    if (place.mount ? !place.is_mounted_file : is_on_own_mount(job)) {
        upload->mount = place.mount;
        upload->transit_fd = fd_take(&place.parent_fd);
        free(upload->transit_path);
        upload->transit_path = alloc_format(".cellblock-%s", uuid_new().text);
    }

    /* Only the gateway can measure a view and the workspace. */
    if (!is_on_host(upload->mount))
        acting_end();
    if (!secure_room(upload, upload->expected_bytes, err))
        return false;
    if (upload->mount && !is_on_host(upload->mount) &&
        (fstat(upload->transit_fd, &folder) < 0 || !acting_begin(&folder)))
        return place_explain(err, job->path);
    upload->fd = openat(upload->mount ? upload->transit_fd : job->reach.home_fd, ".",
                        O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (upload->fd < 0 && errno == EOPNOTSUPP) {
        upload->fd = openat(upload->transit_fd, upload->transit_path,
                            O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
        upload->is_in_transit = upload->fd >= 0;
    }
    return upload->fd >= 0 || place_explain(err, job->path);
}

/* Waits for the last stretch to reach the disk, and sends the next. So little is ever on its way
 * that neither the last fsync nor anyone else's write has long to wait. An error that is reported
 * here is not reported to that fsync again. */
static bool write_back(struct upload *upload)
{
    upload->flushed_bytes = upload->written_bytes;
    return sync_file_range(upload->fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) ==
               0 ||
           errno == ENOSYS;
}

static bool write_piece(struct job *job, struct error *err)
{
    struct upload *upload = (struct upload *)job;
    int64_t size_bytes = upload->written_bytes + (int64_t)upload->writing.len;

    if (!secure_room(upload, size_bytes, err))
        return false;
    if (!fd_write_all(upload->fd, buffer_bytes(&upload->writing), err)) {
        errno = err->errnum;
        return place_explain(err, job->path);
    }
    upload->written_bytes = size_bytes;
    upload->writing.len = 0;

    return size_bytes - upload->flushed_bytes < WRITEBACK_BYTES || write_back(upload) ||
           place_explain(err, job->path);
}

/* A link cannot replace a file, so the draft is named beside the workspace and then moved. */
static bool install(struct upload *upload, const struct place *place)
{
    struct stat old;

    upload->is_new = fstatat(place->parent_fd, place->name, &old, AT_SYMLINK_NOFOLLOW) < 0;

    mode_t mode = !upload->is_new && S_ISREG(old.st_mode) ? old.st_mode & 0777 : 0644;

    if (fchmod(upload->fd, upload->has_mode ? upload->mode : mode) < 0 ||
        !place_give_to_owner(&upload->job.reach, place, upload->fd) || fsync(upload->fd) < 0 ||
        fstat(upload->fd, &upload->entry.status) < 0)
        return false;
    if (!upload->is_in_transit &&
        linkat(AT_FDCWD, beneath_name_of(upload->fd).text, upload->transit_fd, upload->transit_path,
               AT_SYMLINK_FOLLOW) < 0)
        return false;
    upload->is_in_transit =
        renameat(upload->transit_fd, upload->transit_path, place->parent_fd, place->name) < 0;
    return !upload->is_in_transit;
}

/* A jail would go on seeing the old file if this one were replaced. */
static bool overwrite(struct upload *upload, const struct place *place)
{
    AUTO_CLOSE int fd = beneath_open(place->parent_fd, place->name, O_WRONLY | O_NONBLOCK);

    for (off_t at = 0; fd >= 0 && at < upload->written_bytes;) {
        if (sendfile(fd, upload->fd, &at, (size_t)(upload->written_bytes - at)) <= 0)
            return false;
    }
    return fd >= 0 && ftruncate(fd, upload->written_bytes) == 0 && fsync(fd) == 0 &&
           fstat(fd, &upload->entry.status) == 0;
}

static bool store(struct job *job, struct error *err)
{
    struct upload *upload = (struct upload *)job;
    AUTO_PLACE(place);

    if (!place_find(&job->reach, job->path, WRITING | PLACE_MAKE_PARENTS, &place, err))
        return false;
    if (place.mount != upload->mount && !place.is_mounted_file)
        return error_set(err, ERROR_CONFLICT, "\"%.512s\" leads elsewhere by now", job->path);
    if (place.is_mounted_file ? !overwrite(upload, &place) : !install(upload, &place))
        return place_explain(err, job->path);

    /* A program cannot be run while it is open for writing. */
    fd_close(&upload->fd);
    space_release(
        TAKE(upload->space), upload->claimed_bytes,
        is_on_host(place.mount) ? 0 : disk_bytes(&upload->entry.status) - upload->replaced_bytes);
    place_sync(&place);
    return true;
}

static void on_stored(struct job *job, const struct error *err)
{
    struct upload *upload = (struct upload *)job;

    if (err)
        upload->handlers->on_failed(upload->context, err);
    else
        upload->handlers->on_stored(upload->context, &upload->entry, upload->is_new);
    job_drop(job);
}

static void on_step(struct job *job, const struct error *err);

static void advance(struct upload *upload)
{
    if (upload->job.is_running)
        return;
    if (upload->waiting.len > 0) {
        struct buffer spent = upload->writing;

        upload->writing = upload->waiting;
        upload->waiting = spent;
        job_run(&upload->job, write_piece, on_step);
    } else if (upload->is_complete) {
        job_run(&upload->job, store, on_stored);
    }
}

static void on_step(struct job *job, const struct error *err)
{
    struct upload *upload = (struct upload *)job;
    bool had_room = upload_has_room(upload);

    if (err) {
        on_stored(job, err);
        return;
    }
    upload->is_open = true;
    advance(upload);
    if (!had_room && !upload->is_complete && upload->handlers->on_room)
        upload->handlers->on_room(upload->context);
}

struct upload *upload_start(const struct workspace *workspace, const char *path,
                            uint64_t expected_bytes, const struct upload_handlers *handlers,
                            void *context, struct error *err)
{
    struct upload *upload = job_new(sizeof(*upload), workspace, path, clear, err);

    if (!upload)
        return NULL;

    upload->handlers = handlers;
    upload->context = context;
    upload->space = space_retain(workspace->host, workspace->directory);
    upload->limit_bytes = workspace->limit_bytes;
    upload->expected_bytes = (int64_t)MIN(expected_bytes, (uint64_t)1 << 52); /* sums must fit */
    upload->fd = -1;
    upload->transit_fd = AT_FDCWD;
    upload->transit_path = transit_path_beside(workspace->directory);
    upload->entry.path = upload->job.path;
    job_run(&upload->job, open_draft, on_step);
    return upload;
}

void upload_set_mode(struct upload *upload, mode_t mode)
{
    upload->has_mode = true;
    upload->mode = mode;
}

bool upload_has_room(const struct upload *upload)
{
    return upload->is_open && upload->waiting.len < MAX_WAITING_BYTES;
}

void upload_write(struct upload *upload, struct bytes bytes)
{
    buffer_append(&upload->waiting, bytes);
    advance(upload);
}

void upload_finish(struct upload *upload)
{
    upload->is_complete = true;
    advance(upload);
}

void upload_cancel(struct upload *upload)
{
    if (upload)
        job_drop(&upload->job);
}
