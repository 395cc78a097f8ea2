#include "sessions/workspace/baseline.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/hash.h"

/* There is a mark for each directory, and for each file that was open for writing. */
enum {
    MAX_MARKS = 65536,
    GROWTH = 256,
};

static uint64_t mark_of(const char *path, const struct stat *info)
{
    const uint64_t parts[] = {hash_bytes(bytes_of(path)), info->st_ino};

    return hash_bytes((struct bytes){(const char *)parts, sizeof(parts)});
}

static int compare(const void *a, const void *b)
{
    uint64_t one = *(const uint64_t *)a, other = *(const uint64_t *)b;

    return (one > other) - (one < other);
}

static void add(struct baseline *baseline, uint64_t mark)
{
    if (baseline->count == MAX_MARKS)
        return;
    if (baseline->count % GROWTH == 0)
        baseline->marks = alloc_resize(baseline->marks, baseline->count + GROWTH, sizeof(mark));
    baseline->marks[baseline->count++] = mark;
}

static bool has(const struct baseline *baseline, uint64_t mark)
{
    return bsearch(&mark, baseline->marks, baseline->count, sizeof(mark), compare) != NULL;
}

void baseline_begin(struct baseline *baseline)
{
    /* The clock with which Linux stamps files. */
    clock_gettime(CLOCK_REALTIME_COARSE, &baseline->taken_at);
}

void baseline_note_directory(struct baseline *baseline, const char *path, const struct stat *info)
{
    add(baseline, mark_of(path, info));
}

/* Linux grants a read lease only on a file that nobody has open, or mapped, for writing. Whoever
 * opens it in that instant causes a signal, so that is made one which is ignored. */
void baseline_note_file(struct baseline *baseline, int fd, const struct stat *info)
{
    if (fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0) {
        fcntl(fd, F_SETLEASE, F_UNLCK);
        return;
    }
    add(baseline, mark_of("/", info));
    baseline->has_writers = true;
}

void baseline_seal(struct baseline *baseline)
{
    baseline->is_sealed = baseline->count > 0 && baseline->count < MAX_MARKS;
    if (baseline->is_sealed)
        qsort(baseline->marks, baseline->count, sizeof(*baseline->marks), compare);
    else
        baseline_clear(baseline);
}

bool baseline_is_older(const struct baseline *baseline, const struct stat *info)
{
    struct timespec one = info->st_ctim, other = baseline->taken_at;

    return one.tv_sec < other.tv_sec || (one.tv_sec == other.tv_sec && one.tv_nsec < other.tv_nsec);
}

bool baseline_vouches_for_directory(const struct baseline *baseline, const char *path,
                                    const struct stat *info)
{
    return baseline->is_sealed && has(baseline, mark_of(path, info));
}

bool baseline_vouches_for_file(const struct baseline *baseline, const struct stat *info)
{
    return baseline->is_sealed && !has(baseline, mark_of("/", info));
}

void baseline_extend(struct baseline *baseline, const struct baseline *other)
{
    for (size_t i = 0; i < other->count; i++)
        add(baseline, other->marks[i]);
}

void baseline_clear(struct baseline *baseline)
{
    free(baseline->marks);
    *baseline =
        (struct baseline){.taken_at = baseline->taken_at, .has_writers = baseline->has_writers};
}
