#include "sessions/workspace/project/held_files.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/uuid.h"
#include "sessions/workspace/beneath.h"
#include "sessions/workspace/project/names.h"

#define MOVED_PIECE_BYTES ((off_t)MIB)

enum {
    LEASE_SIGNAL = SIGURG, /* which is ignored by default */
    SPARE_DESCRIPTORS = 512,
    STOPPING_S = 10, /* that the writers may take to end */
    ROUND_S = 1,
};

struct held_file {
    const char *path;
    struct leaf leaf;
    atomic_flag is_claimed; /* by the thread that copies it */
    bool is_copied;
};

struct held_files {
    int folder_fd;
    int copy_fd;
    int64_t reserve_bytes;
    time_t patience_s; /* for a copy that a writer waits for */
    size_t max_count;
    size_t count;
    struct held_file *items;

    pthread_t threads[2];
    size_t thread_count;
    sem_t is_listening;
    atomic_bool is_over;
    timer_t alarm;
    bool has_alarm;
    const char *stopper;
};

struct held_files *held_files_new(int folder_fd, int copy_fd, int64_t reserve_bytes)
{
    struct held_files *held = alloc_zeroed(sizeof(*held));
    AUTO_BUFFER struct buffer text = {0};
    struct rlimit descriptors;

    *held = (struct held_files){folder_fd, copy_fd, .reserve_bytes = reserve_bytes};
    sem_init(&held->is_listening, 0, 0);
    if (file_read("/proc/sys/fs/lease-break-time", KIB, &text, &(struct error){0}))
        held->patience_s = strtol(buffer_bytes(&text).data, NULL, 10) - STOPPING_S;
    if (held->patience_s > ROUND_S && getrlimit(RLIMIT_NOFILE, &descriptors) == 0 &&
        descriptors.rlim_cur > SPARE_DESCRIPTORS)
        held->max_count = descriptors.rlim_cur - SPARE_DESCRIPTORS;
    return held;
}

/* It may have been written between the opening and the lease. */
bool held_files_add(struct held_files *held, const char *path, struct leaf *leaf)
{
    int fd = leaf->file.fd;

    if (held->count == held->max_count || fd < 0 || leaf->file.lent ||
        fcntl(fd, F_SETSIG, LEASE_SIGNAL) < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0 ||
        fstat(fd, &leaf->info) < 0)
        return false;
    if ((held->count & (held->count - 1)) == 0)
        held->items = alloc_resize(held->items, MAX(2 * held->count, 1), sizeof(*held->items));
    held->items[held->count++] = (struct held_file){path, *leaf, ATOMIC_FLAG_INIT, false};
    *leaf = (struct leaf){.file.fd = -1};
    return true;
}

static void set_times(const struct held_file *file, int directory_fd, const char *name)
{
    const struct timespec times[] = {file->leaf.info.st_atim, file->leaf.info.st_mtim};

    utimensat(directory_fd, name, times, AT_SYMLINK_NOFOLLOW);
}

/* It appears whole. */
static bool copy(const struct held_files *held, struct held_file *file)
{
    AUTO_FREE char *draft = alloc_format(NAMES_OWN_PREFIX "%s", uuid_new().text);
    struct statvfs disk;
    const char *name;

    if (fstatvfs(held->copy_fd, &disk) < 0 ||
        (disk.f_blocks > 0 && file->leaf.info.st_blocks * S_BLKSIZE >
                                  (int64_t)(disk.f_bavail * disk.f_frsize) - held->reserve_bytes))
        return false;

    AUTO_CLOSE int fd = leaf_make_parent(held->copy_fd, file->path, &name);
    file->is_copied = fd >= 0 &&
                      leaf_copy(&file->leaf, held->copy_fd, draft, file->leaf.info.st_mode) &&
                      renameat(held->copy_fd, draft, fd, name) == 0;
    if (!file->is_copied) {
        unlinkat(held->copy_fd, draft, 0);
        return false;
    }
    set_times(file, fd, name);
    fcntl(file->leaf.file.fd, F_SETLEASE, F_UNLCK);
    return true;
}

static bool rest(const struct held_files *held)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, LEASE_SIGNAL);
    sigtimedwait(&signals, NULL, &(struct timespec){ROUND_S, 0});
    return !held->is_over;
}

/* A writer may have waited since the last round began. The alarm rings while a copy blocks. */
static void copy_for_writer(struct held_files *held, struct held_file *file, struct timespec since)
{
    struct itimerspec deadline = {.it_value = {since.tv_sec + held->patience_s, since.tv_nsec}};
    struct itimerspec left;

    timer_settime(held->alarm, TIMER_ABSTIME, &deadline, NULL);

    bool is_copied = copy(held, file);
    timer_settime(held->alarm, 0, &(struct itimerspec){0}, &left);
    if (!is_copied)
        kill(getpid(), SIGTERM);
    if (!held->stopper && (!is_copied || (left.it_value.tv_sec == 0 && left.it_value.tv_nsec == 0)))
        held->stopper = file->path;
}

static void *serve_writers(void *context)
{
    struct held_files *held = context;
    struct f_owner_ex self = {F_OWNER_TID, gettid()};
    struct timespec since, now;

    clock_gettime(CLOCK_MONOTONIC, &since);
    for (size_t i = 0; i < held->count; i++)
        fcntl(held->items[i].leaf.file.fd, F_SETOWN_EX, &self);
    sem_post(&held->is_listening);
    do {
        clock_gettime(CLOCK_MONOTONIC, &now);
        for (struct held_file *file = held->items; file < held->items + held->count; file++) {
            if (fcntl(file->leaf.file.fd, F_GETLEASE) != F_RDLCK &&
                !atomic_flag_test_and_set(&file->is_claimed))
                copy_for_writer(held, file, since);
        }
        since = now;
    } while (rest(held));
    return NULL;
}

static bool has_no_name(const struct held_file *file)
{
    struct stat info;

    return fstat(file->leaf.file.fd, &info) == 0 && info.st_nlink == 0;
}

/* Such a file would go if this process were killed. */
static void *keep_deleted(void *context)
{
    struct held_files *held = context;

    while (rest(held)) {
        for (struct held_file *file = held->items; file < held->items + held->count; file++) {
            if (has_no_name(file) && !atomic_flag_test_and_set(&file->is_claimed))
                copy(held, file);
        }
    }
    return NULL;
}

bool held_files_watch(struct held_files *held, struct error *err)
{
    static void *(*const jobs[])(void *) = {serve_writers, keep_deleted};
    struct sigevent stop = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGTERM};
    sigset_t all, former;
    int failure = 0;

    if (held->count == 0)
        return true;
    held->has_alarm = timer_create(CLOCK_MONOTONIC, &stop, &held->alarm) == 0;
    if (!held->has_alarm)
        return error_errno(err, "create a timer");
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &former);
    for (size_t i = 0; i < ARRAY_LEN(jobs) && !failure; i++) {
        failure = pthread_create(&held->threads[i], NULL, jobs[i], held);
        held->thread_count += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &former, NULL);
    errno = failure;
    if (failure)
        return error_errno(err, "start a thread");
    TEMP_FAILURE_RETRY(sem_wait(&held->is_listening));
    return true;
}

static bool is_in_place(const struct held_files *held, const struct held_file *file)
{
    const struct stat *then = &file->leaf.info;
    AUTO_LEAF(now);

    return leaf_open(&now, held->folder_fd, file->path) && now.info.st_ino == then->st_ino &&
           now.info.st_dev == then->st_dev && !((now.info.st_mode ^ then->st_mode) & S_IXUSR);
}

/* From its end, which it gives up piece by piece, so that it takes no room. */
static bool move_content(const struct held_file *file, int directory_fd, const char *name)
{
    const struct leaf *leaf = &file->leaf;

    fcntl(leaf->file.fd, F_SETLEASE, F_UNLCK);
    fchmod(leaf->file.fd, S_IRUSR | S_IWUSR);

    AUTO_CLOSE int from = open(beneath_name_of(leaf->file.fd).text, O_RDWR | O_CLOEXEC);
    AUTO_CLOSE int to = openat(directory_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    AUTO_FREE char *piece = alloc_zeroed((size_t)MOVED_PIECE_BYTES);

    if (from < 0 || to < 0 || ftruncate(to, leaf->info.st_size) < 0)
        return false;
    for (off_t end = leaf->info.st_size, at; end > 0; end = at) {
        at = (end - 1) / MOVED_PIECE_BYTES * MOVED_PIECE_BYTES;

        size_t len = (size_t)(end - at);
        bool is_hole = lseek(from, at, SEEK_DATA) < 0 && errno == ENXIO;

        if ((!is_hole && pread(from, piece, len, at) != end - at) || ftruncate(from, at) < 0 ||
            (!is_hole && pwrite(to, piece, len, at) != end - at))
            return false;
    }
    fchmod(to, leaf->info.st_mode & ACCESSPERMS);
    set_times(file, directory_fd, name);
    return true;
}

/* To the folder's own file system. */
static bool rescue(const struct held_files *held, const struct held_file *file,
                   struct held_outcome *outcome)
{
    if (!outcome->rescue)
        outcome->rescue = alloc_format("cellblock-replaced-%.8s", uuid_new().text);

    AUTO_FREE char *path = beneath_join(outcome->rescue, file->path);
    const char *name;
    AUTO_CLOSE int fd = leaf_make_parent(held->folder_fd, path, &name);

    if (fd < 0)
        return false;
    return has_no_name(file) ? move_content(file, fd, name)
                             : linkat(AT_FDCWD, beneath_name_of(file->leaf.file.fd).text, fd, name,
                                      AT_SYMLINK_FOLLOW) == 0;
}

/* A lease that ran out has let a writer in. */
static bool is_unwritten(const struct held_file *file)
{
    const struct stat *then = &file->leaf.info;
    struct stat now;

    return fcntl(file->leaf.file.fd, F_GETLEASE) == F_RDLCK ||
           (fstat(file->leaf.file.fd, &now) == 0 && now.st_size == then->st_size &&
            now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
            now.st_mtim.tv_nsec == then->st_mtim.tv_nsec);
}

static void settle(const struct held_files *held, struct held_file *file,
                   struct held_outcome *outcome)
{
    if (!file->is_copied && !is_unwritten(file))
        string_list_add(&outcome->lost, file->path);
    else if (!file->is_copied && is_in_place(held, file))
        return;
    else if (file->is_copied || copy(held, file))
        string_list_add(&outcome->copied, file->path);
    else
        string_list_add(rescue(held, file, outcome) ? &outcome->moved : &outcome->lost, file->path);
}

void held_files_finish(struct held_files *held, struct held_outcome *outcome)
{
    held->is_over = true;
    for (size_t i = 0; i < held->thread_count; i++) {
        pthread_kill(held->threads[i], LEASE_SIGNAL);
        pthread_join(held->threads[i], NULL);
    }
    for (size_t i = 0; i < held->count; i++) {
        settle(held, &held->items[i], outcome);
        leaf_close(&held->items[i].leaf);
    }
    outcome->stopper = alloc_string(held->stopper);
    if (held->has_alarm)
        timer_delete(held->alarm);
    sem_destroy(&held->is_listening);
    free(held->items);
    free(held);
}

void held_outcome_clear(struct held_outcome *outcome)
{
    string_list_clear(&outcome->copied);
    string_list_clear(&outcome->moved);
    string_list_clear(&outcome->lost);
    free(outcome->rescue);
    free(outcome->stopper);
}
