#pragma once

#include "protocol/base/bytes.h"
#include "sessions/workspace/place.h"
#include "sessions/workspace/workspace.h"

/* A file that is being written, out of the jail's sight, and then appears whole and on disk. It
 * counts towards the workspace's limit meanwhile. All but draft_discard block. */
struct draft;
struct job;
struct space;

struct draft_ending {
    bool has_mode; /* otherwise a file that is replaced keeps its own */
    mode_t mode;
    bool is_exclusive; /* what has the name stays, and the error is EEXIST */

    /* Unless NULL, only this file is replaced, and only unchanged. Otherwise the error is ESTALE.
     */
    const struct stat *original;

    const struct string_list *labels; /* see struct file_entry; may be NULL */
};

/* For the folder. It takes over a reference to `space`, and does not block. */
struct draft *draft_new(const struct job *job, struct space *space, int64_t limit_bytes);

/* `expected_bytes`, which may be 0, lets a file that cannot fit fail at once. */
bool draft_open(struct draft *draft, const struct reach *reach, const char *path,
                uint64_t expected_bytes, struct error *err);

bool draft_write(struct draft *draft, const struct reach *reach, struct bytes bytes,
                 struct error *err);

/* For setting its times and attributes. */
int draft_fd(const struct draft *draft);

/* Makes missing parents. After an EEXIST it may be tried with another name in the same folder. */
bool draft_store(struct draft *draft, const struct reach *reach, const char *path,
                 struct draft_ending ending, struct stat *status, bool *is_new, struct error *err);

/* Both accept NULL. The second is for the loop, and leaves the work to a thread. */
void draft_free(struct draft *draft);
void draft_discard(struct draft *draft);
#define AUTO_DRAFT CLEANUP(draft_release)
void draft_release(struct draft **draft);
