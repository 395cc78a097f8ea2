#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <time.h>

/* What is known of a tree at the moment when it was copied, by which a file that has not changed
 * since can be told without reading it. Its times do not suffice: they stay as they are when its
 * directory is moved, and may when it is written through a mapping that it had already. */
struct baseline {
    struct timespec taken_at;

    /* These are not stored. A baseline without them vouches for nothing. */
    uint64_t *marks;
    size_t count;
    bool is_sealed;
    bool has_writers; /* some file was open for writing */
};

/* Before the copy. The rest of the noting is for the thread that makes it. */
void baseline_begin(struct baseline *baseline);
void baseline_note_directory(struct baseline *baseline, const char *path, const struct stat *info);
void baseline_note_file(struct baseline *baseline, int fd, const struct stat *info);
void baseline_seal(struct baseline *baseline);

/* Whether its own time says that it has not changed since. */
bool baseline_is_older(const struct baseline *baseline, const struct stat *info);

/* Whether that can be believed: of a directory's entries, and then of one of them. */
bool baseline_vouches_for_directory(const struct baseline *baseline, const char *path,
                                    const struct stat *info);
bool baseline_vouches_for_file(const struct baseline *baseline, const struct stat *info);

/* Adds the marks of `other`, which must be sealed, to one that is not. */
void baseline_extend(struct baseline *baseline, const struct baseline *other);

void baseline_clear(struct baseline *baseline);
