#include "sessions/workspace/space.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "sessions/workspace/disk_walk.h"

/* To measure before each of many small uploads would take quadratic time, so a measurement is
 * trusted for a while, though never to refuse one. */

enum {
    TRUST_MS = 1000,
    TRUST_PER_WALK = 20, /* times what the measurement took */
    MAX_UNUSED = 64,
};

struct space {
    LIST_ENTRY(space) link;
    char *directory;
    atomic_size_t references;

    pthread_mutex_t lock; /* guards what follows */
    int64_t used_bytes;
    int64_t claimed_bytes;
    int64_t trusted_until_ms;
};

void space_forget_unused(struct workspaces *host, size_t kept_count)
{
    size_t unused_count = 0;

    for (struct space *space = LIST_FIRST(&host->spaces), *next; space; space = next) {
        next = LIST_NEXT(space, link);
        if (space->references > 0 || ++unused_count <= kept_count)
            continue;
        LIST_REMOVE(space, link);
        pthread_mutex_destroy(&space->lock);
        free(space->directory);
        free(space);
    }
}

struct space *space_retain(struct workspaces *host, const char *directory)
{
    struct space *space = LIST_FIRST(&host->spaces);

    while (space && strcmp(space->directory, directory) != 0)
        space = LIST_NEXT(space, link);
    if (!space) {
        space_forget_unused(host, MAX_UNUSED);
        space = alloc_zeroed(sizeof(*space));
        space->directory = alloc_string(directory);
        pthread_mutex_init(&space->lock, NULL);
        LIST_INSERT_HEAD(&host->spaces, space, link);
    }
    space->references++;
    return space;
}

struct space *space_share(struct space *space)
{
    space->references++;
    return space;
}

static void measure(struct space *space, const struct jail_mounts *mounts)
{
    const atomic_bool never = false;
    int64_t start_ms = clock_now_ms();

    space->used_bytes = disk_walk(AT_FDCWD, space->directory, INT64_MAX, &never);
    for (size_t i = 0; i < mounts->count; i++) {
        if (jail_mount_is_ours(&mounts->items[i]))
            space->used_bytes += disk_walk(AT_FDCWD, mounts->items[i].host, INT64_MAX, &never);
    }

    int64_t now_ms = clock_now_ms();

    space->trusted_until_ms = now_ms + TRUST_MS + TRUST_PER_WALK * (now_ms - start_ms);
}

static int64_t room(const struct space *space, int64_t allowed_bytes)
{
    return allowed_bytes - space->used_bytes - space->claimed_bytes;
}

bool space_claim(struct space *space, const struct jail_mounts *mounts, int64_t bytes,
                 int64_t limit_bytes, int64_t spare_bytes, struct error *err)
{
    int64_t room_bytes = INT64_MAX;

    pthread_mutex_lock(&space->lock);
    if (limit_bytes > 0) {
        if (clock_now_ms() > space->trusted_until_ms ||
            bytes > room(space, limit_bytes + spare_bytes))
            measure(space, mounts);
        room_bytes = room(space, limit_bytes + spare_bytes);
    }
    if (bytes <= room_bytes)
        space->claimed_bytes += bytes;
    pthread_mutex_unlock(&space->lock);
    return bytes <= room_bytes ||
           error_set(err, ERROR_NO_SPACE,
                     "the upload would take the workspace past its limit of %lld MiB (disk_mb)",
                     (long long)(limit_bytes / (int64_t)MIB));
}

void space_release(struct space *space, int64_t claimed_bytes, int64_t grown_bytes)
{
    pthread_mutex_lock(&space->lock);
    space->claimed_bytes -= claimed_bytes;
    space->used_bytes += grown_bytes;
    pthread_mutex_unlock(&space->lock);
    space->references--;
}
