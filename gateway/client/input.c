#include "gateway/client/input.h"

#include <fcntl.h>
#include <unistd.h>

#include "protocol/base/fd.h"

bool input_is_stdin(const char *path)
{
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdin") == 0;
}

const char *input_name(const char *path)
{
    return input_is_stdin(path) ? "standard input" : path;
}

bool input_read(const char *path, size_t max_bytes, struct buffer *out, struct error *err)
{
    AUTO_CLOSE int fd = input_is_stdin(path) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                             : open(path, O_RDONLY | O_CLOEXEC);
    char chunk[16384];

    for (ssize_t len; fd >= 0 && (len = read(fd, chunk, sizeof(chunk))) >= 0;) {
        if (len == 0)
            return true;
        if (out->len + (size_t)len > max_bytes) {
            return error_set(err, ERROR_TOO_LARGE, "%s is over %zu MiB", input_name(path),
                             max_bytes / MIB);
        }
        buffer_append(out, (struct bytes){chunk, (size_t)len});
    }
    return error_errno(err, "read %s", input_name(path));
}
