#pragma once

#include <stddef.h>
#include <stdint.h>

#include "protocol/base/error.h"

/* Remembers where a copy has put each file that has several names, so that the other names can lead
 * to that one. Starts as {0}. These block. */
struct hard_links {
    void *tree;
    size_t bytes;
};

/* Tells a file from every other, also from a later one with its number. */
struct file_identity {
    uint64_t device;
    uint64_t inode;
    int64_t birth_s;
    int64_t birth_ns;
};

/* Sets errno on failure. */
bool hard_links_identify(int directory_fd, const char *name, struct file_identity *identity);

/* Where the file was put, or NULL. */
const char *hard_links_find(const struct hard_links *links, const struct file_identity *identity);

/* Fails once they take too much memory. */
bool hard_links_add(struct hard_links *links, const struct file_identity *identity,
                    const char *path, struct error *err);

/* Makes `name` one more name of what is at `path` beneath `top_fd`, replacing anything else. */
bool hard_links_join(int top_fd, const char *path, int directory_fd, const char *name,
                     struct error *err);

void hard_links_clear(struct hard_links *links);
