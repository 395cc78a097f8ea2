#include "sessions/workspace/outline.h"

#include <errno.h>
#include <fts.h>
#include <sodium.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/hash.h"
#include "sessions/workspace/copy_tree.h"

enum {
    COARSEST_TIME_S = 2 /* of a file system that keeps no fractions */
};

static uint64_t mix(const uint64_t *parts, size_t size)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES];
    uint64_t hash;

    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)parts, size, key);
    return hash;
}

static void add(struct outline *outline, const struct baseline *start, const char *path,
                struct stat info)
{
    const uint64_t copied[] = {hash_bytes(bytes_of(path)), info.st_mode & (S_IFMT | ACCESSPERMS),
                               (uint64_t)info.st_size, (uint64_t)info.st_mtim.tv_sec,
                               (uint64_t)info.st_mtim.tv_nsec};
    const uint64_t own[] = {mix(copied, sizeof(copied)), info.st_dev, info.st_ino,
                            (uint64_t)info.st_ctim.tv_sec, (uint64_t)info.st_ctim.tv_nsec};

    outline->state += mix(own, sizeof(own));
    outline->bytes += COPY_TREE_ENTRY_BYTES;
    if (S_ISDIR(info.st_mode))
        outline->has_long_paths |= strlen(path) > COPY_TREE_LONG_PATH_BYTES;
    else
        outline->files += own[0];
    if (S_ISREG(info.st_mode))
        outline->bytes +=
            MIN(info.st_size, info.st_blocks * S_BLKSIZE) / (off_t)MAX(info.st_nlink, 1);
    if (info.st_ctim.tv_nsec == 0)
        info.st_ctim.tv_sec += COARSEST_TIME_S;
    outline->is_settled &= baseline_is_older(start, &info);
}

struct outline outline_of(const char *path)
{
    AUTO_FREE char *top = alloc_string(path);
    FTS *tree = fts_open((char *[]){top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    struct outline outline = {.is_whole = tree != NULL, .is_settled = tree != NULL};
    struct baseline start = {0};

    baseline_begin(&start);
    for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR) {
            outline.is_whole = false;
            outline.is_settled &= entry->fts_errno == EACCES;
        } else if (entry->fts_info != FTS_DP) {
            add(&outline, &start, entry->fts_path + strlen(top), *entry->fts_statp);
        }
    }
    if (tree && errno != 0)
        outline.is_whole = outline.is_settled = false;
    if (tree)
        fts_close(tree);
    return outline;
}
