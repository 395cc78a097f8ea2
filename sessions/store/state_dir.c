#include "sessions/store/state_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/lock.h"

static bool open_part(const struct state_dir *state, const char *name, int *fd, struct error *err)
{
    AUTO_FREE char *path = alloc_format("%s/%s", state->path, name);
    struct stat info;

    if (!file_make_directories(path, 0700, err))
        return false;
    *fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*fd < 0 || fstat(*fd, &info) < 0)
        return error_errno(err, "open %s", path);
    if (info.st_uid != geteuid())
        return error_set(err, ERROR_FORBIDDEN, "%s belongs to another user", path);
    return fchmod(*fd, 0700) == 0 || error_errno(err, "make %s private", path);
}

static bool take_lock(struct state_dir *state, struct error *err)
{
    AUTO_FREE char *path = alloc_format("%s/lock", state->path);

    state->lock_fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (state->lock_fd >= 0 && lock_take_over(state->lock_fd, path))
        return true;
    if (errno == EWOULDBLOCK)
        return error_set(err, ERROR_CONFLICT, "another cellblock is using it");
    return error_errno(err, "lock %s", path);
}

static bool locate(struct state_dir *state, const char *path, struct error *err)
{
    if (!file_make_directories(path, 0700, err))
        return false;
    state->path = realpath(path, NULL);
    return state->path || error_errno(err, "resolve it");
}

struct state_dir *state_dir_open(const char *path, struct error *err)
{
    struct state_dir *state = alloc_zeroed(sizeof(*state));

    state->lock_fd = state->run_fd = state->workspaces_fd = state->saved_fd = -1;
    if (locate(state, path, err) && take_lock(state, err) &&
        open_part(state, "run", &state->run_fd, err) &&
        open_part(state, "saved", &state->saved_fd, err) &&
        open_part(state, "workspaces", &state->workspaces_fd, err))
        return state;
    error_wrap(err, "state directory %s", path);
    state_dir_close(state);
    return NULL;
}

void state_dir_close(struct state_dir *state)
{
    if (!state)
        return;
    fd_close(&state->run_fd);
    fd_close(&state->workspaces_fd);
    fd_close(&state->saved_fd);
    fd_close(&state->lock_fd);
    free(state->path);
    free(state);
}
