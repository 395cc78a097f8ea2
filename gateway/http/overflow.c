#include "gateway/http/overflow.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "protocol/base/alloc.h"

#define READ_BYTES (256 * KIB)

struct overflow {
    const struct overflow_place *place;
    int fd;
    size_t read;
    size_t written;
};

struct overflow *overflow_new(const struct overflow_place *place)
{
    int fd = place->directory ? open(place->directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600) : -1;

    if (fd < 0)
        return NULL;

    struct overflow *overflow = alloc_zeroed(sizeof(*overflow));
    *overflow = (struct overflow){.place = place, .fd = fd};
    return overflow;
}

void overflow_free(struct overflow *overflow)
{
    if (!overflow)
        return;
    close(overflow->fd);
    free(overflow);
}

size_t overflow_bytes(const struct overflow *overflow)
{
    return overflow ? overflow->written - overflow->read : 0;
}

static bool has_room(const struct overflow *overflow, size_t bytes)
{
    struct statvfs disk;

    return fstatvfs(overflow->fd, &disk) == 0 &&
           disk.f_bavail * disk.f_frsize >= (uint64_t)overflow->place->reserve_bytes + bytes;
}

/* The few bytes that close a large piece must not bring all of it back into memory. */
bool overflow_write(struct overflow *overflow, struct bytes bytes)
{
    if ((bytes.len > KIB && !has_room(overflow, bytes.len)) ||
        pwrite(overflow->fd, bytes.data, bytes.len, (off_t)overflow->written) != (ssize_t)bytes.len)
        return false;
    overflow->written += bytes.len;
    return true;
}

bool overflow_read(struct overflow *overflow, size_t max_bytes, struct evbuffer *out)
{
    for (size_t left = MIN(max_bytes, overflow_bytes(overflow)); left > 0;) {
        size_t wanted = MIN(left, READ_BYTES);
        struct evbuffer_iovec space;
        ssize_t len = evbuffer_reserve_space(out, (ssize_t)wanted, &space, 1) == 1
                          ? pread(overflow->fd, space.iov_base, wanted, (off_t)overflow->read)
                          : -1;

        if (len <= 0) {
            overflow->read = overflow->written;
            return false;
        }
        space.iov_len = (size_t)len;
        evbuffer_commit_space(out, &space, 1);
        overflow->read += (size_t)len;
        left -= (size_t)len;
    }
    return true;
}
