#include "protocol/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"

bool file_read(const char *path, size_t max_bytes, struct buffer *out, struct error *err)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat info;
    char chunk[16384];

    if (fd < 0 || fstat(fd, &info) < 0)
        return error_errno(err, "read %s", path);
    if (!S_ISREG(info.st_mode))
        return error_set(err, ERROR_INVALID, "%s is not a regular file", path);

    for (size_t total = 0;;) {
        ssize_t len = read(fd, chunk, sizeof(chunk));

        if (len < 0)
            return error_errno(err, "read %s", path);
        if (len == 0)
            return true;
        total += (size_t)len;
        if (total > max_bytes)
            return error_set(err, ERROR_TOO_LARGE, "%s is over %zu bytes", path, max_bytes);
        buffer_append(out, (struct bytes){chunk, (size_t)len});
    }
}

bool file_write(const char *path, const char *text, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "open %s", path);
    return fd_write_all(fd, bytes_of(text), err) || error_wrap(err, "%s", path);
}

static bool fill_and_rename(int fd, const char *draft, const char *path, struct bytes bytes,
                            struct error *err)
{
    if (!fd_write_all(fd, bytes, err))
        return error_wrap(err, "%s", path);
    if (fsync(fd) < 0 || rename(draft, path) < 0)
        return error_errno(err, "write %s", path);
    return true;
}

bool file_replace(const char *path, struct bytes bytes, mode_t mode, struct error *err)
{
    AUTO_FREE char *draft = alloc_format("%s.XXXXXX", path);
    AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "create %s", path);

    bool written = fchmod(fd, mode) == 0 ? fill_and_rename(fd, draft, path, bytes, err)
                                         : error_errno(err, "set the mode of %s", path);
    if (!written)
        unlink(draft);
    return written;
}

bool file_make_directories(const char *path, mode_t mode, struct error *err)
{
    AUTO_FREE char *prefix = alloc_string(path);

    for (char *end = prefix; *end;) {
        end = strchrnul(end + 1, '/');

        char separator = *end;
        *end = '\0';
        if (!file_is_directory(prefix) && mkdir(prefix, mode) < 0 && !file_is_directory(prefix))
            return error_errno(err, "create directory %s", prefix);
        *end = separator;
    }
    return true;
}

bool file_is_directory(const char *path)
{
    int saved = errno;
    struct stat info;
    bool found = stat(path, &info) == 0 && S_ISDIR(info.st_mode);

    errno = saved;
    return found;
}
