#include "gateway/client/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gateway/client/console.h"
#include "gateway/client/input.h"
#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

static char *usual_name(const char *input)
{
    size_t len = strlen(input);

    if (bytes_ends_with(bytes_of(input), ".ipynb"))
        len -= strlen(".ipynb");
    return alloc_format("%.*s.out.ipynb", (int)len, input);
}

static char *choose_path(const char *input, const char *output)
{
    if (!output)
        return usual_name(input);

    bool has_slash = bytes_ends_with(bytes_of(output), "/");
    if (strcmp(output, "-") == 0 || (!has_slash && !file_is_directory(output)))
        return alloc_string(output);

    AUTO_FREE char *name = usual_name(input_is_stdin(input) ? "notebook" : last_name(input));
    return alloc_format("%s%s%s", output, has_slash ? "" : "/", name);
}

static bool open_stream(struct destination *destination, struct error *err)
{
    destination->fd = destination->is_stdout
                          ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                          : open(destination->name, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    destination->kind = DESTINATION_STREAM;
    return destination->fd >= 0 || error_errno(err, "open %s", destination->name);
}

static bool is_input(const char *input, const struct stat *output)
{
    struct stat info;

    return (input_is_stdin(input) ? fstat(STDIN_FILENO, &info) : stat(input, &info)) == 0 &&
           info.st_dev == output->st_dev && info.st_ino == output->st_ino;
}

static mode_t usual_mode(void)
{
    mode_t mask = umask(0);

    umask(mask);
    return 0666 & ~mask;
}

/* A link is not followed, because an earlier notebook may have left it there. */
static bool inspect_file(struct destination *destination, const char *input, struct error *err)
{
    struct stat info;

    destination->mode = usual_mode();
    if (lstat(destination->file, &info) < 0)
        return errno == ENOENT || error_errno(err, "write %s", destination->name);
    if (!S_ISREG(info.st_mode)) {
        return error_set(err, ERROR_INVALID, "%s is %s; name a file with -o", destination->name,
                         S_ISLNK(info.st_mode) ? "a symbolic link" : "not a regular file");
    }
    if (access(destination->file, W_OK) < 0)
        return error_errno(err, "write %s", destination->name);
    destination->mode = info.st_mode & 0777;
    if (is_input(input, &info))
        destination->kind = DESTINATION_INPUT;
    return true;
}

static bool open_file(struct destination *destination, const char *input, struct error *err)
{
    const char *path = destination->name;
    const char *name = last_name(path);
    AUTO_FREE char *folder = alloc_format("%.*s.", (int)(name - path), path);

    if (!file_make_directories(folder, 0777, err))
        return false;
    destination->kind = DESTINATION_FILE;
    destination->fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (destination->fd < 0 || access(folder, W_OK) < 0)
        return error_errno(err, "write %s", path);
    destination->file = alloc_format("/proc/self/fd/%d/%s", destination->fd, name);
    return inspect_file(destination, input, err);
}

bool destination_open(struct destination *destination, const char *input, const char *output,
                      struct error *err)
{
    struct stat info;

    if (output && !output[0])
        return error_set(err, ERROR_INVALID, "the output's name is empty");
    destination->name = choose_path(input, output);
    destination->is_stdout =
        strcmp(destination->name, "-") == 0 || strcmp(destination->name, "/dev/stdout") == 0;
    if (destination->is_stdout)
        alloc_replace(&destination->name, "standard output");
    if (destination->is_stdout ||
        (output && stat(output, &info) == 0 && (S_ISFIFO(info.st_mode) || S_ISCHR(info.st_mode))))
        return open_stream(destination, err);
    return open_file(destination, input, err);
}

void destination_close(struct destination *destination)
{
    if (destination->kind != DESTINATION_NONE)
        fd_close(&destination->fd);
    free(destination->name);
    free(destination->file);
}

bool destination_save(const struct destination *destination, struct bytes notebook,
                      struct error *err)
{
    if (destination->kind == DESTINATION_STREAM
            ? console_write(destination->fd, notebook, err)
            : file_replace(destination->file, notebook, destination->mode, err))
        return true;
    errno = err->errnum;
    return error_errno(err, "write %s", destination->name);
}
