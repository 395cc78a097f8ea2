#pragma once

#include <stddef.h>

#include "protocol/base/error.h"
#include "sessions/workspace/opened.h"

/* What stands at one path of a tree. Only a file or a symbolic link has content; the rest of this
 * folder calls those two leaves. Nothing here follows a link or leaves the tree. These block, and
 * report failure in errno. */
struct leaf {
    struct stat info;   /* zeros if nothing is there */
    struct opened file; /* for a regular file */
    char *target;       /* for a link */
};

#define AUTO_LEAF(variable) CLEANUP(leaf_close) struct leaf variable = {.file.fd = -1}
void leaf_close(struct leaf *leaf);

/* A `top_fd` of -1 is an empty tree. A path that leads through a file or a link has nothing. */
bool leaf_open(struct leaf *leaf, int top_fd, const char *path);

static inline bool leaf_has_content(const struct stat *info)
{
    return S_ISREG(info->st_mode) || S_ISLNK(info->st_mode);
}

/* As git sees them: by type, bytes and whether the owner may execute. Two without content are
 * alike. */
bool leaf_compare(const struct leaf *one, const struct leaf *other, bool *are_alike);

/* Makes a new `name` with its content. A file gets `mode`, and its holes stay holes. */
bool leaf_copy(const struct leaf *leaf, int directory_fd, const char *name, mode_t mode);

/* The directory that holds `path`, with O_PATH. `*name` is set to the last part of `path`. */
int leaf_open_parent(int top_fd, const char *path, const char **name);

/* The same, after making those that are missing. */
int leaf_make_parent(int top_fd, const char *path, const char **name);

/* Removes the directories above `path` for as long as they are empty, but none whose path has
 * `kept_len` bytes or fewer. */
void leaf_remove_parents(int top_fd, const char *path, size_t kept_len);

/* How many bytes at the start of `path` name directories above it that exist. */
size_t leaf_existing_len(int top_fd, const char *path);
