#include "sessions/sandbox/mounts_identity.h"

#include <sys/stat.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"

char *mounts_identify(const struct jail_mounts *mounts)
{
    AUTO_BUFFER struct buffer text = {0};

    for (const struct jail_mount *each = mounts->items; each < mounts->items + mounts->count;
         each++) {
        struct stat info = {0};

        stat(each->host, &info);
        buffer_format(&text, "%d %ju %ju %s\n", each->kind, (uintmax_t)info.st_dev,
                      (uintmax_t)info.st_ino, each->jail);
    }
    return alloc_string(buffer_bytes(&text).data);
}
