#pragma once

#include <stddef.h>
#include <sys/queue.h>

#include "protocol/base/error.h"

/* What the requests of /api/contents share, from any thread: a limit on their memory, and the key
 * that signs notebooks. It lasts until its last share has been given up. */
struct common;

/* One request's. Starts as {0}. */
struct share {
    LIST_ENTRY(share) entry;
    struct common *common;
    const char *owner;
    size_t bytes;
};

struct common *common_new(const char *state_dir);
void common_release(struct common *common);

/* `owner` must outlive the share. */
void share_begin(struct share *share, struct common *common, const char *owner);
void share_end(struct share *share);

/* Sets more memory aside, before it is allocated. */
bool share_grow(struct share *share, size_t bytes, struct error *err);

/* Reads or makes the key if need be, and so may block. NULL if it cannot. */
const char *common_key(struct common *common);
