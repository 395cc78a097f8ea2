#include "protocol/base/path.h"

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"

char *path_normalize(const char *path)
{
    struct buffer out = {0};

    for (const char *start = path; *start;) {
        const char *end = strchrnul(start, '/');
        struct bytes name = {start, (size_t)(end - start)};

        if (bytes_is(name, "..")) {
            if (out.len > 0)
                out.len = (size_t)((char *)memrchr(out.data, '/', out.len) - out.data);
        } else if (name.len > 0 && !bytes_is(name, ".")) {
            buffer_add(&out, "/");
            buffer_append(&out, name);
        }
        start = *end ? end + 1 : end;
    }
    buffer_add(&out, out.len > 0 ? "" : "/");
    return buffer_take(&out);
}

char *path_resolve(const char *base, const char *path)
{
    AUTO_FREE char *joined = alloc_format("%s/%s", path[0] == '/' ? "" : base, path);

    return path_normalize(joined);
}

char *path_parent(const char *path)
{
    return path_resolve(path, "..");
}

const char *path_beneath(const char *directory, const char *path)
{
    if (strcmp(directory, "/") == 0)
        return strcmp(path, "/") == 0 ? "" : path;

    size_t len = strlen(directory);
    bool inside = strncmp(path, directory, len) == 0 && (path[len] == '\0' || path[len] == '/');

    return inside ? path + len : NULL;
}
